//! The cache over a blob store that the host supplies.

use super::flat_key::namespace_prefix;
use super::{Backend, KeyVisitor, NewEntry};
use crate::clock::Clock;
use crate::error::{ErrorKind, Result, fail};
use crate::format::header::EntryHeader;
use crate::outcome::{EntryInfo, Lookup, Usage};
use crate::sys::fork::ForkSafeMutex;
use crate::sys::output::Output;
use std::ops::ControlFlow;
use std::sync::Arc;

/// A blob store to run the cache on. Threads may call it at once.
pub trait HostStorage: Send + Sync {
    /// The blob under `key`, if any.
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>>;
    /// Stores `blob` under `key` in one step.
    fn set(&self, key: &[u8], blob: &[u8]) -> Result<()>;
    /// Removes `key`, if it is there.
    fn delete(&self, key: &[u8]) -> Result<()>;
    /// Every key that starts with `prefix`.
    fn list(&self, prefix: &[u8]) -> Result<Vec<Vec<u8>>>;
}

struct Shared {
    storage: Box<dyn HostStorage>,
    clock: Clock,
    /// The best-effort entry count. Its lock orders this handle's changes, so that evicting an
    /// expired entry cannot undo another thread's write.
    entries: ForkSafeMutex<u64>,
}

pub struct HostBackend {
    shared: Arc<Shared>,
    prefix: Vec<u8>,
}

impl HostBackend {
    pub fn new(storage: Box<dyn HostStorage>, clock: Clock, namespace: &[u8]) -> Self {
        let shared = Arc::new(Shared { storage, clock, entries: ForkSafeMutex::default() });
        Self { shared, prefix: namespace_prefix(namespace) }
    }

    fn full_key(&self, key: &[u8]) -> Vec<u8> {
        [&self.prefix, key].concat()
    }

    fn list(&self, prefix: &[u8]) -> Result<Vec<Vec<u8>>> {
        let prefix = self.full_key(prefix);
        let mut keys = self.shared.storage.list(&prefix)?;
        // A host that matches loosely must not cost a neighbour its entries.
        keys.retain(|key| key.starts_with(&prefix));
        Ok(keys)
    }

    fn fetch(&self, full_key: &[u8], out: Option<&mut Output<'_>>) -> Result<Lookup<EntryInfo>> {
        let Some(blob) = self.shared.storage.get(full_key)? else {
            return Ok(Lookup::Missing);
        };
        let (header, value) = EntryHeader::decode(&blob)?;
        let found = EntryInfo::of(&header, value.len(), self.shared.clock.now_ms());
        match (found, out) {
            (Lookup::Hit(_), Some(out)) => out.set(value)?,
            (Lookup::Expired, Some(_)) => self.evict(full_key, &blob)?,
            _ => {}
        }
        Ok(found)
    }

    fn evict(&self, full_key: &[u8], expired_blob: &[u8]) -> Result<()> {
        if let Some(mut entries) = self.shared.entries.try_lock()
            && self.shared.storage.get(full_key)?.is_some_and(|blob| blob == expired_blob)
        {
            self.remove(full_key, &mut entries)?;
        }
        Ok(())
    }

    fn remove(&self, full_key: &[u8], entries: &mut u64) -> Result<()> {
        self.shared.storage.delete(full_key)?;
        *entries = entries.saturating_sub(1);
        Ok(())
    }
}

impl Backend for HostBackend {
    fn in_namespace(&self, namespace: &[u8]) -> Box<dyn Backend> {
        Box::new(Self { shared: self.shared.clone(), prefix: namespace_prefix(namespace) })
    }

    fn read(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<()>> {
        Ok(self.read_with_info(key, out)?.map(drop))
    }

    fn read_with_info(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<EntryInfo>> {
        self.fetch(&self.full_key(key), Some(out))
    }

    fn info(&self, key: &[u8]) -> Result<Option<EntryInfo>> {
        Ok(self.fetch(&self.full_key(key), None)?.hit())
    }

    fn write(&self, entry: &NewEntry<'_>) -> Result<()> {
        let header = EntryHeader::new(self.shared.clock.now_ms(), entry.ttl_ms, entry.flags);
        let mut blob = Vec::new();
        blob.try_reserve_exact(EntryHeader::LEN + entry.value.len())?;
        blob.extend_from_slice(&header.encode());
        blob.extend_from_slice(entry.value);
        let mut entries = self.shared.entries.lock();
        self.shared.storage.set(&self.full_key(entry.key), &blob)?;
        *entries += 1;
        Ok(())
    }

    fn delete(&self, key: &[u8]) -> Result<bool> {
        let (full_key, now_ms) = (self.full_key(key), self.shared.clock.now_ms());
        let mut entries = self.shared.entries.lock();
        let Some(blob) = self.shared.storage.get(&full_key)? else {
            return Ok(false);
        };
        self.remove(&full_key, &mut entries)?;
        Ok(!EntryHeader::decode(&blob).is_ok_and(|(header, _)| header.is_expired(now_ms)))
    }

    fn clear(&self) -> Result<()> {
        if self.prefix.is_empty() {
            return fail!(CommandFailed, "host storage may hold other data; name a namespace");
        }
        let mut entries = self.shared.entries.lock();
        self.list(b"")?.iter().try_for_each(|key| self.remove(key, &mut entries))
    }

    fn keys(&self, prefix: &[u8], visit: KeyVisitor<'_>) -> Result<()> {
        for full_key in self.list(prefix)? {
            let live = match self.fetch(&full_key, None) {
                Err(error) if error.kind() == ErrorKind::EntryCorrupt => false,
                found => found?.hit().is_some(),
            };
            if live && visit(&full_key[self.prefix.len()..]) == ControlFlow::Break(()) {
                break;
            }
        }
        Ok(())
    }

    fn usage(&self) -> Result<Usage> {
        Ok(Usage { entries: *self.shared.entries.lock(), ..Usage::default() })
    }
}
