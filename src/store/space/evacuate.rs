//! Going through a log segment: dropping what is dead, and carrying over what deserves it.

use crate::error::Result;
use crate::store::entry::Space;
use crate::store::index::{Shard, Slot};
use crate::store::layout::control::{CLEARING, EVER_SYNCED, EVICTIONS, NEIGHBOURS, SETTLING};
use crate::store::layout::{Column, SEGMENT, Segment};
use crate::store::lock::Writer;
use crate::store::log::{Front, Lead, Record, Role, Scan, Stream};
use crate::store::write::{Located, Membership};
use std::ops::ControlFlow::{self, Break, Continue};

/// Records whose slots are fetched together, and the most that one eviction step takes.
const BATCH: usize = 32;
/// A segment is swept again once this many more of its bytes have expired.
pub const RIPE_BYTES: usize = SEGMENT / 16;

impl Writer<'_> {
    /// Removes a segment's expired and cleared records, and notes when to come back.
    pub(super) fn sweep(self, segment: Segment, now_ms: u64) -> Result<()> {
        let (mut expiries, mut newest) = (Vec::new(), 0);
        let may_be_dead = |record: &Record, front: &Front| {
            let header = &front.header;
            if header.expires_at_ms != 0 && !header.is_expired(now_ms) {
                expiries.push((header.expires_at_ms, record.form().size()));
                newest = newest.max(header.created_at_ms);
            }
            header.is_expired(now_ms)
                || (record.form().is_scoped() && self.is_unowned(record).unwrap_or(true))
        };
        self.for_each_record(&mut self.scan(segment), usize::MAX, may_be_dead, |located| {
            self.drop_if_dead(located, now_ms).map(|_| Continue(()))
        })?;
        expiries.sort_unstable();
        let mut expired = 0;
        let ripe = expiries.iter().find(|(_, size)| {
            expired += size;
            expired > RIPE_BYTES
        });
        self.map.store(segment.field(Column::RipeAt), ripe.map_or(u64::MAX, |ripe| ripe.0));
        self.map.store(segment.field(Column::Newest), newest);
        Ok(())
    }

    /// Frees a segment by moving everything live to the end of its stream.
    pub(super) fn evacuate(self, segment: Segment, stream: Stream, now_ms: u64) -> Result<()> {
        if self.is_head(segment, stream) {
            self.close_head(stream)?;
            self.end_step();
        }
        if self.label(segment).role() == Role::Free {
            return Ok(());
        }
        let generation = self.label(segment).generation();
        if stream == Stream::Raw && self.map.load(EVER_SYNCED) != 0 {
            self.map.store(SETTLING, segment.0 as u64);
        }
        self.for_each_record(
            &mut self.scan(segment),
            usize::MAX,
            |_, _| true,
            |located| {
                if !self.drop_if_dead(located, now_ms)? {
                    self.note_neighbour(segment, &located.record);
                    self.carry(located, stream, located.place.slot.is_used())?;
                }
                Ok(Continue(()))
            },
        )?;
        self.settle()?;
        self.expect_freed(segment, generation)
    }

    fn expect_freed(self, segment: Segment, generation: u32) -> Result<()> {
        let label = self.label(segment);
        if matches!(label.role(), Role::Log(_)) && label.generation() == generation {
            return Err(self.damage("a segment"));
        }
        Ok(())
    }

    /// Moving a record that hangs over an end leaves garbage in the segment on that side.
    fn note_neighbour(self, segment: Segment, record: &Record) {
        if record.segment() != segment {
            self.map.store(NEIGHBOURS, record.segment().0 as u64);
        } else if record.overhang() != 0 {
            self.map.store(NEIGHBOURS + 8, self.label(segment).successor());
        }
    }

    /// Evicts a few of the oldest records of a stream, and gives those that were read another turn
    /// in the main stream, unless `ruthless`.
    pub(super) fn evict_some(self, stream: Stream, now_ms: u64, ruthless: bool) -> Result<()> {
        let oldest = self.next_in_queue(Role::Log(stream), Segment::NONE)?;
        let segment = oldest.ok_or_else(|| self.damage("a count"))?;
        let (generation, mut scan) = (self.label(segment).generation(), self.scan(segment));
        let (mut taken, mut resume_at) = (0, None);
        self.for_each_record(
            &mut scan,
            BATCH,
            |_, _| true,
            |located| {
                let (record, used) = (&located.record, located.place.slot.is_used());
                let pinned = matches!(record.form().space(), Space::Namespace | Space::Lease);
                let spared = pinned || (used && !ruthless && self.free_segments() > 1);
                match self.drop_if_dead(located, now_ms)? {
                    true => {}
                    false if spared => self.carry(located, Stream::Main, false)?,
                    false => self.evict(located, stream)?,
                }
                taken += record.form().size();
                resume_at =
                    (record.segment() == segment).then_some(record.at + record.form().log_len());
                Ok(if taken >= SEGMENT { Break(()) } else { Continue(()) })
            },
        )?;
        if taken == 0 {
            return self.expect_freed(segment, generation);
        }
        if let Some(resume_at) =
            resume_at.filter(|_| self.label(segment).generation() == generation)
        {
            let skip = resume_at - segment.start();
            self.map.store(segment.field(Column::Lead), Lead { record: 0, skip }.word());
        }
        Ok(())
    }

    pub(super) fn evict(self, located: &Located, stream: Stream) -> Result<()> {
        let (shard, placement) =
            (Shard::containing(located.place.at), self.hasher.placement(located.front.hash));
        self.remember_eviction(shard, placement, stream, located.record.form().size());
        self.increase(EVICTIONS, 1);
        self.unlink(located)
    }

    /// Removes every record but the raw ones.
    pub fn clear_all(self) -> Result<()> {
        self.map.store(CLEARING, 1);
        for stream in [Stream::Probation, Stream::Main] {
            self.close_head(stream)?;
            self.end_step();
            while let Some(segment) = self.next_in_queue(Role::Log(stream), Segment::NONE)? {
                let generation = self.label(segment).generation();
                self.for_each_record(
                    &mut self.scan(segment),
                    usize::MAX,
                    |_, _| true,
                    |located| self.drop_record(located).map(Continue),
                )?;
                self.expect_freed(segment, generation)?;
            }
        }
        while self.index_is_sparse() {
            self.merge_shards()?;
        }
        self.map.store(CLEARING, 0);
        Ok(())
    }

    /// Offers `act` the wanted ones among the scan's next `limit` records.
    #[inline(always)]
    fn for_each_record(
        self,
        scan: &mut Scan<'_>,
        mut limit: usize,
        mut wanted: impl FnMut(&Record, &Front) -> bool,
        mut act: impl FnMut(&Located) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        let (mut batch, mut key) = (Vec::with_capacity(BATCH), Vec::new());
        loop {
            let mut scanned = 0;
            for record in scan.take(BATCH.min(limit)) {
                scanned += 1;
                let (front, _) =
                    self.open_record(&record, &mut key).ok_or_else(|| self.damage("a record"))?;
                if wanted(&record, &front) {
                    self.prefetch_place(self.placement_of(&record, front.hash));
                    batch.push((record, front));
                }
            }
            for (record, front) in batch.drain(..) {
                // A namespace's record may have gone with its last member.
                if self.is_unchanged(&record) && act(&self.located(record, front)?)?.is_break() {
                    return Ok(());
                }
            }
            limit -= scanned;
            if scanned < BATCH || limit == 0 {
                return Ok(());
            }
        }
    }

    pub(in crate::store) fn located(self, record: Record, front: Front) -> Result<Located> {
        let place = self.slot_of(&record, self.placement_of(&record, front.hash))?;
        let place = place.ok_or_else(|| self.damage("the index"))?;
        Ok(Located { record, place, front, membership: self.membership(&record)? })
    }

    /// Whether it is a cleared namespace's member, or a namespace without members.
    fn is_unowned(self, record: &Record) -> Result<bool> {
        match record.form().space() {
            Space::Namespace => Ok(!self.has_members(record.at)),
            _ => Ok(self.membership(record)? == Membership::Orphan),
        }
    }

    #[inline(always)]
    fn drop_if_dead(self, located: &Located, now_ms: u64) -> Result<bool> {
        let dead = located.front.header.is_expired(now_ms)
            || located.membership == Membership::Orphan
            || (located.record.form().is_in(Space::Namespace)
                && !self.has_members(located.record.at));
        if dead {
            self.drop_record(located)?;
        }
        Ok(dead)
    }

    fn drop_record(self, located: &Located) -> Result<()> {
        match located.record.form().space() {
            Space::Namespace => self.remove_namespace(located.record.at),
            _ => self.unlink(located),
        }
    }

    /// Moves what a record has in the log to the end of a stream. Its chain stays where it is.
    fn carry(self, located: &Located, stream: Stream, used: bool) -> Result<()> {
        let old = &located.record;
        let chain = (old.form().has_chain()).then(|| self.map.load(old.chain_word()));
        let in_log = old.form().body_len().min(old.form().log_len() - old.form().head_len());
        let new = self.append_copy(located, stream, chain, in_log)?;
        let slot = Slot::new(located.place.slot.tag(), new.at, used);
        if self.map.load(SETTLING) != 0 {
            self.commit(located.place.at, slot.0, None);
            return Ok(());
        }
        self.vacate(old)?;
        let commit = || self.commit(located.place.at, slot.0, Some(old));
        if old.form().is_in(Space::Namespace) {
            self.copy_members(old, &new);
            self.unsettling(old, commit);
        } else {
            commit();
        }
        Ok(())
    }

    /// Moves a large record, chain and all, to the first free segments.
    pub(super) fn carry_with_chain(self, located: &Located, stream: Stream) -> Result<()> {
        let (old, slot) = (&located.record, located.place.slot);
        let new = self.append_copy(located, stream, None, old.form().body_len())?;
        if stream == Stream::Raw && self.map.load(EVER_SYNCED) != 0 {
            self.flush()?;
        }
        self.vacate(old)?;
        self.loosen_chain(old);
        self.commit(located.place.at, Slot::new(slot.tag(), new.at, slot.is_used()).0, Some(old));
        self.free_loose_chain()
    }

    /// Begins a step by appending a record with the first `len` bytes of another's body.
    #[inline(always)]
    fn append_copy(
        self,
        located: &Located,
        stream: Stream,
        chain: Option<u64>,
        len: usize,
    ) -> Result<Record> {
        let (mut new, mut source) = (located.record, self.body(&located.record));
        self.append(stream, &mut new, self.scope_of(&located.record), chain, |target| {
            let mut left = len;
            while left != 0 {
                let (from, piece_len) = source.piece(left)?;
                target.pieces(piece_len, |to, part| {
                    self.map.copy(from + part.start, to, part.len())
                })?;
                left -= piece_len;
            }
            Some(())
        })?;
        self.occupy(stream, &new, &located.front.header)?;
        Ok(new)
    }

    /// Kills the originals of moved raw records, once their copies are on the disk.
    pub(in crate::store) fn settle(self) -> Result<()> {
        let segment = self.data_segment(self.map.load(SETTLING));
        if let Some(segment) =
            segment.filter(|&segment| self.label(segment).role() == Role::Log(Stream::Raw))
        {
            self.flush()?;
            let mut key = Vec::new();
            for record in self.scan(segment) {
                let placement = self
                    .placement_by_key(&record, &mut key)
                    .ok_or_else(|| self.damage("a record"))?;
                if self.slot_of(&record, placement)?.is_none() {
                    self.vacate(&record)?;
                    self.commit(record.at + 8, self.death_mark(&record), None);
                }
            }
        }
        self.map.store(SETTLING, 0);
        Ok(())
    }
}
