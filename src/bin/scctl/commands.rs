//! What each command does.

use crate::args::{Cli, Command};
use crate::failure::{Failure, Result};
use crate::output::{Output, progress, with_bytes};
use crate::{escape, ttl};
use indicatif::HumanBytes;
use serde_json::{Value, json};
use std::io::{self, Read};
use std::ops::ControlFlow;
use storagecache::{Cache, EntryInfo, MAX_VALUE_LEN, Ttl};

pub enum Outcome {
    Done,
    Miss,
    Repaired,
}

impl Outcome {
    fn found(found: bool) -> Self {
        if found { Self::Done } else { Self::Miss }
    }
}

pub fn run(Cli { command, common }: Cli) -> Result<Outcome> {
    let mut output = Output::new(common.json);
    let out = &mut output;
    let open = |location| common.open_existing(&location);
    let outcome = match command {
        Command::Get { location, key } => get(&open(location)?, &common.key(&key)?, out),
        Command::Set { location, key, value, ttl } => {
            let key = common.key(&key)?;
            let value = value.map_or_else(read_input, |value| Ok(value.into_encoded_bytes()))?;
            set(&common.open_or_create(&location)?, &key, &value, ttl, out)
        }
        Command::Del { location, keys } => {
            let keys = keys.iter().map(|key| common.key(key)).collect::<Result<Vec<_>>>()?;
            delete(&open(location)?, &keys, out)
        }
        Command::Ls { location, prefix, long } => {
            list(&open(location)?, &common.key(&prefix.unwrap_or_default())?, long, out)
        }
        Command::Ttl { location, key, new_ttl } => {
            let (cache, key) = (open(location)?, common.key(&key)?);
            match new_ttl {
                Some(ttl) => touch(&cache, &key, ttl, out),
                None => show_ttl(&cache, &key, out),
            }
        }
        Command::Clear { all, .. } if all == common.has_namespace() => {
            Err(Failure::Refused("clear needs either --ns with a name, or --all"))
        }
        Command::Clear { location, .. } => clear(&open(location)?, out),
        Command::Stats(location) => stats(&open(location)?, out),
        Command::Verify(location) => verify(&open(location)?, out),
        Command::Compact(location) => compact(&open(location)?, out),
    }?;
    output.finish().map(|()| outcome)
}

fn read_input() -> Result<Vec<u8>> {
    let mut value = Vec::new();
    io::stdin().take(MAX_VALUE_LEN as u64 + 1).read_to_end(&mut value).map_err(Failure::Input)?;
    if value.len() > MAX_VALUE_LEN {
        return Err(Failure::Refused("standard input is longer than the longest value, 512 MiB"));
    }
    Ok(value)
}

fn about(key: &[u8], fields: Value) -> Value {
    with_bytes(fields, "key", key)
}

fn describe(key: &[u8], info: &EntryInfo) -> Value {
    let unless_zero = |millis: u64| (millis != 0).then_some(millis);
    let fields = json!({
        "found": true,
        "size": info.size,
        "ttl_ms": unless_zero(info.remaining_ms),
        "created_at_ms": unless_zero(info.created_at_ms),
        "expires_at_ms": unless_zero(info.expires_at_ms),
    });
    about(key, fields)
}

fn report_found(key: &[u8], found: bool, out: &mut Output) -> Result<Outcome> {
    out.json_only(|| about(key, json!({ "found": found })))?;
    Ok(Outcome::found(found))
}

fn get(cache: &Cache, key: &[u8], out: &mut Output) -> Result<Outcome> {
    let Some(value) = cache.read(key)?.hit() else { return report_found(key, false, out) };
    if out.is_json() {
        out.json_only(|| with_bytes(about(key, json!({ "found": true })), "value", &value))?;
    } else {
        out.value(&value)?;
    }
    Ok(Outcome::Done)
}

fn set(cache: &Cache, key: &[u8], value: &[u8], ttl: Ttl, out: &mut Output) -> Result<Outcome> {
    cache.write(key, value, ttl)?;
    out.json_only(|| about(key, json!({ "size": value.len() })))?;
    Ok(Outcome::Done)
}

fn delete(cache: &Cache, keys: &[Vec<u8>], out: &mut Output) -> Result<Outcome> {
    let mut all_found = true;
    for key in keys {
        let found = cache.delete(key)?;
        report_found(key, found, out)?;
        all_found &= found;
    }
    Ok(Outcome::found(all_found))
}

fn list(cache: &Cache, prefix: &[u8], long: bool, out: &mut Output) -> Result<Outcome> {
    let mut listed = Ok(());
    cache.keys(prefix, |key| {
        listed = list_one(cache, key, long, out);
        if listed.is_err() || out.reader_is_gone() {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    })?;
    listed.map(|()| Outcome::Done)
}

fn list_one(cache: &Cache, key: &[u8], long: bool, out: &mut Output) -> Result<()> {
    let shown = escape::key(key);
    if !long {
        return out.record(&shown, || about(key, json!({})));
    }
    // It may have gone since it was listed.
    let Some(info) = cache.info(key)? else { return Ok(()) };
    let line = format!("{:>10} {:>12} {shown}", info.size, ttl::show(info.remaining_ms));
    out.record(&line, || describe(key, &info))
}

fn show_ttl(cache: &Cache, key: &[u8], out: &mut Output) -> Result<Outcome> {
    let Some(info) = cache.info(key)? else { return report_found(key, false, out) };
    out.record(&ttl::show(info.remaining_ms), || describe(key, &info))?;
    Ok(Outcome::Done)
}

fn touch(cache: &Cache, key: &[u8], ttl: Ttl, out: &mut Output) -> Result<Outcome> {
    report_found(key, cache.touch(key, ttl)?, out)
}

fn clear(cache: &Cache, out: &mut Output) -> Result<Outcome> {
    cache.clear()?;
    // A power loss must not bring back what an operator cleared.
    cache.sync()?;
    out.json_only(|| json!({ "cleared": true }))?;
    Ok(Outcome::Done)
}

/// Prints named numbers. A name with "bytes" in it is a size.
fn figures(rows: &[(&str, u64)], out: &mut Output) -> Result<()> {
    let line = |&(name, number): &(&str, u64)| match name.contains("bytes") {
        true => format!("{name:<18}{number} ({})", HumanBytes(number)),
        false => format!("{name:<18}{number}"),
    };
    let text = rows.iter().map(line).collect::<Vec<_>>().join("\n");
    out.record(&text, || rows.iter().copied().collect())
}

fn stats(cache: &Cache, out: &mut Output) -> Result<Outcome> {
    if cache.store().is_err() {
        // Redis keeps no figures for a namespace, so its keys are counted.
        let mut entries = 0;
        cache.keys(b"", |_| {
            entries += 1;
            ControlFlow::Continue(())
        })?;
        return figures(&[("entries", entries)], out).map(|()| Outcome::Done);
    }
    let usage = cache.stats()?.usage;
    let rows = [
        ("entries", usage.entries),
        ("bytes", usage.bytes),
        ("file_bytes", usage.file_bytes),
        ("max_bytes", usage.max_bytes),
        ("evictions", usage.evictions),
    ];
    figures(&rows, out).map(|()| Outcome::Done)
}

fn verify(cache: &Cache, out: &mut Output) -> Result<Outcome> {
    let report = cache.verify(progress("verifying"))?;
    let rows = [
        ("entries", report.entries),
        ("damaged_entries", report.damaged_entries),
        ("damaged_metadata", report.damaged_metadata),
    ];
    figures(&rows, out)?;
    Ok(if report.is_clean() { Outcome::Done } else { Outcome::Repaired })
}

fn compact(cache: &Cache, out: &mut Output) -> Result<Outcome> {
    let before = cache.stats()?.usage.file_bytes;
    cache.compact(progress("compacting"))?;
    let after = cache.stats()?.usage.file_bytes;
    figures(&[("file_bytes_before", before), ("file_bytes", after)], out).map(|()| Outcome::Done)
}
