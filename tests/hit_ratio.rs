//! Eviction misses less often than an exact LRU that is given the same bytes.
//! `cargo test --test hit_ratio -- --nocapture` prints the counts.

use std::collections::{BTreeMap, HashMap};
use storagecache::{Cache, Options, Ttl};

const CAP: usize = 8 << 20;
const KEY_LEN: usize = 24;
const VALUE_LEN: usize = 100;
const LRU_ENTRIES: usize = CAP / (KEY_LEN + VALUE_LEN + 72);
const KEYS: usize = 10 * LRU_ENTRIES;
const REQUESTS: usize = 40 * LRU_ENTRIES;

struct Zipf {
    cumulative: Vec<f64>,
    random: fastrand::Rng,
}

impl Zipf {
    fn new(exponent: f64) -> Self {
        let sums = (1..=KEYS).scan(0.0, |sum, rank| {
            *sum += (rank as f64).powf(-exponent);
            Some(*sum)
        });
        Self { cumulative: sums.collect(), random: fastrand::Rng::with_seed(1) }
    }

    fn draw(&mut self) -> usize {
        let point = self.random.f64() * self.cumulative[KEYS - 1];
        self.cumulative.partition_point(|&sum| sum < point)
    }
}

fn lru_misses(trace: &[usize]) -> usize {
    let (mut last_use, mut by_age, mut misses) = (HashMap::new(), BTreeMap::new(), 0);
    for (time, &key) in trace.iter().enumerate() {
        match last_use.insert(key, time) {
            Some(before) => drop(by_age.remove(&before)),
            None => misses += 1,
        }
        by_age.insert(time, key);
        if by_age.len() > LRU_ENTRIES {
            last_use.remove(&by_age.pop_first().expect("it is not empty").1);
        }
    }
    misses
}

fn our_misses(trace: &[usize]) -> storagecache::Result<usize> {
    let options = Options { max_bytes: Some(CAP as u64), ..Options::default() };
    let cache = Cache::open("memory:", &options)?;
    let (mut key, mut value) = ([0; KEY_LEN], [0; VALUE_LEN]);
    for number in trace {
        key[..8].copy_from_slice(&number.to_le_bytes());
        if cache.read_into(&key, &mut value)?.hit().is_none() {
            cache.write(&key, &value, Ttl::NONE)?;
        }
    }
    Ok(cache.stats()?.misses as usize)
}

fn assert_beats_lru(name: &str, request: impl FnMut(usize) -> usize) {
    let trace: Vec<usize> = (0..REQUESTS).map(request).collect();
    let (ours, lru) = (our_misses(&trace).expect("the cache works"), lru_misses(&trace));
    let fewer = 100.0 * (1.0 - ours as f64 / lru as f64);
    println!("{name}: {ours} misses against {lru}, {fewer:.1}% fewer");
    assert!(ours < lru);
}

#[test]
fn zipf() {
    for exponent in [0.7, 1.0, 1.2] {
        let mut zipf = Zipf::new(exponent);
        assert_beats_lru(&format!("Zipf {exponent}"), |_| zipf.draw());
    }
}

/// Every tenth stretch of requests is a scan, as long as the cache, of keys never seen again.
#[test]
fn zipf_with_scans() {
    let mut zipf = Zipf::new(1.0);
    assert_beats_lru("Zipf 1 with scans", |time| {
        if time / LRU_ENTRIES % 10 == 5 { KEYS + time } else { zipf.draw() }
    });
}

/// New keys arrive as the most popular, and push the older ones down the ranks.
#[test]
fn a_working_set_that_drifts() {
    let mut zipf = Zipf::new(1.0);
    assert_beats_lru("Zipf 1, drifting", |time| (REQUESTS - time) / 200 + zipf.draw());
}

/// Four times over, a wholly new set of keys becomes popular.
#[test]
fn a_working_set_that_shifts() {
    let mut zipf = Zipf::new(1.0);
    assert_beats_lru("Zipf 1, shifting", |time| time / (REQUESTS / 4) * KEYS + zipf.draw());
}
