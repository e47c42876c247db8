//! Raw entries: opaque bytes that never expire, and that neither eviction nor a clear removes.

use super::DataStore;
use super::entry::Space;
use super::read::Reading;
use crate::error::Result;
use crate::format::header::EntryHeader;
use crate::limits::check_key;
use crate::outcome::Lookup;
use crate::sys::output::Output;

impl DataStore {
    /// Stores a raw entry, replacing what was there.
    pub fn write(&self, key: &[u8], value: &[u8]) -> Result<()> {
        self.write_in(Space::Raw, key, value, EntryHeader::default())
    }

    /// The raw entry under `key`.
    pub fn read(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.read_in(Space::Raw, key)?.hit())
    }

    /// Deletes a raw entry, and says whether there was one.
    pub fn delete(&self, key: &[u8]) -> Result<bool> {
        self.delete_in(Space::Raw, key)
    }

    /// Writes in a space that has no namespaces. `expiry` is not stored.
    pub(super) fn write_in(
        &self,
        space: Space,
        key: &[u8],
        value: &[u8],
        expiry: EntryHeader,
    ) -> Result<()> {
        let write = || {
            let key = self.key(space, None, key);
            self.prefetch_slot(&key);
            let (mut payload, now_ms) = (self.payload(value)?, self.clock.now_ms());
            payload.header = expiry;
            self.change(|writer| writer.put(&key, &payload, now_ms))
        };
        check_key(key).and_then(|()| write()).map_err(|error| error.on_key("write", key))
    }

    pub(super) fn read_in(&self, space: Space, key: &[u8]) -> Result<Lookup<Vec<u8>>> {
        let mut value = Vec::new();
        let found = check_key(key)
            .and_then(|()| {
                self.get(
                    self.key(space, None, key),
                    Reading::Value(&mut Output::vector(&mut value)),
                )
            })
            .map_err(|error| error.on_key("read", key))?;
        Ok(found.map(|_| value))
    }

    pub(super) fn delete_in(&self, space: Space, key: &[u8]) -> Result<bool> {
        let deleted = check_key(key).and_then(|()| {
            let key = self.key(space, None, key);
            self.change(|writer| writer.delete(&key))
        });
        Ok(deleted
            .map_err(|error| error.on_key("delete", key))?
            .is_some_and(|header| !self.clock.has_expired(&header)))
    }
}
