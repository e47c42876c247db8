//! Key hashes and checksums, keyed by the store's random seed.

use rapidhash::v3::{RapidSecrets, rapidhash_v3_nano_inline};

/// Values are summed in blocks of this size, so that checking one takes constant memory.
pub const BLOCK: usize = 4096;
/// Values up to this long are summed with rapidhash, which starts fastest; longer ones with
/// CRC-32C, which runs fastest.
const SHORT_VALUE: usize = 256;

/// Folds two words into one in which every bit depends on both.
#[inline(always)]
pub fn mix(left: u64, right: u64) -> u64 {
    let product =
        u128::from(left ^ 0x9e37_79b9_7f4a_7c15) * u128::from(right ^ 0xd6e8_feb8_6659_fd93);
    product as u64 ^ (product >> 64) as u64
}

/// A checksum for metadata, which has to work before any seed is known.
pub fn unkeyed(bytes: &[u8]) -> u64 {
    crc32c(bytes)
}

pub struct Hasher {
    secrets: RapidSecrets,
    /// Clears bits of the hashes that place keys, so that tests can force collisions.
    #[cfg(test)]
    pub placement_mask: u64,
}

impl Hasher {
    pub fn new(seed: u64) -> Self {
        Self {
            secrets: RapidSecrets::seed(seed),
            #[cfg(test)]
            placement_mask: u64::MAX,
        }
    }

    #[inline(always)]
    pub fn digest(&self, bytes: &[u8]) -> u64 {
        rapidhash_v3_nano_inline::<false, false>(bytes, &self.secrets)
    }

    /// The hash that places a record in the index.
    #[inline(always)]
    pub fn placement(&self, hash: u64) -> u64 {
        #[cfg(test)]
        let hash = hash & self.placement_mask;
        hash
    }

    #[inline(always)]
    pub fn value_sum(&self, value: &[u8]) -> u64 {
        if value.len() <= SHORT_VALUE {
            return self.digest(value);
        }
        value.chunks(BLOCK).fold(0, add_block)
    }

    /// The same sum for a value of `len` bytes, of which `sum` covers those before `block`.
    #[inline(always)]
    pub fn sum_block(&self, len: usize, sum: u64, block: &[u8]) -> u64 {
        if len <= SHORT_VALUE { self.digest(block) } else { add_block(sum, block) }
    }
}

#[inline(never)]
fn add_block(sum: u64, block: &[u8]) -> u64 {
    mix(sum, crc32c(block))
}

/// The only function of its crate that is called, since any other links 700 KB of tables.
#[inline(never)]
fn crc32c(bytes: &[u8]) -> u64 {
    crc_fast::crc32_iscsi(bytes).into()
}
