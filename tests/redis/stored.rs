//! What the cache leaves on a server, and what it makes of what others leave there.

use crate::server::Server;
use crate::{HOUR, failure, fill, in_namespace, keys, read};
use std::process::Command;
use std::time::Duration;
use storagecache::ErrorKind::{CommandFailed, InvalidData};
use storagecache::{Cache, Codec, Lookup, Options, Ttl, WrapOptions};

#[test]
fn redis_cli_sees_the_plain_key_value_and_ttl() {
    let server = Server::start();
    let cli = |command: &[&str]| {
        let output =
            Command::new("redis-cli").arg("-s").arg(server.socket()).args(command).output();
        String::from_utf8(output.unwrap().stdout).unwrap().trim_end().to_owned()
    };
    server.cache("users").write(b"42", b"Ada", Ttl::from_millis(3_600_001)).unwrap();
    assert_eq!(cli(&["KEYS", "*"]), "users:42");
    assert_eq!(cli(&["GET", "users:42"]), "Ada");
    assert!((3_500_000..=3_600_001).contains(&cli(&["PTTL", "users:42"]).parse::<u64>().unwrap()));
}

#[test]
fn ttls_travel_in_milliseconds() {
    let server = Server::with("--slowlog-log-slower-than 0");
    let cache = server.cache("");
    cache.write(b"k", b"v", Ttl::from_millis(60_001)).unwrap();
    assert!(cache.touch(b"k", Ttl::from_millis(70_001)).unwrap());
    type Logged = (u64, u64, u64, Vec<String>, String, String);
    let log: Vec<_> =
        server.ask::<Vec<Logged>>("SLOWLOG GET 99").iter().map(|l| l.3.join(" ")).collect();
    for command in ["SET k v PX 60001", "PEXPIRE k 70001"] {
        assert!(log.iter().any(|logged| logged == command), "{log:?}");
    }
}

#[test]
fn no_expiry_and_huge_ttls_are_spelled_as_redis_accepts_them() {
    let server = Server::start();
    let (cache, huge) = (server.cache(""), Ttl::from_millis(i64::MAX));
    cache.write(b"k", b"v", huge).unwrap();
    assert!(server.ask::<i64>("PTTL k") > i64::MAX / 2);
    for _ in 0..2 {
        assert!(cache.touch(b"k", Ttl::NONE).unwrap());
        assert_eq!(server.ask::<i64>("PTTL k"), -1);
    }
    assert!(!cache.touch(b"absent", Ttl::NONE).unwrap());
    assert!(cache.touch(b"k", huge).unwrap());
    assert!(cache.add(b"added", b"v", huge).unwrap());
    assert_eq!(cache.incr(b"counter", 1, huge).unwrap(), 1);
    let options =
        WrapOptions { ttl: huge, lease: Duration::MAX, stale: HOUR, ..Default::default() };
    cache.wrap(b"wrapped", &options, || Ok::<_, storagecache::Error>(b"v".to_vec())).unwrap();
    assert!(cache.info(b"wrapped").unwrap().unwrap().expires_at_ms > i64::MAX as u64 / 2);
    cache.write(b"k", b"v", Ttl::NONE).unwrap();
    assert_eq!(server.ask::<i64>("PTTL k"), -1);
}

#[test]
fn clearing_100_000_keys_leaves_every_neighbour_whole() {
    let server = Server::start();
    let flat = server.cache("");
    let names =
        ["a*", "a", "ab", "a*b", "a*:", "a*:b", "a?", "[a]", "a\\", "a\\*", "a%2A", "*", "{a}"];
    let caches = names.map(|name| flat.namespace(name).unwrap());
    for (index, cache) in caches.iter().enumerate() {
        fill(cache, if index == 0 { 100_000 } else { 10 });
    }
    flat.write(b"a*", b"no namespace", HOUR).unwrap();
    assert!(failure(flat.clear(), CommandFailed).contains("namespace"));

    for (index, cache) in caches.iter().enumerate() {
        cache.clear().unwrap();
        let later = &caches[index + 1..];
        assert_eq!(server.ask::<usize>("DBSIZE"), later.len() * 10 + 1, "{}", names[index]);
        assert!(later.iter().all(|cache| keys(cache, "").len() == 10));
    }
}

#[test]
fn a_scan_goes_on_through_empty_pages_and_takes_a_prefix_literally() {
    let server = Server::start();
    fill(&server.cache("crowd"), 20_000);
    let cache = server.cache("ns");
    for key in ["a*1", "ab", "[x]", "x"] {
        cache.write(key.as_bytes(), b"", HOUR).unwrap();
    }
    assert_eq!(keys(&cache, "a*"), ["a*1"]);
    assert_eq!(keys(&cache, "[x"), ["[x]"]);
    cache.clear().unwrap();
    assert_eq!(server.ask::<u64>("DBSIZE"), 20_000);
}

#[test]
fn an_empty_batch_sends_nothing() {
    let mut server = Server::start();
    let cache = server.cache("ns");
    cache.clear().unwrap();
    assert!(!server.ask::<String>("INFO commandstats").contains("cmdstat_del"));
    server.stop();
    assert_eq!(cache.read_many(&[]).iter().len(), 0);
    assert!(cache.write_many(&[]).is_empty() && cache.delete_many(&[]).is_empty());
}

#[test]
fn a_key_of_another_type_is_wrong_content_and_never_a_miss() {
    let server = Server::start();
    let cache = server.cache("ns");
    server.run("RPUSH ns:list item");
    cache.write(b"empty", b"", HOUR).unwrap();

    assert!(failure(cache.read(b"list"), InvalidData).contains("WRONGTYPE"));
    failure(cache.info(b"list"), InvalidData);
    failure(cache.take(b"list"), InvalidData);
    failure(cache.incr(b"list", 1, HOUR), InvalidData);
    let batch = cache.read_many(&[b"empty", b"list", b"absent"]);
    let outcomes: Vec<_> = batch.iter().map(|found| found.map_err(|error| error.kind())).collect();
    assert_eq!(outcomes, [Ok(Lookup::Hit(&b""[..])), Err(InvalidData), Ok(Lookup::Missing)]);
    assert!(cache.has(b"list").unwrap());
    cache.write(b"list", b"healed", HOUR).unwrap();
    assert_eq!(read(&cache, "list").unwrap(), "healed");
}

#[test]
fn a_batch_takes_one_round_trip() {
    let server = Server::start();
    let cache = server.cache("ns");
    let reads_of = |work: &dyn Fn()| {
        let before = server.count("total_reads_processed");
        work();
        server.count("total_reads_processed") - before
    };
    let keys: Vec<_> = (0..100).map(|number| number.to_string()).collect();
    let keys: Vec<_> = keys.iter().map(String::as_bytes).collect();
    let reads = reads_of(&|| {
        fill(&cache, 50);
        assert_eq!(
            cache.read_many(&keys).iter().filter(|r| r.unwrap().hit().is_some()).count(),
            50
        );
        assert_eq!(cache.delete_many(&keys).into_iter().filter(|d| d.clone().unwrap()).count(), 50);
    });
    // Asking takes a few reads too.
    assert!(reads < 12, "{reads}");
}

#[test]
fn the_key_prefix_goes_verbatim_before_everything() {
    let server = Server::start();
    let options = Options { key_prefix: b"app:v[1]:".into(), ..in_namespace("") };
    let flat = Cache::open(server.url(), &options).unwrap();
    let inner = flat.namespace("a:{b}%").unwrap();
    flat.write(b"k", b"flat", HOUR).unwrap();
    inner.write(b"k", b"inner", HOUR).unwrap();
    server.run("SET app:v1:k other");
    assert_eq!(server.ask::<String>("GET app:v[1]:a%3A%7Bb%7D%25:k"), "inner");
    assert_eq!(keys(&flat, ""), ["a%3A%7Bb%7D%25:k", "k"]);
    inner.clear().unwrap();
    assert_eq!(server.ask::<Vec<String>>("MGET app:v[1]:k app:v1:k"), ["flat", "other"]);
    assert_eq!(server.ask::<u64>("DBSIZE"), 2);
}

#[test]
fn base64_is_chosen_and_never_guessed() {
    let server = Server::start();
    let open =
        |codec| Cache::open(server.url(), &Options { base64: true, codec, ..in_namespace("") });
    let cache = open(Codec::Identity).unwrap();
    cache.write(b"k", b"\xff\x00", HOUR).unwrap();
    assert_eq!(server.ask::<String>("GET k"), "/wA=");
    assert_eq!(cache.read(b"k").unwrap(), Lookup::Hit(b"\xff\x00".to_vec()));
    assert_eq!(cache.info(b"k").unwrap().unwrap().size, 2);
    assert_eq!(cache.take(b"k").unwrap().unwrap(), b"\xff\x00");
    fill(&cache, 1);
    assert_eq!(server.ask::<String>("GET 0"), "MA==");
    assert_eq!(cache.read_many(&[b"0"]).iter().next().unwrap().unwrap(), Lookup::Hit(&b"0"[..]));

    assert_eq!(cache.incr(b"n", 7, HOUR).unwrap(), 7);
    failure(cache.take(b"n"), InvalidData);
    assert_eq!(server.ask::<String>("GET n"), "7");
    open(Codec::Json).unwrap().write(b"json", b"[1]", HOUR).unwrap();
    assert_eq!(server.ask::<String>("GET json"), "[1]");
}

#[test]
fn a_counter_gets_its_ttl_once_and_works_without_transactions() {
    let server = Server::start();
    let cache = server.cache("");
    for (key, rule) in [("a", "+@all"), ("b", "-@transaction")] {
        server.run(&format!("ACL SETUSER default {rule}"));
        assert_eq!(cache.incr(key.as_bytes(), 5, HOUR).unwrap(), 5);
        assert_eq!(cache.incr(key.as_bytes(), -7, HOUR * 9).unwrap(), -2);
        assert!(
            (1..=3_600_000).contains(&cache.info(key.as_bytes()).unwrap().unwrap().remaining_ms)
        );
        failure(cache.incr(key.as_bytes(), i64::MIN, HOUR), InvalidData);
    }
    server.run("ACL SETUSER default +@all");
    server.run("CONFIG SET maxmemory 1");
    assert!(failure(cache.incr(b"a", 1, HOUR), CommandFailed).contains("OOM"));
}
