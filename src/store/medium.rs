//! What is behind the mapping: a shared file, or this process's own memory.

use super::DataStore;
use super::layout::{CHUNK, SEGMENT};
use crate::error::Result;
use crate::options::Durability;
use crate::sys::presence::Presence;
use crate::sys::{file, fork};

pub enum Medium {
    File(Presence),
    Memory,
}

impl Medium {
    /// A non-zero number that names this process to the store's other users.
    #[inline(always)]
    pub fn token(&self) -> Result<u64> {
        match self {
            Self::File(presence) => Ok(presence.token()?),
            Self::Memory => Ok(fork::generation() + 1),
        }
    }

    /// In a child's private copy of memory, the parent's threads count as dead.
    pub fn is_alive(&self, token: u64) -> Result<bool> {
        match self {
            Self::File(presence) => Ok(presence.is_alive(token)?),
            Self::Memory => Ok(token == self.token()?),
        }
    }
}

impl DataStore {
    /// Gives a range disk blocks, so that no store to them can fault.
    pub(super) fn allocate_bytes(&self, from: usize, to: usize) -> Result<()> {
        let Medium::File(presence) = &self.medium else { return Ok(()) };
        // Large folios are written back whole, which a sync after each write could not afford.
        let piece = if self.durability == Durability::EveryWrite { 4096 } else { CHUNK };
        file::write_zeros(presence.file(), from, to, piece)
            .map_err(|error| crate::Error::from(error).during("grow the file"))
    }

    /// Gives back the blocks past the last segment, in whole chunks: a folio that covered both a
    /// hole and live data would need blocks at its next store.
    pub(super) fn release_tail(&self) -> Result<()> {
        let start = (self.segments() * SEGMENT).next_multiple_of(CHUNK);
        let len = self.backed_len()?.saturating_sub(start);
        match &self.medium {
            _ if len == 0 => Ok(()),
            Medium::File(presence) => Ok(file::punch_hole(presence.file(), start, len)?),
            Medium::Memory => Ok(self.map.discard(start, len)?),
        }
    }

    /// How much of the mapping can be read without a fault.
    pub(super) fn backed_len(&self) -> Result<usize> {
        match &self.medium {
            Medium::File(presence) => {
                Ok((file::metadata(presence.file())?.len() as usize).min(self.map.len()))
            }
            Medium::Memory => Ok(self.map.len()),
        }
    }

    /// Reads words that may lie in a hole. On a full tmpfs, even a load from one raises SIGBUS.
    pub(super) fn peek<const WORDS: usize>(&self, offset: usize) -> Result<[u64; WORDS]> {
        let mut words = [[0; 8]; WORDS];
        match &self.medium {
            Medium::File(presence) => {
                file::read_at(presence.file(), words.as_flattened_mut(), offset)?
            }
            Medium::Memory => self.map.read(offset, words.as_flattened_mut()),
        }
        Ok(words.map(u64::from_ne_bytes))
    }

    pub(super) fn flush(&self) -> Result<()> {
        let Medium::File(presence) = &self.medium else { return Ok(()) };
        self.map.flush(self.segments() * SEGMENT)?;
        Ok(file::sync(presence.file())?)
    }
}
