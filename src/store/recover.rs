//! Picking up after a writer that died or failed.

use super::DataStore;
use super::layout::Segment;
use super::layout::control::{
    CLEARING, COMMIT_AT, DAMAGED, INTERRUPTED, JOURNAL_LEN, LOOSE_CHAIN, RESHAPING, RESTING,
    SETTLING,
};
use super::lock::Writer;
use super::log::Role;
use crate::error::Result;

impl DataStore {
    pub(super) fn has_unfinished_work(&self) -> bool {
        let intents = [JOURNAL_LEN, COMMIT_AT, LOOSE_CHAIN, RESHAPING, SETTLING, CLEARING];
        intents.iter().any(|&word| self.map.load(word) != 0)
    }
}

impl Writer<'_> {
    /// Does whatever is due before the store can be changed.
    #[cold]
    pub(super) fn attend(self) -> Result<()> {
        self.map.store(RESTING, 0);
        if self.map.load(DAMAGED) == 0 && self.map.load(INTERRUPTED) != 0 {
            let recovered = self.recover();
            if self.map.load(DAMAGED) == 0 {
                return recovered;
            }
        }
        if self.map.load(DAMAGED) != 0 {
            self.rebuild()?;
        }
        Ok(())
    }

    /// Undoes the step that an error cut short. Says whether the error was damage.
    #[cold]
    pub(super) fn back_out(self) -> bool {
        let damaged = self.map.load(DAMAGED) != 0;
        if self.has_unfinished_work() {
            self.map.store(INTERRUPTED, 1);
            // Should this fail too, the mark stays and the next writer reports it.
            let _ = self.recover();
        }
        damaged
    }

    /// Runs housekeeping that follows a change, which stands whatever happens here.
    #[inline(always)]
    pub(super) fn afterwards(self, housekeeping: Result<()>) {
        if housekeeping.is_err() {
            self.back_out();
        }
    }

    fn recover(self) -> Result<()> {
        let committed_in = Segment::containing(self.resolve_step()?).0 as u64;
        self.announce_shape(self.shape().next());
        self.settle_epochs();
        for number in [committed_in, self.map.load(RESHAPING)] {
            if let Some(segment) = self.data_segment(number)
                && self.label(segment).role() == Role::Index
            {
                self.repair_shard(segment)?;
            }
        }
        self.map.store(COMMIT_AT, 0);
        self.map.store(RESHAPING, 0);
        self.free_loose_chain()?;
        self.settle()?;
        if self.map.load(CLEARING) != 0 {
            self.clear_all()?;
        }
        self.map.store(INTERRUPTED, 0);
        Ok(())
    }
}
