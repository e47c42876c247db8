//! How values and TTLs are spelled on the server.

use crate::error::{Error, ErrorKind, Result};
use crate::options::{Codec, Options};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use std::borrow::Cow;

/// Redis refuses a TTL that overflows when added to the time; this leaves the time 8,900 years.
const MAX_TTL_MS: u64 = i64::MAX as u64 - (1 << 48);

pub fn clamp(ttl_ms: u64) -> u64 {
    ttl_ms.min(MAX_TTL_MS)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Encoding {
    Plain,
    Json,
    Base64,
}

impl Encoding {
    pub fn of(options: &Options) -> Self {
        match options.codec {
            Codec::Json => Self::Json,
            Codec::Identity if options.base64 => Self::Base64,
            Codec::Identity => Self::Plain,
        }
    }

    pub fn encode(self, value: &[u8]) -> Result<Cow<'_, [u8]>> {
        if self != Self::Base64 {
            return Ok(Cow::Borrowed(value));
        }
        let mut text = zeroes(value.len().div_ceil(3) * 4)?;
        STANDARD
            .encode_slice(value, &mut text)
            .map_err(|error| Error::new(ErrorKind::Internal, error))?;
        Ok(Cow::Owned(text))
    }

    pub fn decode(self, stored: Vec<u8>) -> Result<Vec<u8>> {
        if self != Self::Base64 {
            return Ok(stored);
        }
        let mut value = zeroes(base64::decoded_len_estimate(stored.len()))?;
        let decoded = STANDARD.decode_slice(&stored, &mut value);
        value.truncate(decoded.map_err(|error| {
            Error::new(ErrorKind::InvalidData, format_args!("not base64: {error}"))
        })?);
        Ok(value)
    }
}

fn zeroes(len: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len)?;
    bytes.resize(len, 0);
    Ok(bytes)
}
