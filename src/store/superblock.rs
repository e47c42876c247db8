//! The store's identity and settings, kept twice.

use super::hash;
use crate::error::{Result, fail};
use crate::limits::{MAX_CAP, MIN_CAP};
use crate::sys::file;
use std::fs::File;

/// The version of everything in docs/formats.md.
pub const FORMAT_VERSION: u64 = 1;

const MAGIC: [u8; 8] = *b"\x89SCACHE\n";
const LEN: usize = 56;
const COPIES: [usize; 2] = [0, 12_288];
/// A file's length once `create` has written it. Nothing else ever has this length, so zeros of
/// this length are a creation that a power loss cut short.
const CREATED_LEN: usize = COPIES[1] + LEN;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Superblock {
    pub seed: u64,
    pub cap: u64,
    /// The cap to change to when the store next has a single user.
    pub wanted_cap: u64,
    pub eviction: bool,
}

impl Superblock {
    /// Reads the first intact copy and mends the other, saying whether it had to. `None` if the
    /// store is yet to be created.
    pub fn load(file: &File, file_len: u64) -> Result<Option<(Self, bool)>> {
        let mut copies = [[0; LEN]; 2];
        for (copy, offset) in copies.iter_mut().zip(COPIES) {
            if (offset + LEN) as u64 <= file_len {
                file::read_at(file, copy, offset)?;
            }
        }
        for copy in &copies {
            if let Some(superblock) = Self::decode(copy)? {
                if copies[0] != copies[1] {
                    superblock.save(file)?;
                }
                return Ok(Some((superblock, copies[0] != copies[1])));
            }
        }
        if file_len == 0 || (file_len == CREATED_LEN as u64 && is_blank(file)?) {
            return Ok(None);
        }
        fail!(InvalidData, "the file is not a storagecache store, or its first pages are destroyed")
    }

    pub fn create(&self, file: &File) -> Result<()> {
        let mut start = vec![0; CREATED_LEN];
        for offset in COPIES {
            start[offset..][..LEN].copy_from_slice(&self.encode());
        }
        file::write_at(file, &start, 0)?;
        Ok(file::sync(file)?)
    }

    pub fn save(&self, file: &File) -> Result<()> {
        for offset in COPIES {
            file::write_at(file, &self.encode(), offset)?;
        }
        Ok(file::sync(file)?)
    }

    fn encode(&self) -> [u8; LEN] {
        let fields = [FORMAT_VERSION, self.seed, self.cap, self.wanted_cap, self.eviction.into()];
        let mut bytes = [0; LEN];
        bytes[..8].copy_from_slice(&MAGIC);
        bytes[8..LEN - 8].copy_from_slice(fields.map(u64::to_le_bytes).as_flattened());
        let checksum = hash::unkeyed(&bytes[..LEN - 8]);
        bytes[LEN - 8..].copy_from_slice(&checksum.to_le_bytes());
        bytes
    }

    fn decode(bytes: &[u8; LEN]) -> Result<Option<Self>> {
        let [_, version, seed, cap, wanted_cap, eviction, checksum] =
            std::array::from_fn(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        if !bytes.starts_with(&MAGIC) || checksum != hash::unkeyed(&bytes[..LEN - 8]) {
            return Ok(None);
        }
        if version != FORMAT_VERSION {
            return fail!(
                InvalidData,
                "the store has format version {version}; this library reads version {FORMAT_VERSION}"
            );
        }
        let in_range = [cap, wanted_cap].iter().all(|cap| (MIN_CAP..=MAX_CAP).contains(cap));
        Ok(in_range.then_some(Self { seed, cap, wanted_cap, eviction: eviction != 0 }))
    }
}

fn is_blank(file: &File) -> Result<bool> {
    let mut bytes = vec![0; CREATED_LEN];
    file::read_at(file, &mut bytes, 0)?;
    Ok(bytes.iter().all(|&byte| byte == 0))
}
