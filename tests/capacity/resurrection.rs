//! Nothing deleted, expired, cleared or replaced comes back.

use crate::support::sandbox::{KIB, MIB, Sandbox};
use crate::{any_len, assert_sound, holds, key, put, ttl, usage, value};
use fastrand::Rng;
use std::collections::HashMap;
use std::thread;
use storagecache::Cache;

const NAMESPACES: [&str; 3] = ["", "a", "b"];
const KEYS: u64 = 400;

/// The last value of each key that is not gone, with its expiry.
type Latest = HashMap<(&'static str, u64), (&'static [u8], u64)>;

fn check(cache: &Cache, latest: &Latest, now_ms: u64, may_evict: bool) {
    for name in NAMESPACES {
        let cache = cache.namespace(name).expect("a namespace");
        for id in 0..KEYS {
            let live = latest.get(&(name, id)).filter(|(_, expiry_ms)| *expiry_ms > now_ms);
            match cache.read(&key(id)).expect("a read").hit() {
                Some(found) => {
                    assert!(live.is_some_and(|live| live.0 == found), "{name}/{id} came back");
                }
                None => assert!(may_evict || live.is_none(), "{name}/{id} was lost"),
            }
        }
    }
}

fn churn(cap: u64, may_evict: bool) {
    let sandbox = Sandbox::new();
    let mut random = Rng::with_seed(cap);
    let mut latest = Latest::new();
    let mut evictions = 0;
    for round in 0..12 {
        let root = sandbox.open_capped(cap);
        check(&root, &latest, sandbox.now_ms(), may_evict);
        for _ in 0..3000 {
            let (name, id) = (NAMESPACES[random.usize(..3)], random.u64(..KEYS));
            let cache = root.namespace(name).expect("a namespace");
            match random.u32(..1000) {
                0 => {
                    cache.clear().expect("a clear");
                    latest.retain(|(other, _), _| !name.is_empty() && *other != name);
                }
                1..200 => {
                    cache.delete(&key(id)).expect("a delete");
                    latest.remove(&(name, id));
                }
                _ => {
                    let value = value(random.u64(..), any_len(&mut random, 64 * KIB));
                    let ttl_ms = [0, 0, 10, 1000][random.usize(..4)];
                    cache.write(&key(id), value, ttl(ttl_ms)).expect("a write");
                    let expiry_ms = if ttl_ms == 0 { u64::MAX } else { sandbox.now_ms() + ttl_ms };
                    latest.insert((name, id), (value, expiry_ms));
                }
            }
            sandbox.pass_time(1);
        }
        if round % 4 == 3 {
            root.compact(|_, _| ()).expect("a compaction");
        }
        check(&sandbox.open_copy(), &latest, sandbox.now_ms(), may_evict);
        assert_sound(&root);
        evictions += usage(&root).evictions;
    }
    assert_eq!(evictions > 0, may_evict);
}

#[test]
fn through_reclamation_reopening_and_rebuilds() {
    churn(12 * MIB, false);
}

#[test]
fn through_eviction_reopening_and_rebuilds() {
    churn(MIB, true);
}

#[test]
fn when_a_delete_races_a_move() {
    const VICTIMS: u64 = 2000;
    let sandbox = Sandbox::new();
    let (cache, mover) = (sandbox.open_capped(MIB), sandbox.open());
    let store = cache.store().unwrap();
    for round in 0..10 {
        let victims = round * VICTIMS..(round + 1) * VICTIMS;
        for id in victims.clone() {
            put(&cache, id, 100, 0);
            store.write(&key(id), value(id, 50)).unwrap();
        }
        let is_gone = |cache: &Cache, id| {
            !holds(cache, id, 100) && cache.store().unwrap().read(&key(id)).unwrap().is_none()
        };
        let mut order: Vec<u64> = victims.clone().collect();
        Rng::with_seed(round).shuffle(&mut order);
        thread::scope(|scope| {
            let deleter = scope.spawn(|| {
                for &id in &order {
                    assert!(cache.delete(&key(id)).unwrap() && store.delete(&key(id)).unwrap());
                    assert!(is_gone(&cache, id), "{id} came back");
                    if id % 100 == 0 {
                        thread::sleep(std::time::Duration::from_millis(1));
                    }
                }
            });
            // Each delete leaves a hole that has this thread move the victims around it.
            for step in (0..100_000).take_while(|_| !deleter.is_finished()) {
                put(&mover, u64::MAX - step % 50, 2000, 0);
                if step % 50 == 0 {
                    mover.compact(|_, _| ()).unwrap();
                }
            }
        });
        for cache in [&cache, &sandbox.open_copy()] {
            assert!((0..victims.end).all(|id| is_gone(cache, id)));
        }
    }
    assert_sound(&cache);
}
