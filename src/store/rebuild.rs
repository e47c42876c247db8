//! Deriving everything again from the labels and the log.
//!
//! The index stays closed and the damage mark set until the end, so an interrupted rebuild starts
//! over. It kills every record that it does not index.

use super::entry::Space;
use super::hash::BLOCK;
use super::index::{SLOTS_PER_SHARD, Slot, tag};
use super::layout::control::{self, DAMAGED, EPOCHS, HEADS, INTERRUPTED, SEGMENTS, SERIAL};
use super::layout::{Column, GROUP, SEGMENT, Segment, segments_within};
use super::lock::Writer;
use super::log::{Front, Label, Record, Role, Stream};
use super::medium::Medium;
use super::space::RESERVE;
use super::write::Membership;
use crate::error::{Result, fail};
use crate::sys::{self, file};

/// Records whose slots are fetched together.
const BATCH: usize = 32;
/// Marks that the first pass leaves in the `Live` column of the segments that records need.
const NEEDED: u64 = 1;
const NEEDED_BY_RAW: u64 = 2;

#[derive(Default)]
struct Census {
    records: usize,
    namespaces: usize,
}

impl Writer<'_> {
    #[cold]
    pub(super) fn rebuild(self) -> Result<()> {
        self.map.store(DAMAGED, 1);
        self.announce_shape(self.shape().with_closed(true));
        self.reset_control()?;
        if self.segments() > 2 {
            // Of a raw entry that was being moved, the copy that stays must be on the disk.
            self.flush()?;
        }
        let census = self.check_records();
        let shards = census.records / SLOTS_PER_SHARD + 1;
        self.pool_unneeded(shards)?;
        for number in 0..shards {
            self.new_shard(number)?;
            self.end_step();
        }
        self.announce_shape(self.shape().with_count(shards));
        if census.namespaces != 0 {
            self.index_records(|space| space == Space::Namespace)?;
        }
        self.index_records(|space| space != Space::Namespace)?;
        self.free_unclaimed()?;
        self.release_tail()?;
        if census.records != 0 {
            // What was killed just now must not come back after a power loss.
            self.map.store(control::EVER_SYNCED, 1);
            self.flush()?;
        }
        self.settle_epochs();
        self.map.store(INTERRUPTED, 0);
        self.announce_shape(self.shape().with_closed(false));
        self.map.store(DAMAGED, 0);
        Ok(())
    }

    fn reset_control(self) -> Result<()> {
        self.settle_epochs();
        self.map.zero(HEADS, EPOCHS - HEADS);
        self.map.zero(control::COMMIT_AT, control::JOURNAL - control::COMMIT_AT);
        // A counter would issue again the numbers that a power loss rolled back.
        self.map.store(SERIAL, sys::random()?);
        let segments = self.last_labelled()?.map_or(2, |last| last.0 + 1);
        if let Medium::File(presence) = &self.medium {
            file::fill_holes(presence.file(), segments * SEGMENT)?;
        }
        self.map.store(SEGMENTS, segments as u64);
        Ok(())
    }

    fn last_labelled(self) -> Result<Option<Segment>> {
        let segments = match self.medium {
            Medium::File(_) => self.backed_len()? / SEGMENT,
            Medium::Memory => self.segments(),
        };
        for first in (0..segments).step_by(GROUP).rev() {
            let labels: [u64; GROUP] = self.peek(Segment(first).field(Column::Label))?;
            let last = (first..segments.min(first + GROUP)).map(Segment).rfind(|segment| {
                !segment.is_fixed() && Label(labels[segment.0 - first]).role() != Role::Free
            });
            if last.is_some() {
                return Ok(last);
            }
        }
        Ok(None)
    }

    fn data_segments(self) -> impl DoubleEndedIterator<Item = Segment> + use<> {
        (0..self.segments()).map(Segment).filter(|segment| !segment.is_fixed())
    }

    fn log_segments(&self) -> impl Iterator<Item = (Segment, Stream)> {
        self.data_segments().filter_map(|segment| match self.label(segment).role() {
            Role::Log(stream) => Some((segment, stream)),
            _ => None,
        })
    }

    /// The successor that a record runs into, if it does, and then its chain. `None` unless all
    /// their labels agree.
    fn further_segments(
        &self,
        record: &Record,
        stream: Stream,
    ) -> Option<impl Iterator<Item = Segment>> {
        let mut next = None;
        if record.overhang() != 0 {
            let same_stream = |&next: &Segment| {
                next != record.segment() && self.label(next).role() == Role::Log(stream)
            };
            next = Some(self.successor(record.segment()).filter(same_stream)?);
        }
        let well_formed = (record.form().is_in(Space::Raw)) == (stream == Stream::Raw)
            && (record.form().space() != Space::Namespace
                || (record.form().is_scoped() && !record.form().has_chain()))
            && self.chain_of(record).count() == record.form().chain_len();
        well_formed.then(|| next.into_iter().chain(self.chain_of(record)))
    }

    /// Kills the records that are torn or damaged, and marks the segments that the rest need.
    fn check_records(self) -> Census {
        self.data_segments().for_each(|segment| self.map.store(segment.field(Column::Live), 0));
        let (mut census, mut key, mut scratch) = (Census::default(), Vec::new(), [0; BLOCK]);
        for (segment, stream) in self.log_segments() {
            let mark = if stream == Stream::Raw { NEEDED_BY_RAW } else { NEEDED };
            for record in self.scan_all(segment) {
                let further = self.further_segments(&record, stream);
                let Some(further) = further
                    .filter(|_| self.check_record(&record, &mut key, &mut scratch).is_some())
                else {
                    self.kill(&record);
                    continue;
                };
                for needed in further.chain([segment]) {
                    self.map.store(needed.field(Column::Live), mark);
                }
                census.records += 1;
                census.namespaces += usize::from(record.form().is_in(Space::Namespace));
            }
            self.show_progress();
        }
        census
    }

    /// Queues every segment, with enough of them free for the shards and for reclamation.
    fn pool_unneeded(self, shards: usize) -> Result<()> {
        let mark = |segment: Segment| self.map.load(segment.field(Column::Live));
        let unneeded = self.data_segments().filter(|&segment| mark(segment) == 0).count();
        // A power loss can revive more records than the index had room for. Cache entries pay.
        let to_grow = segments_within(self.cap).saturating_sub(self.segments()) * 255 / 256;
        let mut shortfall = (shards + RESERVE / 2).saturating_sub(unneeded + to_grow);
        for segment in self.data_segments() {
            let sacrificed = shortfall != 0 && mark(segment) == NEEDED;
            shortfall -= usize::from(sacrificed);
            if sacrificed || mark(segment) == 0 {
                self.map.store(segment.field(Column::Label), Label::new(Role::Free, 0).0);
            }
            self.reset_log_segment(segment);
            self.map.store(segment.field(Column::Links), 0);
            if let role @ (Role::Free | Role::Log(_)) = self.label(segment).role() {
                self.enqueue(role, segment)?;
                self.end_step();
            }
        }
        while self.free_segments() < shards + RESERVE && self.can_grow() {
            match self.grow() {
                // On a full disk, an index is enough to read and to delete with.
                Err(_) if self.free_segments() >= shards => break,
                grown => grown?,
            }
        }
        if self.free_segments() < shards {
            return fail!(Full, "raw entries leave no room for the index; open with a larger cap");
        }
        Ok(())
    }

    fn index_records(self, wanted: impl Fn(Space) -> bool) -> Result<()> {
        let (mut batch, mut key) = (Vec::with_capacity(BATCH), Vec::new());
        for (segment, stream) in self.log_segments() {
            let mut records =
                self.scan_all(segment).filter(|record| wanted(record.form().space())).peekable();
            while records.peek().is_some() {
                for record in records.by_ref().take(BATCH) {
                    match self.open_record(&record, &mut key) {
                        Some((front, _)) => {
                            self.prefetch_place(self.placement_of(&record, front.hash));
                            batch.push((record, front));
                        }
                        None => self.kill(&record),
                    }
                }
                for (record, front) in batch.drain(..) {
                    if !self.index_record(&record, &front, stream)? {
                        self.kill(&record);
                    }
                }
            }
            self.show_progress();
        }
        Ok(())
    }

    /// False for an orphan, a second record of one key, or one whose space another has claimed.
    /// Two records of a key are both from since the last sync, so either may stay.
    fn index_record(self, record: &Record, front: &Front, stream: Stream) -> Result<bool> {
        let is_claimed = |segment: Segment| match self.label(segment).role() {
            Role::Chain => self.map.load(segment.field(Column::Links)) != 0,
            _ => self.lead(segment).record != 0,
        };
        if self.further_segments(record, stream).is_none_or(|mut further| further.any(is_claimed)) {
            return Ok(false);
        }
        let namespace_at = match self.membership(record)? {
            Membership::Orphan => return Ok(false),
            Membership::Member(namespace_at) => Some(namespace_at),
            Membership::None => None,
        };
        let placement = self.placement_of(record, front.hash);
        let place = self.find_slot(self.shard_for(placement)?, tag(placement), |slot| {
            Ok(self.have_same_key(record, &self.sealed_record_at(slot.record_at())?))
        })?;
        if place.slot != Slot::EMPTY {
            return Ok(false);
        }
        let mut first = None;
        for segment in self.chain_of(record) {
            self.map.store(segment.field(Column::Links), first.get_or_insert(segment).0 as u64);
        }
        if record.form().is_in(Space::Namespace) {
            self.reset_members(record);
        }
        self.occupy(stream, record, &front.header)?;
        self.count_in(record, namespace_at);
        self.map.store(place.at, Slot::new(tag(placement), record.at, false).0);
        self.end_step();
        Ok(true)
    }

    #[cold]
    fn have_same_key(self, one: &Record, other: &Record) -> bool {
        let identity = |record: &Record| {
            let mut key = Vec::new();
            self.open_record(record, &mut key)?;
            let scope =
                if record.form().is_in(Space::Namespace) { 0 } else { self.scope_of(record) };
            Some((record.form().space(), scope, key))
        };
        identity(one) == identity(other)
    }

    fn free_unclaimed(self) -> Result<()> {
        for segment in self.data_segments().rev() {
            let unclaimed = match self.label(segment).role() {
                Role::Log(_) => self.live_in(segment) == 0,
                Role::Chain => self.map.load(segment.field(Column::Links)) == 0,
                Role::Free | Role::Index => false,
            };
            if unclaimed {
                self.free(segment)?;
                self.end_step();
            }
        }
        Ok(())
    }
}
