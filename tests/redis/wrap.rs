//! Leases held in Redis.

use crate::server::Server;
use crate::{HOUR, failure, keys, read, wait_until};
use std::time::Duration;
use storagecache::ErrorKind::{CommandFailed, InvalidArgument, Timeout};
use storagecache::{Cache, Error, WrapOptions};

fn options() -> WrapOptions<'static> {
    WrapOptions { ttl: HOUR.into(), wait: Some(Duration::ZERO), lease: HOUR, ..Default::default() }
}

/// Loads `key`, running `meanwhile` in the loader, and gives what is stored afterwards.
pub fn after_loading(cache: &Cache, key: &str, meanwhile: impl FnOnce()) -> Option<String> {
    let loaded = cache.wrap(key.as_bytes(), &WrapOptions { force: true, ..options() }, || {
        meanwhile();
        Ok::<_, Error>(b"loaded".to_vec())
    });
    assert_eq!(loaded.unwrap(), b"loaded");
    read(cache, key)
}

/// Each case has a key of its own, which starts with `prefix`.
pub fn check_that_changes_win(loader: &Cache, other: &Cache, prefix: &str) {
    type Change = fn(&Cache, &[u8]);
    let changes: [(Change, Option<&str>); 7] = [
        (|_, _| {}, Some("loaded")),
        (|cache, key| cache.write(key, b"new", HOUR).unwrap(), Some("new")),
        (|cache, key| cache.write(key, b"old", HOUR * 2).unwrap(), Some("old")),
        (|cache, key| _ = cache.delete(key).unwrap(), None),
        (|cache, key| drop(cache.delete_many(&[b"other", key])), None),
        (|cache, key| drop(cache.take(key).unwrap()), None),
        (|cache, _| cache.clear().unwrap(), None),
    ];
    for (index, (change, expected)) in changes.into_iter().enumerate() {
        for had_a_value in [false, true] {
            let key = format!("{prefix}{index}/{had_a_value}");
            if had_a_value {
                other.write(key.as_bytes(), b"old", HOUR).unwrap();
            }
            let stored = after_loading(loader, &key, || change(other, key.as_bytes()));
            assert_eq!(stored.as_deref(), expected, "{key}");
        }
    }
}

#[test]
fn a_write_delete_or_clear_during_the_load_wins() {
    let server = Server::start();
    check_that_changes_win(&server.cache("ns"), &server.cache("ns"), "");
    assert_eq!(server.ask::<u64>("DBSIZE"), 0);
}

#[test]
fn a_stale_value_that_expires_during_its_refresh_is_no_change() {
    let server = Server::start();
    let cache = server.cache("ns");
    cache.write(b"k", b"stale", HOUR).unwrap();
    assert_eq!(after_loading(&cache, "k", || server.run("PEXPIREAT ns:k 1")).unwrap(), "loaded");
    assert_eq!(server.ask::<Vec<String>>("KEYS *"), ["ns:k"]);
}

#[test]
fn a_lease_is_no_users_key() {
    let server = Server::start();
    let (cache, flat) = (server.cache("ns"), server.cache(""));
    let stored = after_loading(&cache, "k", || {
        let [lease] = &server.ask::<Vec<String>>("KEYS *")[..] else { panic!("one lease") };
        assert!(keys(&cache, "").is_empty() && keys(&flat, "").is_empty());
        assert!(!cache.has(b"k").unwrap());
        failure(flat.delete(lease.as_bytes()), InvalidArgument);
        let deleted = flat.delete_many(&[lease.as_bytes(), b"other"]);
        assert!(deleted[0].is_err() && deleted[1].is_ok());
        for key in [&lease[..], &lease["ns".len()..]] {
            assert!(cache.add(key.as_bytes(), b"mine", HOUR).unwrap());
            assert!(cache.delete(key.as_bytes()).unwrap());
        }
    });
    assert_eq!(stored.unwrap(), "loaded");
}

#[test]
fn a_holder_that_lost_its_lease_leaves_the_next_ones_alone() {
    let server = Server::start();
    let cache = server.cache("ns");
    for outcome in [Ok(b"late".to_vec()), Err(Error::new(CommandFailed, "late"))] {
        let _ = cache.wrap(b"k", &options(), || {
            server.run(&format!("SET {} next", server.ask::<Vec<String>>("KEYS *")[0]));
            outcome
        });
        let lease = server.ask::<Vec<String>>("KEYS *").concat();
        assert_eq!(server.ask::<String>(&format!("GETDEL {lease}")), "next");
    }
}

#[test]
fn without_scripts_changes_still_win_and_a_lease_expires() {
    let server = Server::start();
    server.run("ACL SETUSER default -@scripting");
    let cache = server.cache("ns");
    check_that_changes_win(&cache, &cache, "");

    let fail = || Err(Error::new(CommandFailed, "the loader failed"));
    failure(cache.wrap(b"held", &options(), fail), CommandFailed);
    failure(cache.wrap(b"held", &options(), fail), Timeout);
    let brief = WrapOptions { lease: Duration::from_millis(20), ..options() };
    failure(cache.wrap(b"k", &brief, fail), CommandFailed);
    wait_until("the lease expires", || {
        cache.wrap(b"k", &options(), || Ok::<_, Error>(Vec::new())).is_ok()
    });
}

#[test]
fn a_full_server_fails_the_wrap_and_frees_its_lease() {
    let server = Server::start();
    let wrapped = server.cache("ns").wrap(b"k", &options(), || {
        server.run("CONFIG SET maxmemory 1");
        Ok::<_, Error>(b"v".to_vec())
    });
    assert!(failure(wrapped, CommandFailed).contains("OOM"));
    assert_eq!(server.ask::<u64>("DBSIZE"), 0);
}
