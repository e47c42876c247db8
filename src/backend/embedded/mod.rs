//! The cache on the embedded store.

mod lease;

use super::{Backend, Condition, KeyVisitor, Lease, NewEntry, append_to};
use crate::error::Result;
use crate::format::counter;
use crate::format::header::EntryHeader;
use crate::outcome::{EntryInfo, Lookup, Progress, Usage, VerifyReport};
use crate::store::{DataStore, Found, Key, Located, Namespace, Payload, Reading, Space, Writer};
use crate::sys::output::Output;
use std::ops::Range;
use std::sync::Arc;

/// Keys whose memory fetches overlap.
const BATCH: usize = 64;
const LIKELY_VALUE_LEN: usize = 128;

pub struct EmbeddedBackend {
    store: Arc<DataStore>,
    namespace: Option<Namespace>,
}

impl EmbeddedBackend {
    pub fn new(store: Arc<DataStore>, namespace: &[u8]) -> Self {
        Self { namespace: (!namespace.is_empty()).then(|| store.namespace(namespace)), store }
    }

    #[inline(always)]
    fn key<'a>(&'a self, key: &'a [u8]) -> Key<'a> {
        self.store.key(Space::Cache, self.namespace.as_ref(), key)
    }

    /// Does all the work of a write that needs no lock, while the key's slot is being fetched.
    #[inline(always)]
    fn payload<'a>(&self, entry: &NewEntry<'a>) -> Result<Payload<'a>> {
        let mut payload = self.store.payload(entry.value)?;
        payload.header = EntryHeader::new(self.store.clock().now_ms(), entry.ttl_ms, entry.flags);
        Ok(payload)
    }

    #[inline(always)]
    fn write_key(&self, key: &Key<'_>, entry: &NewEntry<'_>) -> Result<()> {
        let payload = self.payload(entry)?;
        self.store.change(
            #[inline(always)]
            |writer| {
                lease::revoke(writer, key)?;
                writer.put(key, &payload, payload.header.created_at_ms)
            },
        )
    }

    #[inline(never)]
    fn delete_key(&self, key: &Key<'_>) -> Result<bool> {
        let deleted = self.store.change(|writer| {
            lease::revoke(writer, key)?;
            writer.delete(key)
        })?;
        Ok(deleted.is_some_and(|header| !self.store.clock().has_expired(&header)))
    }

    /// A key that is about to be changed. Its slot and record are two fetches in a row, of which
    /// the work before the lookup can hide one: the slot's, unless that is likely to be quick.
    #[inline(always)]
    fn key_to_change<'a>(&'a self, key: &'a [u8]) -> Key<'a> {
        let key = self.key(key);
        if self.store.has_small_index() {
            self.store.prefetch_record(&key, false);
        } else {
            self.store.prefetch_slot(&key);
        }
        key
    }

    fn describe(&self, found: Lookup<Found>) -> Lookup<EntryInfo> {
        match found {
            Lookup::Hit(found) => {
                EntryInfo::of(&found.header, found.len, self.store.clock().now_ms())
            }
            miss => miss.map(|_| EntryInfo::default()),
        }
    }

    /// Runs `change` under the lock, on the key's live entry if it has one.
    fn with_live<T>(
        &self,
        key: &[u8],
        mut change: impl FnMut(Writer<'_>, &Key<'_>, Option<Located>, u64) -> Result<T>,
    ) -> Result<T> {
        let key = self.key_to_change(key);
        let now_ms = self.store.clock().now_ms();
        self.store.change(|writer| change(writer, &key, live(writer, &key, now_ms)?, now_ms))
    }

    /// Runs `each` on the items in order, with their slots and records fetched ahead.
    #[inline(always)]
    fn batch<'a, I, T>(
        &'a self,
        items: &'a [I],
        key_of: impl Fn(&'a I) -> &'a [u8],
        mut each: impl FnMut(&Key<'_>, &I) -> T,
    ) -> Vec<T> {
        let (mut outcomes, mut keys) = (Vec::with_capacity(items.len()), Vec::with_capacity(BATCH));
        for items in items.chunks(BATCH) {
            keys.clear();
            keys.extend(
                items
                    .iter()
                    .map(|item| self.key(key_of(item)))
                    .inspect(|key| self.store.prefetch_slot(key)),
            );
            keys.iter().for_each(|key| self.store.prefetch_record(key, true));
            for (key, item) in keys.iter().zip(items) {
                outcomes.push(each(key, item));
            }
        }
        outcomes
    }
}

fn live(writer: Writer<'_>, key: &Key<'_>, now_ms: u64) -> Result<Option<Located>> {
    Ok(writer.locate(key)?.filter(|located| !located.header().is_expired(now_ms)))
}

fn value_of(writer: Writer<'_>, located: &Located) -> Result<Vec<u8>> {
    let mut value = Vec::new();
    writer.read_value(located, &mut Output::vector(&mut value))?;
    Ok(value)
}

/// A write in the middle of an atomic operation.
fn put(
    writer: Writer<'_>,
    key: &Key<'_>,
    value: &[u8],
    header: EntryHeader,
    now_ms: u64,
) -> Result<()> {
    let mut payload = writer.payload(value)?;
    payload.header = header;
    writer.put(key, &payload, now_ms)
}

impl Backend for EmbeddedBackend {
    fn in_namespace(&self, namespace: &[u8]) -> Box<dyn Backend> {
        Box::new(Self::new(self.store.clone(), namespace))
    }

    fn store(&self) -> Option<&DataStore> {
        Some(&self.store)
    }

    fn read(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<()>> {
        /// Given the store as an argument, the compiler knows that its fields cannot change.
        #[inline(never)]
        fn read_from(
            store: &DataStore,
            namespace: Option<&Namespace>,
            key: &[u8],
            out: &mut Output<'_>,
        ) -> Result<Lookup<()>> {
            store.get_value(&store.key(Space::Cache, namespace, key), out)
        }
        read_from(&self.store, self.namespace.as_ref(), key, out)
    }

    fn read_with_info(&self, key: &[u8], out: &mut Output<'_>) -> Result<Lookup<EntryInfo>> {
        Ok(self.describe(self.store.get(self.key(key), Reading::Value(out))?))
    }

    fn info(&self, key: &[u8]) -> Result<Option<EntryInfo>> {
        Ok(self.describe(self.store.get(self.key(key), Reading::Front)?).hit())
    }

    fn has(&self, key: &[u8]) -> Result<bool> {
        Ok(self.store.get(self.key(key), Reading::Front)?.hit().is_some())
    }

    fn write(&self, entry: &NewEntry<'_>) -> Result<()> {
        self.write_key(&self.key_to_change(entry.key), entry)
    }

    fn delete(&self, key: &[u8]) -> Result<bool> {
        self.delete_key(&self.key_to_change(key))
    }

    fn clear(&self) -> Result<()> {
        self.store.change(|writer| match &self.namespace {
            Some(namespace) => writer.clear_namespace(namespace),
            None => writer.clear_all(),
        })
    }

    fn keys(&self, prefix: &[u8], visit: KeyVisitor<'_>) -> Result<()> {
        self.store.keys(self.namespace.as_ref(), prefix, visit)
    }

    fn write_if(&self, entry: &NewEntry<'_>, condition: Condition) -> Result<bool> {
        let (key, payload) = (self.key(entry.key), self.payload(entry)?);
        let now_ms = payload.header.created_at_ms;
        self.store.change(|writer| {
            let holds = live(writer, &key, now_ms)?.is_some() == (condition == Condition::Present);
            if holds {
                lease::revoke(writer, &key)?;
                writer.put(&key, &payload, now_ms)?;
            }
            Ok(holds)
        })
    }

    fn touch(&self, key: &[u8], ttl_ms: u64) -> Result<bool> {
        self.with_live(key, |writer, key, located, now_ms| {
            let Some(located) = located else { return Ok(false) };
            let (mut header, fresh) = (*located.header(), EntryHeader::new(now_ms, ttl_ms, 0));
            header.expires_at_ms = fresh.expires_at_ms;
            if header.is_expired(now_ms) {
                // It came from a clock that ran far ahead, and only its lack of a TTL kept it alive.
                header.created_at_ms = now_ms;
            }
            put(writer, key, &value_of(writer, &located)?, header, now_ms).map(|()| true)
        })
    }

    fn take(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.with_live(key, |writer, key, located, _| {
            let value = located.map(|located| value_of(writer, &located)).transpose()?;
            lease::revoke(writer, key)?;
            writer.delete(key).map(|_| value)
        })
    }

    fn incr(&self, key: &[u8], delta: i64, ttl_ms: u64, flags: u32) -> Result<i64> {
        self.with_live(key, |writer, key, located, now_ms| {
            let (sum, header) = match located {
                Some(located) => {
                    (counter::add(&value_of(writer, &located)?, delta)?, *located.header())
                }
                None => (delta, EntryHeader::new(now_ms, ttl_ms, flags)),
            };
            lease::revoke(writer, key)?;
            put(writer, key, sum.to_string().as_bytes(), header, now_ms).map(|()| sum)
        })
    }

    fn lease<'a>(&'a self, key: &'a [u8], lease_ms: u64) -> Result<Option<Box<dyn Lease + 'a>>> {
        Ok(lease::acquire(self, self.key(key), lease_ms)?.map(|lease| Box::new(lease) as _))
    }

    fn read_many(&self, keys: &[&[u8]], values: &mut Vec<u8>) -> Vec<Result<Lookup<Range<usize>>>> {
        // Small values then need no growing. If this much is not to be had, each read reports that.
        let _ = values.try_reserve(keys.len().min(BATCH * 8) * LIKELY_VALUE_LEN);
        self.batch(
            keys,
            |key| key,
            #[inline(always)]
            |key, _| {
                append_to(
                    values,
                    #[inline(always)]
                    |out| self.store.get_value(key, out),
                )
            },
        )
    }

    fn write_many(&self, entries: &[NewEntry<'_>]) -> Vec<Result<()>> {
        self.batch(entries, |entry| entry.key, |key, entry| self.write_key(key, entry))
    }

    fn delete_many(&self, keys: &[&[u8]]) -> Vec<Result<bool>> {
        self.batch(keys, |key| key, |key, _| self.delete_key(key))
    }

    fn usage(&self) -> Result<Usage> {
        Ok(self.store.usage())
    }

    fn sync(&self) -> Result<()> {
        self.store.sync()
    }

    fn compact(&self, progress: Progress<'_>) -> Result<()> {
        self.store.compact(progress)
    }

    fn verify(&self, progress: Progress<'_>) -> Result<VerifyReport> {
        self.store.verify(progress)
    }
}
