//! Reads. A reader holds nothing: it copies, checks the copy, confirms that its source is still
//! alive, and starts again if not.

use super::DataStore;
use super::entry::{Key, Space};
use super::index::Place;
use super::log::Record;
use super::namespace::Namespace;
use super::probe::{Attempt, Effort};
use crate::error::{Error, Result, fail};
use crate::format::header::EntryHeader;
use crate::outcome::Lookup;
use crate::sys::output::Output;

/// Once in this many lost races, a reader takes the lock if it is free.
const PATIENCE: u32 = 8;

/// A live entry.
#[derive(Clone, Copy)]
pub struct Found {
    pub header: EntryHeader,
    pub len: usize,
}

/// What a read is for.
pub enum Reading<'a, 'out> {
    /// The value. It counts as a use, and evicts an expired entry.
    Value(&'a mut Output<'out>),
    /// Only the header and the length. It changes nothing.
    Front,
}

/// What stands under a key.
enum Seen {
    Live(Found, Place),
    Expired(Record),
    /// Intact so far, but the output cannot take it.
    Refused(Error),
}

impl DataStore {
    /// Reads a cache entry's value, by the store's clock.
    #[inline(always)]
    pub(crate) fn get_value(&self, key: &Key<'_>, out: &mut Output<'_>) -> Result<Lookup<()>> {
        // Restating the space has the attempt compiled for cache entries alone.
        match self.attempt(
            &key.in_space(Space::Cache),
            &mut Reading::Value(out),
            true,
            Effort::Quick,
        ) {
            Ok(Attempt::Found(Seen::Live(_, place))) => {
                self.note_use(place);
                Ok(Lookup::Hit(()))
            }
            Ok(Attempt::Absent) => Ok(Lookup::Missing),
            _ => self.get_value_thoroughly(key.namespace, key.bytes, out),
        }
    }

    #[cold]
    #[inline(never)]
    fn get_value_thoroughly(
        &self,
        namespace: Option<&Namespace>,
        key: &[u8],
        out: &mut Output<'_>,
    ) -> Result<Lookup<()>> {
        out.discard();
        Ok(self.get(self.key(Space::Cache, namespace, key), Reading::Value(out))?.map(drop))
    }

    #[inline(always)]
    pub(super) fn note_use(&self, place: Place) {
        if !place.slot.is_used() {
            // If the shard has moved, its old memory no longer holds this very word.
            self.map.swap_if(place.at, place.slot.0, place.slot.with_use(true).0);
        }
    }

    /// Reads an entry, by the store's clock.
    #[inline(never)]
    pub(crate) fn get(&self, key: Key<'_>, mut reading: Reading<'_, '_>) -> Result<Lookup<Found>> {
        let (mut lost_races, mut rebuilds) = (0u32, 0);
        loop {
            // The clock may call back in, so it is not asked under the lock.
            let lock = (lost_races % PATIENCE == PATIENCE - 1).then(|| self.try_lock()).flatten();
            let expiry_checked = lock.is_none();
            let attempt = self.attempt(&key, &mut reading, expiry_checked, Effort::Thorough);
            drop(lock);
            if let Ok(Attempt::Found(Seen::Live(found, place))) = attempt
                && (expiry_checked || !self.clock.has_expired(&found.header))
            {
                if let Reading::Value(_) = reading {
                    self.note_use(place);
                }
                return Ok(Lookup::Hit(found));
            }
            if let Reading::Value(out) = &mut reading {
                out.discard();
            }
            match attempt {
                Ok(Attempt::Found(Seen::Refused(error))) => return Err(error),
                Ok(Attempt::Found(Seen::Expired(record))) => {
                    if let Reading::Value(_) = reading {
                        self.evict_expired(&key, &record);
                    }
                    return Ok(Lookup::Expired);
                }
                Ok(Attempt::Absent) => return Ok(Lookup::Missing),
                Ok(Attempt::Damaged) => return fail!(EntryCorrupt, "the entry fails its checksum"),
                Ok(Attempt::Stale | Attempt::Found(Seen::Live(..))) => {
                    lost_races = lost_races.wrapping_add(1)
                }
                Err(error) => self.await_rebuild(error, &mut rebuilds)?,
            }
        }
    }

    /// The one case in which a reader waits: there is no index to read until it is rebuilt.
    pub(super) fn await_rebuild(&self, error: Error, rebuilds: &mut u32) -> Result<()> {
        *rebuilds += 1;
        if *rebuilds > 2 { Err(error) } else { self.with_writer(|_| Ok(())) }
    }

    fn evict_expired(&self, key: &Key<'_>, expired: &Record) {
        if let Some(writer) = self.try_lock() {
            writer.afterwards(writer.locate(key).and_then(|located| match located {
                Some(located)
                    if (located.record.at, located.record.second)
                        == (expired.at, expired.second) =>
                {
                    writer.remove(&located)
                }
                _ => Ok(()),
            }));
        }
    }

    #[inline(always)]
    fn attempt(
        &self,
        key: &Key<'_>,
        reading: &mut Reading<'_, '_>,
        check_expiry: bool,
        effort: Effort,
    ) -> Result<Attempt<Seen>> {
        let Some(scope) = self.scope(key)? else { return Ok(Attempt::Absent) };
        let placement = self.hasher.placement(key.space.hash(scope, key.digest));
        self.probe(
            placement,
            effort,
            #[inline(always)]
            |record, place| {
                let Some((front, mut body)) = self.match_key(record, key, scope, effort)? else {
                    return Some(None);
                };
                if check_expiry && self.clock.has_expired(&front.header) {
                    return Some(Some(Seen::Expired(*record)));
                }
                let len = record.form().value_len();
                if let Reading::Value(out) = reading {
                    if let Err(error) = out.begin(len) {
                        return Some(Some(Seen::Refused(error)));
                    }
                    record.checksum_matches(front.sum, body.read_value(len, out)?).then_some(())?;
                }
                Some(Some(Seen::Live(Found { header: front.header, len }, place)))
            },
        )
    }
}
