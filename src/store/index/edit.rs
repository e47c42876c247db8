//! The writer's view of a shard: finding, adding and removing slots.

use super::slot::{SLOTS, Shard, Slot, tag};
use crate::error::{Result, fail};
use crate::store::DataStore;
use crate::store::lock::Writer;
use crate::store::log::Record;

/// A slot in the index: an entry's, or the empty one that it would get.
#[derive(Clone, Copy)]
pub struct Place {
    pub at: usize,
    pub slot: Slot,
}

impl Writer<'_> {
    #[inline(always)]
    pub(in crate::store) fn shard_for(self, hash: u64) -> Result<Shard> {
        self.shard(self.shape(), hash).ok_or_else(|| self.damage("the directory"))
    }

    /// The first slot with this tag that `accept` takes, or else the empty slot that ends the probe.
    #[inline(always)]
    pub(in crate::store) fn find_slot(
        self,
        shard: Shard,
        tag: u64,
        mut accept: impl FnMut(Slot) -> Result<bool>,
    ) -> Result<Place> {
        let mut at = shard.home(tag);
        for _ in 0..SLOTS {
            let slot = Slot(self.map.load(at));
            if !slot.is_intact() {
                return Err(self.damage("the index"));
            }
            if slot == Slot::EMPTY || (slot.tag() == tag && accept(slot)?) {
                return Ok(Place { at, slot });
            }
            at = Shard::after(at);
        }
        // Shards split long before they are full.
        self.damage("the index");
        fail!(Full, "too many keys have the same hash")
    }

    /// The slot that points to a record, if any does.
    #[inline(always)]
    pub(in crate::store) fn slot_of(self, record: &Record, hash: u64) -> Result<Option<Place>> {
        let place = self.find_slot(self.shard_for(hash)?, tag(hash), |slot| {
            Ok(slot.record_at() == record.at)
        })?;
        Ok((place.slot != Slot::EMPTY).then_some(place))
    }

    /// Ends a step by removing a slot and killing its record.
    #[inline(always)]
    pub(in crate::store) fn commit_removal(self, place: Place, record: &Record) {
        self.commit_and(place.at, Slot::GAP.0, Some(record), || self.close_gap(place.at));
    }

    /// Moves later slots back until the gap can become empty without cutting a probe short.
    #[inline(always)]
    fn close_gap(self, mut gap: usize) {
        let shard = Shard::containing(gap);
        let mut at = gap;
        for _ in 1..SLOTS {
            at = Shard::after(at);
            let slot = Slot(self.map.load(at));
            if slot == Slot::EMPTY {
                return self.map.store(gap, Slot::EMPTY.0);
            }
            if Shard::distance(shard.home(slot.tag()), at) >= Shard::distance(gap, at) {
                self.map.store(gap, slot.0);
                gap = at;
            }
            if !slot.is_intact() {
                break;
            }
        }
        self.damage("the index");
    }

    /// Closes any number of gaps.
    pub(super) fn close_gaps(self, shard: Shard) -> Result<()> {
        let empty = shard.slots().find(|&at| self.map.load(at) == Slot::EMPTY.0);
        let mut at = empty.ok_or_else(|| self.damage("the index"))?;
        for _ in 1..SLOTS {
            at = Shard::after(at);
            let slot = Slot(self.map.load(at));
            if slot.tag() == 0 {
                continue;
            }
            let mut earlier = shard.home(slot.tag());
            while earlier != at && self.map.load(earlier) != Slot::GAP.0 {
                earlier = Shard::after(earlier);
            }
            if earlier != at {
                self.map.store(earlier, slot.0);
                self.map.store(at, Slot::GAP.0);
            }
        }
        for at in shard.slots().filter(|&at| self.map.load(at) == Slot::GAP.0) {
            self.map.store(at, Slot::EMPTY.0);
        }
        Ok(())
    }
}

impl DataStore {
    /// Starts fetching what an insertion or a removal with this hash will touch.
    #[inline(always)]
    pub(in crate::store) fn prefetch_place(&self, hash: u64) {
        if let Some(shard) = self.shard(self.shape(), hash) {
            self.map.prefetch(shard.home(tag(hash)));
            self.map.prefetch(shard.home(tag(hash)) + 48);
            if !self.can_grow() {
                self.map.prefetch(shard.ghost(hash));
            }
        }
    }
}
