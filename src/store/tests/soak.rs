//! Mixed load at the cap, from several threads and processes: memory, descriptors and disk stay flat.

use super::rig::*;
use crate::{Cache, Clock, Options, Ttl};
use std::ops::ControlFlow;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

const CAP: u64 = 16 * MIB;
/// What the allocator may keep beyond what it had after the first rounds.
const HEAP_SLACK: u64 = 2 * MIB;
const WARM_UP_ROUNDS: usize = 4;

/// Entries that prove their own values, several times what the cap holds.
fn checked_load(client: &Client, seed: u64) {
    let mut mix = Mix { keys: 0..8000, longest_len: 60_000, ..Mix::overflowing() };
    mix.rare.clear();
    for op in mix.ops(seed).take(4000) {
        if !matches!(op, Op::Write(Name(Space::Raw, 500..), ..)) {
            client.apply(op).unwrap();
        }
    }
}

/// Short TTLs, tenants that come and go, and the rest of the calls.
fn tenant_load(cache: &Cache, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..200 {
        let tenant = cache.namespace(random.u64(..).to_le_bytes()).unwrap();
        let ttl = Ttl::from(Duration::from_millis(random.u64(1..2000)));
        tenant
            .write_many(&[(b"a", &[1; 300], ttl), (b"b", b"", ttl)])
            .into_iter()
            .for_each(Result::unwrap);
        tenant.incr(b"count", 1, ttl).unwrap();
        tenant.touch(b"a", ttl).unwrap();
        tenant.take(b"b").unwrap();
        assert!(tenant.read_many(&[b"a", b"b"]).iter().all(|found| found.is_ok()));
        if random.bool() {
            tenant.clear().unwrap();
        }
    }
    cache.keys(b"1", |_| ControlFlow::Continue(())).unwrap();
}

#[test]
fn memory_descriptors_and_disk_stay_flat() {
    isolated(|| {
        let seconds =
            std::env::var("SC_SOAK_SECONDS").map_or(scale(2, 1800), |text| text.parse().unwrap());
        let (scratch, mut random, start) = (Scratch::on_disk(), random(), Instant::now());
        let options = Options { clock: Clock::default(), ..options(CAP) };
        let open = || Client::open(&scratch.path, &options).unwrap();
        let client = open();
        let (assert_no_rebuild, descriptors) =
            (client.watch_for_rebuilds(), process::open_descriptors());
        let (mut rounds, mut warm_heap, mut most_heap, mut most_disk) = (0, 0, 0, 0);
        while rounds < 3 * WARM_UP_ROUNDS || start.elapsed().as_secs() < seconds {
            let seed = random.u64(..);
            let neighbour = Child::fork(|| checked_load(&client, !seed));
            std::thread::scope(|threads| {
                threads.spawn(|| tenant_load(&open().plain, seed));
                checked_load(&client, seed);
            });
            if random.bool() {
                neighbour.kill()
            } else {
                neighbour.finish()
            }
            match rounds % 100 {
                5 => client.apply(Op::Clear(Space::Named(0))).unwrap(),
                6 => client.apply(Op::Compact).unwrap(),
                7 => client.apply(Op::Sync).unwrap(),
                8 => client.assert_sound(),
                _ => {}
            }
            rounds += 1;
            most_heap = process::memory("RssAnon").max(most_heap);
            most_disk = (scratch.path.metadata().unwrap().blocks() * 512).max(most_disk);
            warm_heap = if rounds <= WARM_UP_ROUNDS { most_heap } else { warm_heap };
            assert!(most_heap <= warm_heap + HEAP_SLACK, "the heap grew to {most_heap} bytes");
            assert!(most_disk <= CAP, "the store took {most_disk} bytes");
            assert_eq!(process::open_descriptors(), descriptors);
            assert_no_rebuild(&client);
        }
        let evictions = client.store().usage().evictions;
        assert!(evictions > 0);
        println!(
            "COVERED: {rounds} rounds in {:.0?}, {evictions} evictions; heap {warm_heap} bytes when \
             warm and at most {most_heap}; disk at most {most_disk} of {CAP}; {descriptors} descriptors",
            start.elapsed()
        );
    });
}
