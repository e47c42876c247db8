//! Cache policy, written once for every back end.

mod atomic;
mod batch;
mod codec;
mod open;
mod stats;
mod wrap;

pub use batch::Batch;
pub use stats::Stats;
pub use wrap::WrapOptions;

use crate::backend::{Backend, NewEntry};
use crate::error::{Result, fail};
use crate::limits::{MAX_VALUE_LEN, check_key, check_len};
use crate::options::{Codec, Event, EventKind, Listener};
use crate::outcome::{EntryInfo, Lookup, VerifyReport};
use crate::store::DataStore;
use crate::sys::output::Output;
use crate::ttl::Ttl;
use stats::{Counter, Counters};
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

/// A handle on one namespace of a cache. Any number of threads may share it.
pub struct Cache {
    backend: Box<dyn Backend>,
    namespace: Vec<u8>,
    default_ttl_ms: u64,
    codec: Codec,
    listener: Option<Listener>,
    counters: Arc<Counters>,
}

impl Cache {
    /// Stores `value` under `key`, replacing what was there.
    #[inline]
    pub fn write(&self, key: &[u8], value: &[u8], ttl: impl Into<Ttl>) -> Result<()> {
        self.new_entry(key, value, ttl.into())
            .and_then(|entry| self.backend.write(&entry))
            .map_err(|error| error.on_key("write", key))?;
        self.emit(EventKind::Set, key);
        Ok(())
    }

    /// The value under `key`.
    #[inline]
    pub fn read(&self, key: &[u8]) -> Result<Lookup<Vec<u8>>> {
        let mut value = Vec::new();
        let found = self.read_to(key, &mut Output::vector(&mut value))?;
        Ok(found.map(|_| value))
    }

    /// Copies the value to the start of `buffer`, and gives its length.
    #[inline]
    pub fn read_into(&self, key: &[u8], buffer: &mut [u8]) -> Result<Lookup<usize>> {
        self.read_to(key, &mut Output::buffer(buffer))
    }

    #[inline(always)]
    fn read_to(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<usize>> {
        let found = check_key(key).and_then(|()| self.backend.read(key, out));
        let found = self.finish_read(key, found, out.bytes())?;
        Ok(found.map(|()| out.bytes().len()))
    }

    /// Deletes `key`, and says whether a live entry went.
    #[inline]
    pub fn delete(&self, key: &[u8]) -> Result<bool> {
        let deleted = on_key("delete", key, || self.backend.delete(key))?;
        Ok(self.emit_if(deleted, EventKind::Delete, key))
    }

    /// Whether `key` has a live entry.
    pub fn has(&self, key: &[u8]) -> Result<bool> {
        on_key("look for", key, || self.backend.has(key))
    }

    /// The times, size and flags of the live entry under `key`.
    pub fn info(&self, key: &[u8]) -> Result<Option<EntryInfo>> {
        on_key("describe", key, || self.backend.info(key))
    }

    /// Visits this namespace's live keys that start with `prefix`, in no particular order.
    /// `visit` may use the cache. A key that is live throughout is visited.
    pub fn keys(
        &self,
        prefix: &[u8],
        mut visit: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        on_key("list keys under", prefix, || self.backend.keys(prefix, &mut visit))
    }

    /// Clears this handle's namespace. Without one, it clears every entry but the raw ones; Redis
    /// and host storage, which may hold other people's data, refuse that.
    pub fn clear(&self) -> Result<()> {
        self.backend.clear().map_err(|error| error.on_key("clear namespace", &self.namespace))?;
        self.emit(EventKind::Clear, b"");
        Ok(())
    }

    /// Clears the namespace called `name`.
    pub fn clear_namespace(&self, name: impl AsRef<[u8]>) -> Result<()> {
        if name.as_ref().is_empty() {
            return fail!(InvalidArgument, "clear namespace: the name is empty");
        }
        self.namespace(name)?.clear()
    }

    /// Returns once every change made so far is on the disk.
    pub fn sync(&self) -> Result<()> {
        self.backend.sync().map_err(|error| error.during("sync"))
    }

    /// Drops what has expired and gives free space back to the file system, while others keep
    /// using the store. `progress` is told how much of how much is done.
    pub fn compact(&self, mut progress: impl FnMut(u64, u64)) -> Result<()> {
        self.backend.compact(&mut progress).map_err(|error| error.during("compact"))
    }

    /// Checks every entry and the index, drops damaged entries and repairs the index.
    /// `progress` is told how much of how much is done.
    pub fn verify(&self, mut progress: impl FnMut(u64, u64)) -> Result<VerifyReport> {
        self.backend.verify(&mut progress).map_err(|error| error.during("verify"))
    }

    /// The embedded store under this cache, for its raw and typed entries.
    pub fn store(&self) -> Result<&DataStore> {
        self.backend.store().map_or_else(
            || fail!(Unsupported, "only the embedded store has raw and typed entries"),
            Ok,
        )
    }

    /// This handle's counts, and the size of the whole store.
    pub fn stats(&self) -> Result<Stats> {
        Ok(self.counters.stats(self.backend.usage()?))
    }

    #[inline(always)]
    fn new_entry<'a>(&self, key: &'a [u8], value: &'a [u8], ttl: Ttl) -> Result<NewEntry<'a>> {
        check_key(key)?;
        check_len("value", value.len(), MAX_VALUE_LEN)?;
        let ttl_ms = ttl.resolve(self.default_ttl_ms)?;
        self.codec.check(value)?;
        Ok(NewEntry { key, value, ttl_ms, flags: self.codec.flags() })
    }

    /// Decodes, counts and announces the outcome of a read.
    #[inline(always)]
    fn finish_read<T>(
        &self,
        key: &[u8],
        found: Result<Lookup<T>>,
        value: &[u8],
    ) -> Result<Lookup<T>> {
        let found = self.decode(found, value).map_err(|error| error.on_key("read", key))?;
        self.record_read(key, &found);
        Ok(found)
    }

    #[inline(always)]
    fn decode<T>(&self, found: Result<Lookup<T>>, value: &[u8]) -> Result<Lookup<T>> {
        if let Ok(Lookup::Hit(_)) = found {
            self.codec.check(value)?;
        }
        found
    }

    #[inline(always)]
    fn record_read<T>(&self, key: &[u8], found: &Lookup<T>) {
        if let Lookup::Hit(_) = found {
            self.counters.add(Counter::Hits);
            return self.emit(EventKind::Hit, key);
        }
        if let Lookup::Expired = found {
            self.counters.add(Counter::Expirations);
            self.emit(EventKind::Expire, key);
        }
        self.counters.add(Counter::Misses);
        self.emit(EventKind::Miss, key);
    }

    #[inline(always)]
    fn emit(&self, kind: EventKind, key: &[u8]) {
        #[inline(never)]
        fn tell(listener: &Listener, event: &Event<'_>) {
            // The operation has happened, whatever its listener makes of it.
            let _ = catch_unwind(AssertUnwindSafe(|| listener(event)));
        }
        if let Some(listener) = &self.listener {
            tell(listener, &Event { kind, namespace: &self.namespace, key });
        }
    }

    #[inline(always)]
    fn emit_if(&self, happened: bool, kind: EventKind, key: &[u8]) -> bool {
        if happened {
            self.emit(kind, key);
        }
        happened
    }
}

/// Checks the key, runs the operation, and names both in its error.
#[inline(always)]
fn on_key<T>(operation: &str, key: &[u8], run: impl FnOnce() -> Result<T>) -> Result<T> {
    check_key(key).and_then(|()| run()).map_err(|error| error.on_key(operation, key))
}
