//! Rust values with a TTL: `cargo run --example typed`.

use bitcode::{Decode, Encode};
use std::io::{self, ErrorKind};
use storagecache::{DataStore, StorageCacheExt};

#[derive(Debug, Encode, Decode)]
struct Profile {
    name: String,
    scores: Vec<u32>,
}

/// The cached value is an `Option`, so that "there is no such user" can be cached too.
fn describe(store: &DataStore, key: &str) -> io::Result<String> {
    Ok(match store.read_with_ttl::<Option<Profile>>(key.as_bytes()) {
        Ok(Some(Some(profile))) => format!("{} scored {:?}", profile.name, profile.scores),
        Ok(Some(None)) => "known not to exist".into(),
        Ok(None) => "expired".into(),
        Err(error) if error.kind() == ErrorKind::NotFound => "not cached".into(),
        Err(error) => return Err(error),
    })
}

fn run(out: &mut impl io::Write) -> io::Result<()> {
    let directory = tempfile::tempdir()?;
    let store = DataStore::open(directory.path().join("profiles.sc"))?;

    let profile = Some(Profile { name: "alice".into(), scores: vec![7, 9] });
    store.write_with_ttl(b"user:1", &profile, 3600)?;
    store.write_with_ttl(b"user:2", &None::<Profile>, 3600)?;
    // The TTL is in seconds, and 0 expires at once.
    store.write_with_ttl(b"user:3", &profile, 0)?;

    for key in ["user:1", "user:2", "user:3", "user:4"] {
        writeln!(out, "{key}: {}", describe(&store, key)?)?;
    }
    Ok(())
}

fn main() -> io::Result<()> {
    run(&mut io::stdout())
}

#[test]
fn it_shows_each_outcome() -> io::Result<()> {
    let mut out = Vec::new();
    run(&mut out)?;
    let expected = "user:1: alice scored [7, 9]\nuser:2: known not to exist\n\
                    user:3: expired\nuser:4: not cached\n";
    assert_eq!(String::from_utf8_lossy(&out), expected);
    Ok(())
}
