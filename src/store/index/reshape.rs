//! Growing and shrinking the index, one shard at a time, beside readers.

use super::shape::{Shape, directory_at, position};
use super::slot::{GHOSTS, SLOTS, Shard, Slot, tag};
use crate::error::Result;
use crate::store::layout::control::{RESHAPING, SHAPE, SLOTS_USED};
use crate::store::layout::{SEGMENT, Segment};
use crate::store::lock::Writer;
use crate::store::log::{Label, Role};

/// The mean at which the index grows: 56% full, with the fullest shard at 84%.
pub const SLOTS_PER_SHARD: usize = SLOTS * 56 / 100;
/// How many records ahead a split fetches.
const LOOKAHEAD: usize = 24;

impl Writer<'_> {
    #[inline(always)]
    pub(in crate::store) fn index_is_full(self) -> bool {
        self.map.load(SLOTS_USED) as usize >= self.shape().count() * SLOTS_PER_SHARD
    }

    #[inline(always)]
    pub(in crate::store) fn index_is_sparse(self) -> bool {
        let fewer = self.shape().count().saturating_sub(1);
        (self.map.load(SLOTS_USED) as usize) < fewer * (SLOTS_PER_SHARD * 7 / 8)
    }

    pub(in crate::store) fn announce_shape(self, shape: Shape) {
        self.map.store(SHAPE, shape.0);
    }

    pub(in crate::store) fn shard_numbered(self, number: usize) -> Result<Shard> {
        let shard = self.directory(number).map(|(shard, _)| shard).filter(|shard| {
            let label = self.label(shard.0);
            label.role() == Role::Index && label.successor() == number as u64
        });
        shard.ok_or_else(|| self.damage("the directory"))
    }

    fn take_shard(self, number: usize) -> Result<Shard> {
        self.take_free(Label::new(Role::Index, 0).with_successor(number)).map(Shard)
    }

    /// Adds an empty shard to the directory, past those that the shape has.
    pub(in crate::store) fn new_shard(self, number: usize) -> Result<Shard> {
        let shard = self.take_shard(number)?;
        self.map.write(shard.0.start(), [Slot::EMPTY.0.to_ne_bytes(); SLOTS].as_flattened());
        self.map.zero(shard.ghosts(), GHOSTS);
        self.set(directory_at(number), self.shape().next().entry_for(shard));
        Ok(shard)
    }

    /// Copies half of the fullest shard to a new one, and only then removes that half.
    #[cold]
    pub(in crate::store) fn split_shard(self) -> Result<()> {
        let (count, grown) =
            (self.shape().count(), self.shape().with_count(self.shape().count() + 1));
        if count == 0 {
            return Err(self.damage("the index"));
        }
        let number = Shape::number(count);
        let left = self.shard_numbered(number)?;
        let leaving = self.strangers(left, number, grown)?;
        let right = self.new_shard(count)?;
        self.map.copy(left.ghosts(), right.ghosts(), GHOSTS);
        for &at in &leaving {
            self.insert_copy(right, Slot(self.map.load(at)))?;
        }
        self.set(directory_at(number), grown.entry_for(left));
        self.set(RESHAPING, left.0.0 as u64);
        self.commit(SHAPE, grown.0, None);
        self.remove_slots(left, &leaving)?;
        self.map.store(RESHAPING, 0);
        Ok(())
    }

    /// Undoes the last split.
    #[cold]
    pub(in crate::store) fn merge_shards(self) -> Result<()> {
        let count = self.shape().count() - 1;
        let (shrunk, number) = (self.shape().with_count(count), Shape::number(count));
        let (left, right) = (self.shard_numbered(number)?, self.shard_numbered(count)?);
        self.map.store(RESHAPING, left.0.0 as u64);
        for slot in
            right.slots().map(|at| Slot(self.map.load(at))).filter(|&slot| slot != Slot::EMPTY)
        {
            self.insert_copy(left, slot)?;
        }
        self.set(directory_at(number), shrunk.entry_for(left));
        self.free(right.0)?;
        self.commit(SHAPE, shrunk.0, None);
        self.map.store(RESHAPING, 0);
        Ok(())
    }

    /// Moves a shard to the first free segment.
    pub(in crate::store) fn relocate_shard(self, segment: Segment) -> Result<()> {
        let number = self.label(segment).successor() as usize;
        let (old, new) = (self.shard_numbered(number)?, self.take_shard(number)?);
        self.map.copy(old.0.start(), new.0.start(), SEGMENT);
        self.free(old.0)?;
        let shape = self.shape().next();
        self.commit(directory_at(number), shape.entry_for(new), None);
        self.announce_shape(shape);
        Ok(())
    }

    /// Removes the gaps, doubles and strangers that an interrupted writer left in a shard.
    pub(in crate::store) fn repair_shard(self, segment: Segment) -> Result<()> {
        let number = self.label(segment).successor() as usize;
        let shard = self.shard_numbered(number)?;
        let mut unwanted = Vec::new();
        for at in shard.slots() {
            let slot = Slot(self.map.load(at));
            let is_same = |other: Slot| Ok(other.record_at() == slot.record_at());
            if slot.tag() != 0 && self.find_slot(shard, slot.tag(), is_same)?.at != at {
                unwanted.push(at);
            }
        }
        unwanted.extend(self.strangers(shard, number, self.shape())?);
        self.remove_slots(shard, &unwanted)
    }

    fn insert_copy(self, shard: Shard, slot: Slot) -> Result<()> {
        let place = self.find_slot(shard, slot.tag(), |_| Ok(false))?;
        self.map.store(place.at, slot.0);
        Ok(())
    }

    fn remove_slots(self, shard: Shard, unwanted: &[usize]) -> Result<()> {
        unwanted.iter().for_each(|&at| self.map.store(at, Slot::GAP.0));
        self.close_gaps(shard)
    }

    /// The offsets of the slots that `shape` puts in another shard. Only their keys can tell.
    fn strangers(self, shard: Shard, number: usize, shape: Shape) -> Result<Vec<usize>> {
        let used = |&(_, slot): &(usize, Slot)| slot != Slot::EMPTY && slot != Slot::GAP;
        let slots: Vec<_> =
            shard.slots().map(|at| (at, Slot(self.map.load(at)))).filter(used).collect();
        let (mut strangers, mut key) = (Vec::with_capacity(slots.len()), Vec::new());
        for (index, &(at, slot)) in slots.iter().enumerate() {
            if let Some((_, ahead)) = slots.get(index + LOOKAHEAD) {
                self.map.prefetch(ahead.record_at());
                self.map.prefetch(ahead.record_at() + 40);
            }
            let record = self.record_at(slot.record_at());
            let hash = record.and_then(|record| self.placement_by_key(&record, &mut key));
            let hash = hash
                .filter(|&hash| tag(hash) == slot.tag())
                .ok_or_else(|| self.damage("the index"))?;
            if Shape::number(shape.node(position(hash))) != number {
                strangers.push(at);
            }
        }
        Ok(strangers)
    }
}
