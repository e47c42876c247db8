//! Giving records space in the log, and taking it back.

use super::body::Body;
use super::label::{Label, Lead, Role, Stream};
use super::record::{MIN_ROOM, Record};
use crate::error::Result;
use crate::format::header::EntryHeader;
use crate::store::layout::control::LOOSE_CHAIN;
use crate::store::layout::{Column, SEGMENT, Segment};
use crate::store::lock::Writer;

impl Writer<'_> {
    /// What is left of a stream's open segment: nothing, or at least `MIN_ROOM`.
    #[inline(always)]
    pub(in crate::store) fn room(self, stream: Stream) -> usize {
        (self.map.load(stream.head()) as usize).wrapping_neg() % SEGMENT
    }

    /// Begins a step by writing and sealing a record that the index does not know yet.
    ///
    /// A large record takes over `chain` if given, and gets a new one if not.
    #[inline(always)]
    pub(in crate::store) fn append(
        self,
        stream: Stream,
        record: &mut Record,
        scope: u64,
        chain: Option<u64>,
        fill: impl FnOnce(&mut Body<'_>) -> Option<()>,
    ) -> Result<()> {
        let form = record.form();
        let chain = match chain {
            None if form.has_chain() => Some(self.build_chain(form.chain_len())?),
            chain => chain,
        };
        record.at = self.claim(stream, form.log_len())?;
        self.map.store(record.at, record.first);
        if form.is_scoped() {
            self.map.store(record.at + 16, scope);
        }
        if let Some(chain) = chain {
            self.map.store(record.chain_word(), chain);
            self.set(LOOSE_CHAIN, 0);
        }
        fill(&mut self.body(record)).ok_or_else(|| self.damage("a link"))?;
        record.second = record.sealed(self.label(record.segment()).generation());
        self.set(record.at + 8, record.second);
        Ok(())
    }

    #[inline(always)]
    fn claim(self, stream: Stream, len: usize) -> Result<usize> {
        let head = self.map.load(stream.head()) as usize;
        let open = self.data_segment((head / SEGMENT) as u64);
        if head != 0 && open.is_none_or(|open| self.label(open).role() != Role::Log(stream)) {
            return Err(self.damage("a stream"));
        }
        if len + MIN_ROOM <= head.wrapping_neg() % SEGMENT {
            self.set(stream.head(), (head + len) as u64);
            self.map.prefetch_range(head + 512, 192);
            return Ok(head);
        }
        self.claim_to_the_end(stream, head, len)
    }

    #[cold]
    fn claim_to_the_end(self, stream: Stream, head: usize, len: usize) -> Result<usize> {
        let room = self.room(stream);
        let (mut at, mut left) = (head, room.saturating_sub(len));
        let mut next = Segment::containing(head);
        if len > room {
            next = self.open_segment(stream)?;
            left = SEGMENT + room - len;
            if room == 0 {
                at = next.start();
            } else {
                let open = Segment::containing(head);
                self.set(open.field(Column::Label), self.label(open).with_successor(next.0).0);
            }
        }
        self.set(stream.head(), if left < MIN_ROOM { 0 } else { (next.end() - left) as u64 });
        Ok(at)
    }

    fn open_segment(self, stream: Stream) -> Result<Segment> {
        let segment = self.take_free(Label::new(Role::Log(stream), self.new_generation()))?;
        self.reset_log_segment(segment);
        self.enqueue(Role::Log(stream), segment)?;
        Ok(segment)
    }

    /// The columns of a free segment mean nothing, so these stores need no undoing.
    pub(in crate::store) fn reset_log_segment(self, segment: Segment) {
        for column in [Column::Live, Column::Lead, Column::Newest] {
            self.map.store(segment.field(column), 0);
        }
        self.map.store(segment.field(Column::RipeAt), u64::MAX);
    }

    /// Stops appending to a stream's open segment.
    pub(in crate::store) fn close_head(self, stream: Stream) -> Result<()> {
        let open = self.data_segment(self.map.load(stream.head()) / SEGMENT as u64);
        self.set(stream.head(), 0);
        open.map_or(Ok(()), |open| self.give_back(open, stream, 0))
    }

    /// Counts a record's bytes as live, and notes when it expires.
    #[inline(always)]
    pub(in crate::store) fn occupy(
        self,
        stream: Stream,
        record: &Record,
        header: &EntryHeader,
    ) -> Result<()> {
        let overhang = record.overhang();
        self.increase(stream.bytes(), record.form().size());
        self.increase(record.segment().field(Column::Live), record.form().log_len() - overhang);
        self.note_expiry(record.segment(), header);
        if overhang != 0 {
            let next = self.successor(record.segment()).ok_or_else(|| self.damage("a link"))?;
            self.increase(next.field(Column::Live), overhang);
            self.set(next.field(Column::Lead), Lead { record: record.at, skip: overhang }.word());
            self.note_expiry(next, header);
        }
        if record.form().has_chain() {
            let first = self.chain_of(record).next().ok_or_else(|| self.damage("a chain"))?;
            self.set(first.field(Column::Lead), Lead { record: record.at, skip: 0 }.word());
        }
        Ok(())
    }

    /// Hints that can only bring a sweep forward, and so need no undoing.
    #[inline(always)]
    fn note_expiry(self, segment: Segment, header: &EntryHeader) {
        if header.expires_at_ms != 0 {
            let (ripe_at, newest) = (segment.field(Column::RipeAt), segment.field(Column::Newest));
            self.map.store(ripe_at, self.map.load(ripe_at).min(header.expires_at_ms));
            self.map.store(newest, self.map.load(newest).max(header.created_at_ms));
        }
    }

    /// The reverse of `occupy`. Frees the log segments that this empties, but not the chain.
    #[inline(always)]
    pub(in crate::store) fn vacate(self, record: &Record) -> Result<()> {
        let (segment, overhang) = (record.segment(), record.overhang());
        let Role::Log(stream) = self.label(segment).role() else {
            return Err(self.damage("a label"));
        };
        self.decrease(stream.bytes(), record.form().size())?;
        if overhang != 0 {
            let next = self.successor(segment).filter(|&next| self.lead(next).record == record.at);
            let next = next.ok_or_else(|| self.damage("a link"))?;
            self.set(next.field(Column::Lead), Lead { record: 0, ..self.lead(next) }.word());
            self.give_back(next, stream, overhang)?;
        }
        self.give_back(segment, stream, record.form().log_len() - overhang)
    }

    #[inline(always)]
    fn give_back(self, segment: Segment, stream: Stream, len: usize) -> Result<()> {
        if self.decrease(segment.field(Column::Live), len)? == 0 && !self.is_head(segment, stream) {
            self.free(segment)?;
        }
        Ok(())
    }

    /// Has a record's chain freed once this step has ended.
    #[inline(always)]
    pub(in crate::store) fn loosen_chain(self, record: &Record) {
        if record.form().has_chain() {
            self.set(LOOSE_CHAIN, self.map.load(record.chain_word()));
        }
    }
}
