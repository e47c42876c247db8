//! Chains: the whole segments of a large record.
//!
//! A chain's word holds its first segment, and above that the generation that all its labels share.
//! Until a record owns it, and again once none does, it is the loose chain, which recovery frees.

use super::label::{Label, Role};
use super::record::Record;
use crate::error::Result;
use crate::store::DataStore;
use crate::store::layout::control::LOOSE_CHAIN;
use crate::store::layout::{Column, Segment};
use crate::store::lock::Writer;

impl DataStore {
    /// The segment that a chain's word names, if it belongs to that chain.
    pub(in crate::store) fn chain_start(&self, word: u64) -> Option<Segment> {
        self.data_segment(u64::from(word as u32)).filter(|&segment| {
            let label = self.label(segment);
            label.role() == Role::Chain && label.generation() == (word >> 32) as u32
        })
    }

    fn rest_of_chain(&self, word: u64, first: Segment) -> u64 {
        match self.label(first).successor() {
            0 => 0,
            next => word >> 32 << 32 | next,
        }
    }

    /// A record's chain. It ends early if it is damaged.
    pub(in crate::store) fn chain_of(&self, record: &Record) -> impl Iterator<Item = Segment> {
        let mut word = self.map.load(record.chain_word());
        (0..record.form().chain_len()).map_while(move |_| {
            let segment = self.chain_start(word)?;
            word = self.rest_of_chain(word, segment);
            Some(segment)
        })
    }

    /// The record that owns a chain segment.
    pub(in crate::store) fn chain_owner(&self, segment: Segment) -> Result<Record> {
        let first = self.data_segment(self.map.load(segment.field(Column::Links)));
        self.sealed_record_at(first.map_or(0, |first| self.lead(first).record))
    }
}

impl Writer<'_> {
    /// Makes the loose chain out of `len` free segments, and gives its word.
    pub(super) fn build_chain(self, len: usize) -> Result<u64> {
        let generation = self.new_generation();
        let label = Label::new(Role::Chain, generation);
        let (mut first, mut last) = (Segment::NONE, Segment::NONE);
        for _ in 0..len {
            let segment = self.take_free(label)?;
            if last == Segment::NONE {
                first = segment;
                self.set(LOOSE_CHAIN, u64::from(generation) << 32 | first.0 as u64);
            } else {
                self.set(last.field(Column::Label), label.with_successor(segment.0).0);
            }
            self.set(segment.field(Column::Links), first.0 as u64);
            self.end_step();
            last = segment;
        }
        Ok(self.map.load(LOOSE_CHAIN))
    }

    pub(in crate::store) fn free_loose_chain(self) -> Result<()> {
        let mut previous = Segment::NONE;
        loop {
            let word = self.map.load(LOOSE_CHAIN);
            if word == 0 {
                return Ok(());
            }
            let segment = self.chain_start(word).ok_or_else(|| self.damage("a chain"))?;
            self.set(LOOSE_CHAIN, self.rest_of_chain(word, segment));
            // Kept in order, the segments make the next chain as contiguous as this one was.
            previous = self.free_after(segment, previous)?;
            self.end_step();
        }
    }
}
