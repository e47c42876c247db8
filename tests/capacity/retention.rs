//! Nothing live is evicted while live entries and the incoming write fit in 75% of the cap.

use crate::support::sandbox::{KIB, MIB, Sandbox};
use crate::{KEY_LEN, OVERHEAD, any_len, assert_sound, holds, key, ttl, usage, value};
use fastrand::Rng;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use storagecache::Cache;

const CAPS: [u64; 4] = [MIB, MIB + 300 * KIB, 4 * MIB, 20 * MIB];
/// For the record of the one namespace.
const NAMESPACE_COST: u64 = 128;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    id: u64,
    len: u64,
}

impl Entry {
    fn cost(self) -> u64 {
        KEY_LEN + self.len + OVERHEAD
    }
}

/// Keeps a store just under the line, with deleted, expired and cleared entries all through it.
struct Tenant {
    sandbox: Sandbox,
    cache: Cache,
    scratch: Cache,
    cap: u64,
    random: Rng,
    lasting: Vec<Entry>,
    expiring: BinaryHeap<Reverse<(u64, Entry)>>,
    in_scratch: Vec<Entry>,
    live_bytes: u64,
    expiring_bytes: u64,
    scratch_bytes: u64,
}

impl Tenant {
    fn new(cap: u64, eviction: bool) -> Self {
        let sandbox = Sandbox::new();
        let cache = sandbox.try_open(Some(cap), Some(eviction)).expect("the store opens");
        Self {
            scratch: cache.namespace("scratch").expect("a namespace"),
            sandbox,
            cache,
            cap,
            random: Rng::with_seed(cap),
            lasting: Vec::new(),
            expiring: BinaryHeap::new(),
            in_scratch: Vec::new(),
            live_bytes: NAMESPACE_COST,
            expiring_bytes: 0,
            scratch_bytes: 0,
        }
    }

    fn write(&mut self, entry: Entry) {
        while self.live_bytes + entry.cost() > self.cap * 3 / 4 {
            self.let_something_go();
        }
        let (cache, ttl_ms) = match self.random.u32(..10) {
            0..5 => {
                self.lasting.push(entry);
                (&self.cache, 0)
            }
            5..9 => {
                let ttl_ms = self.random.u64(1..100_000);
                self.expiring.push(Reverse((self.sandbox.now_ms() + ttl_ms, entry)));
                self.expiring_bytes += entry.cost();
                (&self.cache, ttl_ms)
            }
            _ => {
                self.in_scratch.push(entry);
                self.scratch_bytes += entry.cost();
                (&self.scratch, 0)
            }
        };
        self.live_bytes += entry.cost();
        let written = cache.write(&key(entry.id), value(entry.id, entry.len), ttl(ttl_ms));
        let usage = usage(cache);
        assert!(
            written.is_ok() && usage.evictions == 0,
            "write {} of {} bytes, with {} live: {written:?}, {usage:?}",
            entry.id,
            entry.len,
            self.live_bytes
        );
    }

    fn let_something_go(&mut self) {
        if self.scratch_bytes > self.cap / 20 {
            assert!(self.in_scratch.drain(..).all(|it| holds(&self.scratch, it.id, it.len)));
            self.scratch.clear().expect("a clear");
            self.live_bytes -= std::mem::take(&mut self.scratch_bytes);
        } else if self.expiring_bytes > self.cap / 5 {
            let Reverse((expiry_ms, entry)) = self.expiring.pop().expect("an expiring entry");
            self.sandbox.pass_time(expiry_ms - self.sandbox.now_ms());
            self.expiring_bytes -= entry.cost();
            self.live_bytes -= entry.cost();
        } else {
            let entry = self.lasting.swap_remove(self.random.usize(..self.lasting.len()));
            assert!(self.cache.delete(&key(entry.id)).expect("a delete"), "{} was lost", entry.id);
            self.live_bytes -= entry.cost();
        }
    }

    fn check(&self) {
        let now_ms = self.sandbox.now_ms();
        assert!(self.lasting.iter().all(|it| holds(&self.cache, it.id, it.len)));
        assert!(self.in_scratch.iter().all(|it| holds(&self.scratch, it.id, it.len)));
        for Reverse((expiry_ms, entry)) in &self.expiring {
            assert_eq!(holds(&self.cache, entry.id, entry.len), *expiry_ms > now_ms);
        }
        assert!(self.sandbox.allocated() <= self.cap);
        assert_sound(&self.cache);
    }
}

/// `len` is given a random source, the cap, and how many times the cap has been written.
fn nothing_is_evicted(len: impl Fn(&mut Rng, u64, u64) -> u64) {
    for (cap, eviction) in CAPS.map(|cap| (cap, true)).into_iter().chain([(MIB, false)]) {
        let mut tenant = Tenant::new(cap, eviction);
        let (mut written, mut id) = (0, 0);
        while written < 3 * cap + 20 * MIB {
            let entry = Entry { id, len: len(&mut tenant.random, cap, written / cap) };
            tenant.write(entry);
            written += entry.cost();
            id += 1;
        }
        tenant.check();
    }
}

#[test]
fn with_tiny_values() {
    nothing_is_evicted(|random, _, _| random.u64(..16));
}

#[test]
fn with_4_kib_values() {
    nothing_is_evicted(|_, _, _| 4 * KIB);
}

#[test]
fn with_9_kib_values() {
    nothing_is_evicted(|_, _, _| 9 * KIB);
}

#[test]
fn with_16_kib_values() {
    nothing_is_evicted(|_, _, _| 16 * KIB);
}

#[test]
fn with_100_kib_values() {
    nothing_is_evicted(|_, _, _| 100 * KIB);
}

#[test]
fn with_values_of_a_quarter_of_the_cap() {
    nothing_is_evicted(|_, cap, _| cap / 4);
}

#[test]
fn with_values_of_every_size() {
    nothing_is_evicted(|random, cap, _| any_len(random, cap / 4));
}

#[test]
fn with_the_largest_values_among_small_ones() {
    nothing_is_evicted(|random, cap, _| if random.u64(..cap / 100) == 0 { cap / 4 } else { 100 });
}

#[test]
fn when_tiny_values_give_way_to_large_ones_and_back() {
    nothing_is_evicted(|_, _, round| if round % 4 == 0 { 0 } else { 50 * KIB });
}
