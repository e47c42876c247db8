//! Times to live.

use crate::error::{Result, fail};
use std::time::Duration;

/// How long an entry lives. Any [`Duration`] converts: it rounds up to whole milliseconds and
/// saturates, and zero means no expiry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ttl(i64);

impl Ttl {
    /// Never expires.
    pub const NONE: Self = Self(0);
    /// The handle's default TTL.
    pub const DEFAULT: Self = Self(i64::MIN);

    /// A TTL as the C ABI spells it. A negative one is refused where it is used.
    pub const fn from_millis(millis: i64) -> Self {
        Self(millis)
    }

    /// Milliseconds, 0 meaning no expiry.
    #[inline(always)]
    pub(crate) fn resolve(self, default_ms: u64) -> Result<u64> {
        match u64::try_from(self.0) {
            Ok(millis) => Ok(millis),
            Err(_) if self == Self::DEFAULT => Ok(default_ms),
            Err(_) => fail!(InvalidTtl, "the TTL of {} ms is negative", { self.0 }),
        }
    }
}

impl From<Duration> for Ttl {
    #[inline]
    fn from(duration: Duration) -> Self {
        Self(i64::try_from(whole_millis(duration)).unwrap_or(i64::MAX))
    }
}

/// Rounds up, so that a short duration never becomes "no expiry".
#[inline]
pub(crate) fn whole_millis(duration: Duration) -> u64 {
    let fraction = u64::from(duration.subsec_nanos().div_ceil(1_000_000));
    duration.as_secs().saturating_mul(1000).saturating_add(fraction)
}
