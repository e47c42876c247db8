//! Steps: groups of word stores that happen whole or not at all, whenever the writer dies.
//!
//! Each store first notes the old word. Readers never depend on those words. What they do see
//! changes in a single store, the commit, after which the step counts as done.

use super::index::USED;
use super::layout::SEGMENT;
use super::layout::control::{
    self, COMMIT_AT, COMMIT_VALUE, DOOMED, JOURNAL, JOURNAL_CAPACITY, JOURNAL_LEN,
};
use super::lock::Writer;
use super::log::Record;
use crate::error::Result;

impl Writer<'_> {
    /// A store that is undone unless the step ends.
    #[inline(always)]
    pub(super) fn set(self, offset: usize, value: u64) {
        self.replace(offset, self.map.load(offset), value);
    }

    #[inline(always)]
    fn replace(self, offset: usize, old: u64, new: u64) {
        let len = self.map.load(JOURNAL_LEN) as usize;
        assert!(len < JOURNAL_CAPACITY, "a step outgrew the journal");
        // The remainders change nothing, but spare the mapping its own bounds checks.
        self.map.store((JOURNAL + len * 16) % control::END, offset as u64);
        self.map.store((JOURNAL + len * 16 + 8) % control::END, old);
        self.map.store(JOURNAL_LEN, len as u64 + 1);
        self.map.store(offset, new);
    }

    #[inline(always)]
    pub(super) fn increase(self, offset: usize, amount: usize) {
        let old = self.map.load(offset);
        self.replace(offset, old, old.wrapping_add(amount as u64));
    }

    /// Gives what is left.
    #[inline(always)]
    pub(super) fn decrease(self, offset: usize, amount: usize) -> Result<u64> {
        let old = self.map.load(offset);
        let left = old.checked_sub(amount as u64).ok_or_else(|| self.damage("a count"))?;
        self.replace(offset, old, left);
        Ok(left)
    }

    /// Ends a step that readers cannot see.
    #[inline(always)]
    pub(super) fn end_step(self) {
        self.map.store(JOURNAL_LEN, 0);
        self.show_progress();
    }

    /// Ends a step with the store that readers see, and then kills the record that it unlinked.
    #[inline(always)]
    pub(super) fn commit(self, offset: usize, value: u64, doomed: Option<&Record>) {
        self.commit_and(offset, value, doomed, || {});
    }

    /// Like `commit`. If the writer dies in `tidy`, its successor repairs the shard at `offset`.
    #[inline(always)]
    pub(super) fn commit_and(
        self,
        offset: usize,
        value: u64,
        doomed: Option<&Record>,
        tidy: impl FnOnce(),
    ) {
        self.map.store(COMMIT_VALUE, value);
        self.map.store(DOOMED, doomed.map_or(0, |record| record.at as u64));
        self.map.store(COMMIT_AT, offset as u64);
        self.map.store(offset, value);
        if let Some(record) = doomed {
            self.kill(record);
        }
        self.end_step();
        tidy();
        self.map.store(COMMIT_AT, 0);
    }

    /// Finishes the interrupted step if it had committed, and undoes it if not. Gives the offset
    /// of its commit, or 0; the caller clears that. Safe to interrupt and run again.
    pub(super) fn resolve_step(self) -> Result<usize> {
        let in_store = |offset: u64| {
            let inside = (control::CHECKED..self.segments() * SEGMENT).contains(&(offset as usize));
            inside.then_some(offset as usize).ok_or_else(|| self.damage("the journal"))
        };
        let len = self.map.load(JOURNAL_LEN) as usize;
        let commit_at = match self.map.load(COMMIT_AT) {
            0 => 0,
            offset => in_store(offset)?,
        };
        if len > JOURNAL_CAPACITY {
            return Err(self.damage("the journal"));
        }
        if commit_at != 0 && (self.map.load(commit_at) ^ self.map.load(COMMIT_VALUE)) & !USED == 0 {
            if let Some(record) = self
                .record_at(self.map.load(DOOMED) as usize)
                .filter(|record| self.is_sealed(record))
            {
                self.kill(&record);
            }
        } else {
            for index in (0..len).rev() {
                let offset = in_store(self.map.load(JOURNAL + index * 16))?;
                let old = self.map.load(JOURNAL + index * 16 + 8);
                if offset & !7 == control::SEGMENTS
                    && !self.could_have_segments(old, self.backed_len()?)
                {
                    return Err(self.damage("the journal"));
                }
                self.map.store(offset, old);
                self.map.store(JOURNAL_LEN, index as u64);
            }
        }
        self.end_step();
        Ok(commit_at)
    }
}
