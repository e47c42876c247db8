//! What happens at the cap.

use crate::support::c_program::succeed;
use crate::support::sandbox::{KIB, MIB, Sandbox};
use crate::{OVERHEAD, any_len, assert_sound, fill, holds, key, put, usage, value};
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, thread};
use storagecache::{ErrorKind, MAX_CAP, StorageCacheExt, Ttl};

/// Makes a run of the test below one of its two writers.
const STORE_VARIABLE: &str = "SC_TEST_SHARED_STORE";

#[test]
fn two_processes_writing_20_times_the_cap_never_pass_it() {
    let mut sandbox = Sandbox::new();
    if let Some(path) = env::var_os(STORE_VARIABLE) {
        sandbox.path = path.into();
        return write_10_times_the_cap(&sandbox);
    }
    for cap in [MIB, 5 * MIB + 12_345, 32 * MIB] {
        let sandbox = Sandbox::new();
        let cache = sandbox.open_capped(cap);
        let test = thread::current().name().unwrap().to_owned();
        let writer = || {
            let mut command = Command::new(env::current_exe().unwrap());
            succeed(command.args(["--exact", &test]).env(STORE_VARIABLE, &sandbox.path));
        };
        thread::scope(|scope| {
            scope.spawn(writer);
            scope.spawn(writer);
        });
        assert!((cap / 2..=cap).contains(&sandbox.allocated()));
        assert!(usage(&cache).evictions > 0);
        assert_sound(&cache);
    }
}

fn write_10_times_the_cap(sandbox: &Sandbox) {
    let cache = sandbox.open();
    let cap = usage(&cache).max_bytes;
    let arrivals = |delta| cache.incr(b"arrivals", delta, Ttl::NONE).expect("a count");
    let (turn, since) = (arrivals(1), Instant::now());
    // The first to arrive waits for the second, whose writes may have evicted the count.
    while turn == 1 && arrivals(0) == 1 {
        assert!(since.elapsed().as_secs() < 120, "the other writer never came");
        thread::sleep(Duration::from_millis(1));
    }
    let mut random = fastrand::Rng::with_seed(turn as u64);
    let mut written = 0;
    while written < 10 * cap {
        let longest = if random.u32(..200) == 0 { cap / 4 } else { 32 * KIB };
        let len = any_len(&mut random, longest);
        put(&cache, random.u64(..50_000), len, [0, 5, 500, 3_600_000][random.usize(..4)]);
        assert!(sandbox.allocated() <= cap, "{} bytes under a cap of {cap}", sandbox.allocated());
        sandbox.pass_time(1);
        written += len;
    }
}

#[test]
fn a_write_to_a_full_store_is_readable_straight_afterwards() {
    for cap in [MIB, 3 * MIB, 16 * MIB] {
        let sandbox = Sandbox::new();
        let cache = sandbox.open_capped(cap);
        let mut random = fastrand::Rng::with_seed(cap);
        for id in 0..6000 {
            let len = if id % 500 == 499 { cap / 4 } else { any_len(&mut random, 128 * KIB) };
            put(&cache, id, len, 0);
            assert!(holds(&cache, id, len), "{len} bytes under a cap of {cap}");
            assert!(sandbox.allocated() <= cap);
        }
        assert!(usage(&cache).evictions > 0);
    }
}

#[test]
fn an_impossible_write_evicts_nothing() {
    let cache = Sandbox::new().open_capped(MIB);
    (0..3000).for_each(|id| put(&cache, id, 1000, 0));
    let before = usage(&cache);
    let refusal = cache.write(&key(2999), value(0, MIB / 4 + 1), Ttl::NONE).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::TooLarge);
    assert_eq!(usage(&cache), before);
    assert!(holds(&cache, 2999, 1000));
}

#[test]
fn without_eviction_a_full_store_refuses_writes_and_keeps_everything() {
    for len in [0, 1000, 40 * KIB] {
        let sandbox = Sandbox::new();
        drop(sandbox.try_open(Some(2 * MIB), Some(false)).unwrap());
        let cache = sandbox.open().namespace("tenant").unwrap();
        let fill_up = |ttl_ms| fill(|id| cache.write(&key(id), value(id, len), crate::ttl(ttl_ms)));
        let promised = 2 * MIB * 3 / 4 / (crate::KEY_LEN + len + OVERHEAD);

        let count = fill_up(1000);
        assert!(count >= promised, "{count} entries of {len} bytes");
        let refusal = cache.write(&key(0), value(0, MIB / 2), Ttl::NONE).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Full);
        assert!((0..count).all(|id| holds(&cache, id, len)));

        // Expiry, deletes and a clear each make room again.
        sandbox.pass_time(1000);
        let count = fill(|id| cache.write(&key(id + MIB), value(id, len), Ttl::NONE));
        assert!(count >= promised, "{count} entries of {len} bytes after expiry");
        assert!((0..count).all(|id| cache.delete(&key(id + MIB)).unwrap()));
        assert!(fill_up(0) >= promised);
        cache.clear().unwrap();
        assert!(fill_up(0) >= promised);
        assert_eq!(usage(&cache).evictions, 0);
        assert!(sandbox.allocated() <= 2 * MIB);
    }
}

#[test]
fn eviction_is_a_setting_of_the_store() {
    let sandbox = Sandbox::new();
    let cache = sandbox.try_open(Some(MIB), Some(false)).unwrap();
    let count = fill(|id| cache.write(&key(id), value(id, 1000), Ttl::NONE));
    drop(sandbox.try_open(None, Some(true)).unwrap());
    (count..2 * count).for_each(|id| put(&cache, id, 1000, 0));
    assert!(usage(&cache).evictions > 0);
}

#[test]
fn raw_entries_push_out_the_rest_and_are_never_evicted() {
    for len in [10, 3000, 50 * KIB] {
        let sandbox = Sandbox::new();
        let cache = sandbox.open_capped(2 * MIB);
        let store = cache.store().unwrap();
        let count = fill(|id| {
            store.write(&key(id), value(id, len))?;
            // These compete for the room, until there is none.
            let _ = cache.write(&key(id), value(id, len), Ttl::NONE);
            let _ = store.write_with_ttl(&key(id), value(id, len), 60);
            Ok(())
        });
        assert!(count >= 2 * MIB * 3 / 4 / (crate::KEY_LEN + len + OVERHEAD), "{count} of {len}");

        let before = usage(&cache);
        let refusal = cache.write(b"k", value(0, MIB / 2), Ttl::NONE).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Full);
        assert_eq!(usage(&cache).evictions, before.evictions);
        assert!(sandbox.allocated() <= 2 * MIB);

        cache.clear().unwrap();
        assert!((0..count).all(|id| store.read(&key(id)).unwrap().unwrap() == value(id, len)));
        assert!((0..count).filter(|id| id % 3 != 0).all(|id| store.delete(&key(id)).unwrap()));
        put(&cache, 0, MIB / 2, 0);
        assert!(holds(&cache, 0, MIB / 2));
        assert_sound(&cache);
    }
}

#[test]
fn a_cap_of_1_tib_costs_nothing_until_it_is_used() {
    let sandbox = Sandbox::new();
    let cache = sandbox.open_capped(MAX_CAP);
    assert!(sandbox.allocated() <= 256 * KIB);
    let lens = [0, 1, 100, 16 * KIB, MIB, 16 * MIB];
    (0..).zip(lens).for_each(|(id, len)| put(&cache, id, len, 0));
    assert!(sandbox.allocated() <= 24 * MIB);
    drop(cache);
    for cache in [sandbox.open(), sandbox.open_copy()] {
        assert_eq!(usage(&cache).max_bytes, MAX_CAP);
        assert!((0..).zip(lens).all(|(id, len)| holds(&cache, id, len)));
    }
}
