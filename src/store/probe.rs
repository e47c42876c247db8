//! Finding a key's record without the lock.

use super::DataStore;
use super::entry::Key;
use super::index::{Place, Probe, Shard, Slot, tag};
use super::layout::{Column, Segment, control};
use super::log::{Body, Form, Front, Record};
use crate::error::{Error, ErrorKind, Result};

/// What is fetched of a record before its length is known.
const FIRST_FETCH: usize = 256;
/// Shards that fit a second-level cache.
const SMALL_INDEX: usize = 48;

/// Always a constant, so that a quick lookup compiles to a short, straight run of code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Effort {
    /// Gives up unless the first record with the key's tag is the key's, and in one piece.
    Quick,
    Thorough,
}

pub(super) enum Attempt<T> {
    Found(T),
    Absent,
    /// A record that may be the key's fails its checks.
    Damaged,
    /// A writer got in the way, or a quick lookup gave up.
    Stale,
}

impl DataStore {
    /// `Some(None)` for another key's record, and `None` for one that fails its checks.
    #[inline(always)]
    pub(super) fn match_key(
        &self,
        record: &Record,
        key: &Key<'_>,
        scope: u64,
        effort: Effort,
    ) -> Option<Option<(Front, Body<'_>)>> {
        let form = Form::new(key.space, scope != 0, key.bytes.len(), record.form().value_len());
        if record.form() == form && self.scope_of(record) == scope {
            let mut body = match effort {
                Effort::Quick => self.plain_body(record.at, form)?,
                Effort::Thorough => self.body(record),
            };
            if body.equals(key.bytes)? {
                let front = body.front(record, form, key.space.hash(scope, key.digest))?;
                return Some(Some((front, body)));
            }
        }
        (effort == Effort::Thorough && self.is_intact(record.at, record.first, record.second))
            .then_some(None)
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
        effort: Effort,
        examine: impl FnMut(&Record, Place) -> Option<Option<T>>,
    ) -> Result<Attempt<T>> {
        let shape = self.shape();
        let is_current = || self.map.reload(control::SHAPE) == shape.0;
        match self.shard(shape, placement).filter(|_| !shape.is_closed()) {
            Some(shard) => Ok(self.probe_shard(shard, tag(placement), effort, is_current, examine)),
            None if effort == Effort::Thorough && is_current() => Err(self.no_index()),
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
        effort: Effort,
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
            let verdict = match record {
                Some(record) => match examine(&record, Place { at, slot }) {
                    _ if !self.is_unchanged(&record) => return Attempt::Stale,
                    verdict => verdict,
                },
                None => None,
            };
            match verdict {
                Some(Some(found)) => return Attempt::Found(found),
                _ if effort == Effort::Quick => return Attempt::Stale,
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
        if let Some((_, slot)) = shard.and_then(
            #[inline(always)]
            |shard| Probe::new(&self.map, shard, tag(placement)).next(),
        ) {
            let (at, segment) = (slot.record_at(), Segment::containing(slot.record_at()));
            self.map.prefetch_range(at, if with_value { FIRST_FETCH } else { FIRST_FETCH / 2 });
            if !with_value {
                self.map.prefetch(segment.field(Column::Label));
                self.map.prefetch(segment.field(Column::Live));
            }
        }
    }

    #[inline(always)]
    fn guess_placement(&self, key: &Key<'_>) -> u64 {
        let scope = key.namespace.map_or(key.space.default_scope(), super::Namespace::last_id);
        self.hasher.placement(key.space.hash(scope, key.digest))
    }
}
