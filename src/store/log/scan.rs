//! Finding the live records of a log segment.

use super::record::Record;
use crate::store::DataStore;
use crate::store::layout::Segment;

/// Skips dead records whole, and anything else a word at a time, so damage hides only itself.
pub struct Scan<'a> {
    store: &'a DataStore,
    generation: u32,
    /// The record that runs in from another segment, if it is yet to be given.
    lead_in: usize,
    at: usize,
    end: usize,
}

impl Iterator for Scan<'_> {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        if self.lead_in != 0
            && let Ok(record) = self.store.sealed_record_at(std::mem::take(&mut self.lead_in))
        {
            return Some(record);
        }
        while self.at < self.end {
            self.store.map.prefetch_range(self.at + 1024, 256);
            match self.store.record_at(self.at) {
                Some(record) if record.is_dead(self.generation) => {
                    self.at += record.form().log_len()
                }
                Some(record) if record.second == record.sealed(self.generation) => {
                    self.at += record.form().log_len();
                    return Some(record);
                }
                _ => self.at += 8,
            }
        }
        None
    }
}

impl DataStore {
    /// The records that start in a segment, trusting nothing but its label.
    pub(in crate::store) fn scan_all(&self, segment: Segment) -> Scan<'_> {
        let generation = self.label(segment).generation();
        Scan { store: self, generation, lead_in: 0, at: segment.start(), end: segment.end() }
    }

    /// The records that take space in a segment now.
    pub(in crate::store) fn scan(&self, segment: Segment) -> Scan<'_> {
        let lead = self.lead(segment);
        let heads = super::Stream::ALL.map(|stream| self.map.load(stream.head()) as usize);
        let head = heads.into_iter().find(|&head| Segment::containing(head) == segment);
        Scan {
            lead_in: lead.record,
            at: segment.start() + (lead.skip & !7),
            end: head.unwrap_or(segment.end()),
            ..self.scan_all(segment)
        }
    }
}
