//! Operations that look and change in one step, across threads and processes.

use super::{Cache, on_key};
use crate::backend::Condition;
use crate::error::Result;
use crate::options::{Codec, EventKind};
use crate::outcome::Lookup;
use crate::sys::output::Output;
use crate::ttl::Ttl;

impl Cache {
    /// Writes only if `key` has no live entry, and says whether it did.
    pub fn add(&self, key: &[u8], value: &[u8], ttl: impl Into<Ttl>) -> Result<bool> {
        self.write_if("add", key, value, ttl.into(), Condition::Absent)
    }

    /// Writes only if `key` has a live entry, and says whether it did.
    pub fn replace(&self, key: &[u8], value: &[u8], ttl: impl Into<Ttl>) -> Result<bool> {
        self.write_if("replace", key, value, ttl.into(), Condition::Present)
    }

    /// Gives a live entry a new TTL, counted from now, and says whether there was one.
    pub fn touch(&self, key: &[u8], ttl: impl Into<Ttl>) -> Result<bool> {
        on_key("touch", key, || self.backend.touch(key, ttl.into().resolve(self.default_ttl_ms)?))
    }

    /// Reads and deletes. Of any number of callers, one gets the value.
    pub fn take(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        let taken = on_key("take", key, || {
            if self.codec != Codec::Identity {
                // A value that the codec refuses must stay where it is.
                let mut value = Vec::new();
                let found = self.backend.read(key, &mut Output::vector(&mut value));
                self.decode(found, &value)?;
            }
            let taken = self.backend.take(key)?;
            taken.iter().try_for_each(|value| self.codec.check(value))?;
            Ok(taken)
        })?;
        self.record_read(key, &Lookup::from(taken.as_ref()));
        self.emit_if(taken.is_some(), EventKind::Delete, key);
        Ok(taken)
    }

    /// Adds `delta` to a counter kept as decimal text, and gives the sum. An absent counter starts
    /// from 0 and gets `ttl`; a live one keeps its expiry.
    pub fn incr(&self, key: &[u8], delta: i64, ttl: impl Into<Ttl>) -> Result<i64> {
        let sum = on_key("increment", key, || {
            let ttl_ms = ttl.into().resolve(self.default_ttl_ms)?;
            self.backend.incr(key, delta, ttl_ms, self.codec.flags())
        })?;
        self.emit(EventKind::Set, key);
        Ok(sum)
    }

    fn write_if(
        &self,
        name: &str,
        key: &[u8],
        value: &[u8],
        ttl: Ttl,
        condition: Condition,
    ) -> Result<bool> {
        let written = on_key(name, key, || {
            self.backend.write_if(&self.new_entry(key, value, ttl)?, condition)
        })?;
        Ok(self.emit_if(written, EventKind::Set, key))
    }
}
