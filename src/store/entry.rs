//! What callers hand to the store. All hashing happens here, before any lock is taken.

use super::DataStore;
use super::hash::mix;
use super::namespace::Namespace;
use crate::error::Result;
use crate::format::header::EntryHeader;
use crate::format::typed;
use crate::limits::{MAX_VALUE_LEN, check_len};

/// The key spaces. The same key in two of them names two entries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Cache = 1,
    Typed = 2,
    Raw = 4,
    /// The record that gives a namespace its id.
    Namespace = 6,
    /// The right to compute the cache entry with the same key.
    Lease = 3,
}

impl Space {
    /// Whether the 32-byte header stands between the key and the value.
    #[inline(always)]
    pub(super) fn has_header(self) -> bool {
        self as u8 % 2 == 1
    }

    /// The scope of keys outside any namespace. A typed key's ends in the typed prefix, so that
    /// prefix and key stand together in the file.
    #[inline(always)]
    pub(super) fn default_scope(self) -> u64 {
        let [a, b, c, d, e] = typed::KEY_PREFIX;
        if self == Self::Typed { u64::from_le_bytes([0, 0, 0, a, b, c, d, e]) } else { 0 }
    }

    /// The hash of a key's digest in this space and a scope.
    #[inline(always)]
    pub(super) fn hash(self, scope: u64, digest: u64) -> u64 {
        mix(digest.wrapping_add(self as u64), scope)
    }
}

/// A key of at most `MAX_KEY_LEN` bytes.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub(super) space: Space,
    pub(super) namespace: Option<&'a Namespace>,
    pub(super) bytes: &'a [u8],
    pub(super) digest: u64,
}

impl Key<'_> {
    /// The same key and namespace in another space.
    #[inline(always)]
    pub fn in_space(&self, space: Space) -> Self {
        Self { space, ..*self }
    }
}

/// A value and its checksum.
#[derive(Clone, Copy)]
pub struct Payload<'a> {
    pub(super) value: &'a [u8],
    pub(super) sum: u64,
    /// Stored, in the spaces that have one; in any space, it says when the entry expires.
    pub header: EntryHeader,
}

impl DataStore {
    #[inline(always)]
    pub(crate) fn key<'a>(
        &self,
        space: Space,
        namespace: Option<&'a Namespace>,
        bytes: &'a [u8],
    ) -> Key<'a> {
        Key { space, namespace, bytes, digest: self.hasher.digest(bytes) }
    }

    /// A payload that never expires, until its header is set.
    #[inline(always)]
    pub(crate) fn payload<'a>(&self, value: &'a [u8]) -> Result<Payload<'a>> {
        check_len("value", value.len(), MAX_VALUE_LEN.min((self.cap / 4) as usize))?;
        Ok(Payload { value, sum: self.hasher.value_sum(value), header: EntryHeader::default() })
    }
}
