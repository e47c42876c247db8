//! Reads. A reader holds nothing: it copies, checks the copy, confirms that its source is still
//! alive, and starts again if not.

use super::DataStore;
use super::entry::Key;
use super::index::{Place, Probe, Shard, Slot, tag};
use super::layout::control;
use super::log::{Body, Front, Record};
use crate::error::{Error, ErrorKind, Result, fail};
use crate::format::header::EntryHeader;
use crate::outcome::Lookup;
use crate::sys::output::Output;

/// Once in this many lost races, a reader takes the lock if it is free.
const PATIENCE: u32 = 8;
/// What is fetched of a record before its length is known.
const FIRST_FETCH: usize = 256;

/// Shards that fit a second-level cache.
const SMALL_INDEX: usize = 48;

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

pub(super) enum Attempt<T> {
    Found(T),
    Absent,
    /// A record that may be the key's fails its checks.
    Damaged,
    /// A writer got in the way.
    Stale,
}

/// What stands under a key.
enum Seen {
    Live(Found, Place),
    Expired(Record),
    /// Intact so far, but the output cannot take it.
    Refused(Error),
}

impl DataStore {
    /// Reads a value, by the store's clock. Only the first attempt is inlined.
    #[inline(always)]
    pub(crate) fn get_value(&self, key: &Key<'_>, out: &mut Output<'_>) -> Result<Lookup<()>> {
        match self.attempt(key, &mut Reading::Value(out), true) {
            Ok(Attempt::Found(Seen::Live(_, place))) => {
                self.note_use(place);
                Ok(Lookup::Hit(()))
            }
            Ok(Attempt::Absent) => Ok(Lookup::Missing),
            _ => Ok(self.get(*key, Reading::Value(out))?.map(drop)),
        }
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
            let attempt = self.attempt(&key, &mut reading, expiry_checked);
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
    ) -> Result<Attempt<Seen>> {
        let Some(scope) = self.scope(key)? else { return Ok(Attempt::Absent) };
        let placement = self.hasher.placement(key.space.hash(scope, key.digest));
        self.probe(
            placement,
            #[inline(always)]
            |record, place| {
                let Some((front, mut body)) = self.match_key(record, key, scope)? else {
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

    /// `Some(None)` for another key's record, and `None` for one that fails its checks.
    #[inline(always)]
    pub(super) fn match_key(
        &self,
        record: &Record,
        key: &Key<'_>,
        scope: u64,
    ) -> Option<Option<(Front, Body<'_>)>> {
        let mut body = self.body(record);
        let form = record.form();
        if form.is_in(key.space)
            && form.key_len() == key.bytes.len()
            && self.scope_of(record) == scope
            && body.equals(key.bytes)?
        {
            let front = body.front(record, key.space, key.space.hash(scope, key.digest))?;
            return Some(Some((front, body)));
        }
        self.is_intact(record.at, record.first, record.second).then_some(None)
    }

    #[cold]
    #[inline(never)]
    fn is_intact(&self, at: usize, first: u64, second: u64) -> bool {
        self.open_record(&Record { at, first, second }, &mut Vec::new()).is_some()
    }

    /// Offers `examine` each record that may have this hash, until it finds something in one. It
    /// answers like `match_key`, and is believed only if the record outlives it.
    #[inline(always)]
    pub(super) fn probe<T>(
        &self,
        placement: u64,
        examine: impl FnMut(&Record, Place) -> Option<Option<T>>,
    ) -> Result<Attempt<T>> {
        let shape = self.shape();
        let is_current = || self.map.reload(control::SHAPE) == shape.0;
        match self.shard(shape, placement).filter(|_| !shape.is_closed()) {
            Some(shard) => Ok(self.probe_shard(shard, tag(placement), is_current, examine)),
            None if is_current() => Err(self.no_index()),
            None => Ok(Attempt::Stale),
        }
    }

    #[cold]
    pub(super) fn no_index(&self) -> Error {
        if self.shape().is_closed() {
            return Error::new(ErrorKind::Busy, "the index is being rebuilt");
        }
        self.damage("the directory")
    }

    #[inline(always)]
    pub(super) fn probe_shard<T>(
        &self,
        shard: Shard,
        tag: u64,
        is_current: impl Fn() -> bool,
        mut examine: impl FnMut(&Record, Place) -> Option<Option<T>>,
    ) -> Attempt<T> {
        self.map.prefetch(shard.home(tag) + 40);
        let (mut probe, mut damaged) = (Probe::new(&self.map, shard, tag), false);
        for (at, slot) in probe.by_ref() {
            self.map.prefetch_range(slot.record_at() + 64, FIRST_FETCH - 64);
            let record = self.record_at(slot.record_at());
            // Only now is it certain that those words were a published record's.
            if Slot(self.map.load(at)).with_use(false) != slot.with_use(false) || !is_current() {
                return Attempt::Stale;
            }
            let Some(record) = record else {
                damaged = true;
                continue;
            };
            let verdict = examine(&record, Place { at, slot });
            match verdict {
                _ if !self.is_unchanged(&record) => return Attempt::Stale,
                Some(Some(found)) => return Attempt::Found(found),
                Some(None) => {}
                None => damaged = true,
            }
        }
        match (probe.was_complete() && is_current(), damaged) {
            (false, _) => Attempt::Stale,
            (true, true) => Attempt::Damaged,
            (true, false) => Attempt::Absent,
        }
    }

    /// Starts fetching the part of the index where a key belongs.
    #[inline(always)]
    pub(crate) fn prefetch_slot(&self, key: &Key<'_>) {
        self.prefetch_place(self.guess_placement(key));
    }

    /// Whether slots are likely to be in the processor's cache, though records may not be.
    #[inline(always)]
    pub(crate) fn has_small_index(&self) -> bool {
        self.shape().count() <= SMALL_INDEX
    }

    /// Starts fetching a key's record. It pays once the slot has arrived.
    #[inline(always)]
    pub(crate) fn prefetch_record(&self, key: &Key<'_>, with_value: bool) {
        let placement = self.guess_placement(key);
        let shard = self.shard(self.shape(), placement);
        if let Some((_, slot)) =
            shard.and_then(|shard| Probe::new(&self.map, shard, tag(placement)).next())
        {
            self.map.prefetch_range(
                slot.record_at(),
                if with_value { FIRST_FETCH } else { FIRST_FETCH / 2 },
            );
        }
    }

    #[inline(always)]
    fn guess_placement(&self, key: &Key<'_>) -> u64 {
        let scope = key.namespace.map_or(key.space.default_scope(), super::Namespace::last_id);
        self.hasher.placement(key.space.hash(scope, key.digest))
    }
}
