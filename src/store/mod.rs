//! The embedded engine: a mapped log and index that many processes share. See docs/design.md.

mod entry;
mod hash;
mod index;
mod journal;
mod keys;
mod layout;
mod lock;
mod log;
#[cfg_attr(loom, path = "tests/interleavings/mapping.rs")]
mod mapping;
mod medium;
mod namespace;
mod open;
mod ordering;
mod probe;
mod raw;
mod read;
mod rebuild;
mod recover;
mod space;
mod stamp;
mod superblock;
#[cfg(test)]
mod tests;
mod typed;
mod verify;
mod write;

pub(crate) use entry::{Key, Payload, Space};
pub(crate) use lock::Writer;
pub(crate) use namespace::Namespace;
pub(crate) use read::{Found, Reading};
pub use typed::StorageCacheExt;
pub(crate) use write::Located;

use crate::clock::Clock;
use crate::error::{Error, ErrorKind, Result};
use crate::options::Durability;
use crate::outcome::Usage;
use layout::{SEGMENT, Segment, control};
use std::time::Duration;

/// The embedded store. Its own methods handle raw entries, and [`StorageCacheExt`] typed ones.
/// Any number of threads and processes may use one store at once.
pub struct DataStore {
    map: mapping::Mapping,
    medium: medium::Medium,
    hasher: hash::Hasher,
    cap: u64,
    clock: Clock,
    timeout: Duration,
    durability: Durability,
    /// Faults that opening repaired, for the next `verify` to report. Boxed, because a struct
    /// with no cell in it lets the compiler keep the mapping's address in a register.
    mended: Box<std::sync::atomic::AtomicU64>,
    /// False while the file is being opened, and for memory.
    opened: bool,
}

impl DataStore {
    /// Returns once every change made so far, by any process, is on the disk.
    pub fn sync(&self) -> Result<()> {
        // Taking the lock finishes whatever a dead writer left half done.
        self.with_writer(|_| {
            self.map.store(control::EVER_SYNCED, 1);
            Ok(())
        })?;
        self.flush()
    }

    /// The store's size. Never waits for a writer, so the figures may be a step apart.
    pub fn usage(&self) -> Usage {
        Usage {
            entries: self.map.load(control::ENTRIES),
            bytes: self.live_bytes(),
            file_bytes: (self.segments() * SEGMENT) as u64,
            max_bytes: self.cap,
            evictions: self.map.load(control::EVICTIONS),
        }
    }

    pub(crate) fn clock(&self) -> &Clock {
        &self.clock
    }

    /// A number that names this process for as long as it lives.
    pub(crate) fn process_token(&self) -> Result<u64> {
        self.medium.token()
    }

    pub(crate) fn is_process_alive(&self, token: u64) -> Result<bool> {
        self.medium.is_alive(token)
    }

    #[inline(always)]
    fn segments(&self) -> usize {
        self.map.load(control::SEGMENTS) as u32 as usize
    }

    /// Vets a segment number that came from the file.
    #[inline(always)]
    fn data_segment(&self, number: u64) -> Option<Segment> {
        let segment = Segment(number as usize);
        (segment.0 < self.segments() && !segment.is_fixed()).then_some(segment)
    }

    /// Has the next writer rebuild all derived data from the log.
    #[cold]
    fn damage(&self, what: &str) -> Error {
        self.map.store(control::DAMAGED, 1);
        Error::new(ErrorKind::EntryCorrupt, format_args!("{what} of the store is damaged"))
    }
}
