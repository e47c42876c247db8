//! Typed entries: their outcomes, their bytes, and their exchange with C.

mod support;

use bitcode::{Decode, DecodeOwned, Encode};
use simd_r_drive::traits::{DataStoreReader, DataStoreWriter};
use simd_r_drive::utils::NamespaceHasher;
use simd_r_drive_extensions::StorageCacheExt as _;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::io::ErrorKind;
use std::time::Duration;
use storagecache::{Clock, DataStore, Lookup, Options, StorageCacheExt};
use support::c_program::{CProgram, succeed};
use support::sandbox::{MIB, Sandbox};

#[derive(Debug, PartialEq, Encode, Decode)]
enum Shape {
    Point,
    Path { name: String, points: Vec<(f32, f32)> },
}

fn store_in(sandbox: &Sandbox) -> DataStore {
    DataStore::open_with(&sandbox.path, &sandbox.options()).expect("the store opens")
}

/// Both crates write `value`. The payloads must be equal, and each must read the other's.
fn check_against_the_peer<T: Encode + DecodeOwned + PartialEq + Debug>(value: T) {
    let directory = tempfile::tempdir().expect("a temporary directory");
    let peer = simd_r_drive::DataStore::open(&directory.path().join("peer")).expect("a store");
    let peer_key = |key| NamespaceHasher::new(b"\xF7ttl\xFD").namespace(key);
    for ttl_secs in [3600, u64::MAX] {
        peer.write_with_ttl(b"theirs", &value, ttl_secs).expect("a write");
        let theirs = peer.read(&peer_key(b"theirs")).expect("a read").expect("an entry");
        let theirs = theirs.as_slice();

        // The peer reads the system's clock, so ours is set to the second that it saw.
        let expiry_secs = u64::from_le_bytes(*theirs.first_chunk().expect("an expiry"));
        let system_ms = Clock::default().now_ms();
        let now_ms = if ttl_secs == u64::MAX { system_ms } else { (expiry_secs - ttl_secs) * 1000 };
        assert!(now_ms.abs_diff(system_ms) < 600_000);
        let options = Options { clock: Clock::new(move || now_ms + 999), ..Options::default() };
        let store = DataStore::in_memory(&options).expect("a store");
        store.write_with_ttl(b"ours", &value, ttl_secs).expect("a write");
        let ours = store.read_typed_payload(b"ours").expect("a read").hit().expect("an entry");
        assert_eq!(ours, theirs);

        store.write_typed_payload(b"theirs", theirs).expect("a write");
        peer.write(&peer_key(b"ours"), &ours).expect("a write");
        assert_eq!(store.read_with_ttl::<T>(b"theirs").expect("a read").as_ref(), Some(&value));
        assert_eq!(peer.read_with_ttl::<T>(b"ours").expect("a read").as_ref(), Some(&value));
    }
}

#[test]
fn payloads_are_those_of_simd_r_drive_extensions() {
    check_against_the_peer(());
    check_against_the_peer(i64::MIN);
    check_against_the_peer(-2.5_f64);
    check_against_the_peer(String::from("café"));
    check_against_the_peer(Vec::<u8>::new());
    check_against_the_peer((0..=255).cycle().take(100_000).collect::<Vec<u8>>());
    check_against_the_peer(None::<Vec<u8>>);
    check_against_the_peer(Some(vec![1_u8, 2, 3]));
    check_against_the_peer(BTreeMap::from([
        (1_u32, Shape::Point),
        (2, Shape::Path { name: "line".into(), points: vec![(0.0, 1.5), (2.0, -3.0)] }),
    ]));
}

#[test]
fn a_cached_none_an_expired_entry_and_an_absent_key_differ() {
    let sandbox = Sandbox::new();
    let store = store_in(&sandbox);
    let read = || store.read_with_ttl::<Option<u8>>(b"k").map_err(|error| error.kind());
    store.write_with_ttl(b"k", &None::<u8>, 2).unwrap();
    sandbox.pass_time(1999);
    assert_eq!(read(), Ok(Some(None)));
    sandbox.pass_time(1);
    assert_eq!(read(), Ok(None));
    assert_eq!(read(), Err(ErrorKind::NotFound));

    store.write_with_ttl(b"k", &Some(1_u8), 2).unwrap();
    assert!(store.delete_with_ttl(b"k").unwrap());
    assert_eq!(read(), Err(ErrorKind::NotFound));
    store.write_with_ttl(b"k", &Some(1_u8), 0).unwrap();
    assert!(!store.delete_with_ttl(b"k").unwrap());
}

#[test]
fn an_expiry_of_zero_is_long_past() {
    let store = store_in(&Sandbox::new());
    store.write_typed_payload(b"k", &[&[0; 8], &*bitcode::encode(&1_u8)].concat()).unwrap();
    assert_eq!(store.read_with_ttl::<u8>(b"k").unwrap(), None);
}

#[test]
fn a_short_or_undecodable_payload_is_invalid_data() {
    let store = store_in(&Sandbox::new());
    let whole = [&[0xFF; 8], &*bitcode::encode("some text")].concat();
    let overlong = [&*whole, &[0]].concat();
    for payload in (0..whole.len()).map(|len| &whole[..len]).chain([&*overlong]) {
        store.write_typed_payload(b"k", payload).unwrap();
        assert_eq!(store.read_with_ttl::<String>(b"k").unwrap_err().kind(), ErrorKind::InvalidData);
    }
    store.write_typed_payload(b"k", &whole).unwrap();
    assert_eq!(store.read_with_ttl::<String>(b"k").unwrap().unwrap(), "some text");
}

#[test]
fn typed_entries_are_reclaimed_and_evicted() {
    let sandbox = Sandbox::new();
    let cache = sandbox.open_capped(MIB);
    let store = cache.store().unwrap();
    // bitcode would pack bytes of a narrow range.
    let value: Vec<u8> = (0..=255).cycle().take(1000).collect();
    for (ttl_secs, evicts) in [(1, false), (3600, true)] {
        for id in 0..5000_u32 {
            store.write_with_ttl(&id.to_le_bytes(), &value, ttl_secs).unwrap();
            sandbox.pass_time(10);
        }
        assert_eq!(store.usage().evictions > 0, evicts);
    }
}

#[test]
fn c_reads_what_rust_wrote_and_the_reverse() {
    let sandbox = Sandbox::new();
    let cache = sandbox.open().namespace("shared").unwrap();
    let store = cache.store().unwrap();
    store.write_with_ttl(b"rust bytes", &vec![0_u8, 1, 255], 60).unwrap();
    store.write_with_ttl(b"rust string", "café", 60).unwrap();
    store.write_with_ttl(b"rust i64", &i64::MIN, 60).unwrap();
    store.write_with_ttl(b"rust f64", &-2.5_f64, 60).unwrap();
    store.write_with_ttl(b"rust some", &Some(b"some".to_vec()), 60).unwrap();
    store.write_with_ttl(b"rust empty", &Some(Vec::<u8>::new()), 60).unwrap();
    store.write_with_ttl(b"rust none", &None::<Vec<u8>>, 60).unwrap();
    store.write_typed_payload(b"short", &[0xFF; 7]).unwrap();
    store.write_typed_payload(b"undecodable", &[0xFF; 10]).unwrap();
    store.write(b"k", b"raw from Rust").unwrap();
    cache.write(b"k", b"cached by Rust", Duration::from_millis(1500)).unwrap();

    let program = CProgram::test("ctests/interop/exchange.c").build();
    succeed(program.command().arg(&sandbox.path));

    assert_eq!(store.read_with_ttl(b"c bytes").unwrap(), Some(vec![0xFE_u8, 0]));
    assert_eq!(store.read_with_ttl(b"c string").unwrap(), Some(String::from("€")));
    assert_eq!(store.read_with_ttl(b"c i64").unwrap(), Some(-42_i64));
    assert_eq!(store.read_with_ttl(b"c f64").unwrap(), Some(f64::INFINITY));
    assert_eq!(store.read_with_ttl(b"c some").unwrap(), Some(Some(b"x".to_vec())));
    assert_eq!(store.read_with_ttl(b"c empty").unwrap(), Some(Some(Vec::<u8>::new())));
    assert_eq!(store.read_with_ttl(b"c none").unwrap(), Some(None::<Vec<u8>>));
    assert_eq!(store.read(b"k").unwrap().unwrap(), b"raw from C");
    assert_eq!(cache.read(b"k").unwrap(), Lookup::Hit(b"cached by C".to_vec()));
    assert_eq!(cache.info(b"k").unwrap().unwrap().remaining_ms, 2500);
}
