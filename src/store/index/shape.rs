//! Which shard a hash belongs to: spiral hashing.
//!
//! Shards are the nodes `count..2 * count` of a binary tree over positions, numbered as in a heap,
//! so growing by one splits node `count` and touches no other. Positions are skewed so that the
//! next node to split is always the fullest, and the mean load is the same at every size.

use super::slot::{Shard, has_parity, with_parity};
use crate::store::DataStore;
use crate::store::layout::{Column, Segment, control};

/// A hash's place among the shards: nearly 2^x - 1, for x uniform in 0..1, scaled to 32 bits.
#[inline(always)]
pub fn position(hash: u64) -> u64 {
    let x = hash >> 32;
    (2 * x + ((x * x) >> 32)) / 3
}

/// The shard count (31 bits), a bit that is set during a rebuild, and a version (29 bits).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape(pub u64);

impl Shape {
    const CLOSED: u64 = 1 << 31;
    const VERSION: u64 = ((1 << 29) - 1) << 32;

    #[inline(always)]
    pub fn count(self) -> usize {
        (self.0 % Self::CLOSED) as usize
    }

    #[inline(always)]
    pub fn is_closed(self) -> bool {
        self.0 & Self::CLOSED != 0
    }

    /// The same shape under a new version, which makes readers in flight start again.
    pub fn next(self) -> Self {
        Self(self.0.wrapping_add(1 << 32) & Self::VERSION | u64::from(self.0 as u32))
    }

    pub fn with_count(self, count: usize) -> Self {
        Self(self.next().0 & (Self::VERSION | Self::CLOSED) | count as u64)
    }

    pub fn with_closed(self, closed: bool) -> Self {
        Self(self.next().0 & !Self::CLOSED | if closed { Self::CLOSED } else { 0 })
    }

    #[inline(always)]
    pub fn node(self, position: u64) -> usize {
        let count = self.count().max(1);
        let child = (1 << 32 | position as usize) >> (31 - count.ilog2());
        if child / 2 < count { child } else { child / 2 }
    }

    pub fn has_node(self, node: usize) -> bool {
        (self.count()..2 * self.count()).contains(&node)
    }

    /// The first position past a node.
    pub fn end_of(node: usize) -> u64 {
        (((node + 1) << (32 - node.ilog2())) - (1 << 32)) as u64
    }

    /// A node's number in the directory. A left child inherits its parent's.
    #[inline(always)]
    pub fn number(node: usize) -> usize {
        node >> (node.trailing_zeros() + 1)
    }

    /// A directory entry that changes whenever its shard does.
    pub fn entry_for(self, shard: Shard) -> u64 {
        with_parity(self.0 & Self::VERSION | shard.0.0 as u64)
    }
}

pub(super) fn directory_at(number: usize) -> usize {
    Segment(number).field(Column::Directory)
}

impl DataStore {
    #[inline(always)]
    pub(in crate::store) fn shape(&self) -> Shape {
        Shape(self.map.load(control::SHAPE))
    }

    /// A shard and its directory entry. `None` if that is damaged, or the shape is out of date.
    #[inline(always)]
    pub(in crate::store) fn directory(&self, number: usize) -> Option<(Shard, u64)> {
        let segments = self.segments();
        let entry = if number < segments { self.map.load(directory_at(number)) } else { 0 };
        let segment = Segment(entry as u32 as usize);
        (has_parity(entry) && segment.0 < segments).then_some((Shard(segment), entry))
    }

    #[inline(always)]
    pub(in crate::store) fn shard(&self, shape: Shape, hash: u64) -> Option<Shard> {
        Some(self.directory(Shape::number(shape.node(position(hash))))?.0)
    }
}
