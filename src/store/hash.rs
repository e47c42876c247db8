//! Key hashes and checksums, keyed by the store's random seed.

use crc_fast::{CrcAlgorithm, Digest};
use rapidhash::v3::{RapidSecrets, rapidhash_v3_nano_inline};

/// Values up to this long are summed with rapidhash, which starts fastest; longer ones with
/// CRC-32C, which runs fastest and can be fed in pieces.
pub const SHORT_VALUE: usize = 256;

/// Folds two words into one in which every bit depends on both.
#[inline(always)]
pub fn mix(left: u64, right: u64) -> u64 {
    let product =
        u128::from(left ^ 0x9e37_79b9_7f4a_7c15) * u128::from(right ^ 0xd6e8_feb8_6659_fd93);
    product as u64 ^ (product >> 64) as u64
}

/// A checksum for metadata, which has to work before any seed is known.
pub fn unkeyed(bytes: &[u8]) -> u64 {
    crc_fast::crc64_nvme(bytes)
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
        if value.len() <= SHORT_VALUE { self.digest(value) } else { crc32c(value) }
    }
}

#[inline(never)]
fn crc32c(value: &[u8]) -> u64 {
    crc_fast::crc32_iscsi(value).into()
}

/// The sum of a long value, fed in pieces.
pub fn long_value_sum() -> Digest {
    Digest::new(CrcAlgorithm::Crc32Iscsi)
}
