//! Checking values against a handle's codec.

use crate::error::{Result, error, fail};
use crate::format::header::EntryHeader;
use crate::options::Codec;
use serde::de::IgnoredAny;

impl Codec {
    #[inline(always)]
    pub(super) fn check(self, value: &[u8]) -> Result<()> {
        match self {
            Self::Identity => Ok(()),
            Self::Json => check_json(value),
        }
    }

    #[inline(always)]
    pub(super) fn flags(self) -> u32 {
        match self {
            Self::Identity => 0,
            Self::Json => EntryHeader::CODEC_JSON,
        }
    }
}

#[inline(never)]
fn check_json(value: &[u8]) -> Result<()> {
    // Skipping over strings does not check their encoding, so that comes first.
    let text = str::from_utf8(value).map_err(|error| error!(InvalidData, "not JSON: {error}"))?;
    match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Ok(()),
        Err(error) => fail!(InvalidData, "not JSON: {error}"),
    }
}
