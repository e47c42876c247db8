//! The Rust peer. README.md says what it does.

use std::error::Error;
use std::time::Duration;
use std::{env, io};
use storagecache::{Cache, Options, StorageCacheExt, Ttl};

fn report(cache: &Cache, writer: &str) -> Result<(), Box<dyn Error>> {
    let key = [writer.as_bytes(), b"\0\xff"].concat();
    let value = cache.read(&key)?.hit().ok_or("no value")?;
    let hex: String = value.iter().map(|byte| format!("{byte:02x}")).collect();
    let info = cache.info(&key)?.ok_or("no entry")?;
    let raw = cache.store()?.read(writer.as_bytes())?;
    let raw = String::from_utf8(raw.unwrap_or(b"-".into()))?;
    let typed = match cache.store()?.read_with_ttl::<String>(writer.as_bytes()) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => "-".into(),
        typed => typed?.ok_or("expired")?,
    };
    println!("{writer} {hex} {} {raw} {typed}", info.expires_at_ms - info.created_at_ms);
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = env::args().skip(1);
    let store = arguments.next().ok_or("no store")?;
    let cache = Cache::open(store, &Options::default())?.namespace("interop")?;
    cache.write(b"rust\0\xff", b"\0\xffrust", Duration::from_secs(3600))?;
    cache.store()?.write(b"rust", b"raw-rust")?;
    cache.store()?.write_with_ttl(b"rust", "é-rust", 3600)?;
    cache.incr(b"peers", 1, Ttl::NONE)?;
    println!("ready");
    io::copy(&mut io::stdin(), &mut io::sink())?;
    arguments.try_for_each(|writer| report(&cache, &writer))
}
