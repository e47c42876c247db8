//! The seam between cache policy and the places where entries live.
//!
//! Policy has checked limits, TTLs and codecs before it calls. A back end keeps entries, decides
//! what has expired, and makes the atomic operations atomic.

pub mod embedded;
pub mod flat_key;
pub mod host;
pub mod location;
pub mod redis;

use crate::error::{Result, fail};
use crate::outcome::{EntryInfo, Lookup, Progress, Usage, VerifyReport};
use crate::store::DataStore;
use crate::sys::output::Output;
use std::ops::{ControlFlow, Range};

/// An entry to be written.
#[derive(Clone, Copy)]
pub struct NewEntry<'a> {
    pub key: &'a [u8],
    pub value: &'a [u8],
    /// 0 never expires.
    pub ttl_ms: u64,
    /// The header's flags.
    pub flags: u32,
}

/// What a conditional write needs to find.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Condition {
    Absent,
    Present,
}

pub type KeyVisitor<'a> = &'a mut dyn FnMut(&[u8]) -> ControlFlow<()>;

/// The sole right to compute one key's value. Dropping it gives the right up.
pub trait Lease {
    /// Writes the entry and returns true, unless the key was written, deleted or cleared, or the
    /// lease was taken over, since the lease was granted.
    fn fulfil(self: Box<Self>, entry: NewEntry<'_>) -> Result<bool>;
}

/// One namespace of one provider. Outside reads, an expired entry counts as absent.
pub trait Backend: Send + Sync {
    /// The same provider, under another namespace; an empty name means none.
    fn in_namespace(&self, namespace: &[u8]) -> Box<dyn Backend>;

    /// The embedded store behind it, if that is what it is.
    fn store(&self) -> Option<&DataStore> {
        None
    }

    /// On a hit, `out` holds the value.
    fn read(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<()>>;

    /// A read that also describes the entry, as of the same moment.
    fn read_with_info(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<EntryInfo>>;

    fn info(&self, key: &[u8]) -> Result<Option<EntryInfo>>;

    fn has(&self, key: &[u8]) -> Result<bool> {
        Ok(self.info(key)?.is_some())
    }

    fn write(&self, entry: &NewEntry<'_>) -> Result<()>;

    /// Whether a live entry went.
    fn delete(&self, key: &[u8]) -> Result<bool>;

    /// Clears the namespace; without one, everything or nothing.
    fn clear(&self) -> Result<()>;

    /// Visits the namespace's live keys that start with `prefix`, outside all locks.
    fn keys(&self, prefix: &[u8], visit: KeyVisitor<'_>) -> Result<()>;

    /// Whether the condition held and the entry was written.
    fn write_if(&self, _entry: &NewEntry<'_>, _condition: Condition) -> Result<bool> {
        not_atomic()
    }

    /// Gives a live entry a new TTL. False if there is none.
    fn touch(&self, _key: &[u8], _ttl_ms: u64) -> Result<bool> {
        not_atomic()
    }

    /// Reads and deletes in one step.
    fn take(&self, _key: &[u8]) -> Result<Option<Vec<u8>>> {
        not_atomic()
    }

    /// Adds to a counter, which starts from 0 with this TTL and these flags if absent.
    fn incr(&self, _key: &[u8], _delta: i64, _ttl_ms: u64, _flags: u32) -> Result<i64> {
        not_atomic()
    }

    /// `None` while someone else holds the key's lease.
    fn lease<'a>(&'a self, _key: &'a [u8], _lease_ms: u64) -> Result<Option<Box<dyn Lease + 'a>>> {
        not_atomic()
    }

    /// Appends each hit's value to `values`, and gives its place there. One result for each key.
    fn read_many(&self, keys: &[&[u8]], values: &mut Vec<u8>) -> Vec<Result<Lookup<Range<usize>>>> {
        keys.iter().map(|key| append_to(values, |out| self.read(key, out))).collect()
    }

    fn write_many(&self, entries: &[NewEntry<'_>]) -> Vec<Result<()>> {
        entries.iter().map(|entry| self.write(entry)).collect()
    }

    fn delete_many(&self, keys: &[&[u8]]) -> Vec<Result<bool>> {
        keys.iter().map(|key| self.delete(key)).collect()
    }

    fn usage(&self) -> Result<Usage> {
        Ok(Usage::default())
    }

    /// Does nothing where durability is someone else's setting.
    fn sync(&self) -> Result<()> {
        Ok(())
    }

    fn compact(&self, _progress: Progress<'_>) -> Result<()> {
        fail!(Unsupported, "only the embedded store can be compacted")
    }

    fn verify(&self, _progress: Progress<'_>) -> Result<VerifyReport> {
        fail!(Unsupported, "only the embedded store can be verified")
    }
}

fn not_atomic<T>() -> Result<T> {
    fail!(Unsupported, "this back end cannot do that in one atomic step")
}

/// Runs one read of a batch, and gives the place of its value in `values`.
#[inline(always)]
fn append_to(
    values: &mut Vec<u8>,
    read: impl FnOnce(&mut Output<'_>) -> Result<Lookup<()>>,
) -> Result<Lookup<Range<usize>>> {
    let start = values.len();
    let found = read(&mut Output::vector(values))?;
    Ok(found.map(|()| start..values.len()))
}
