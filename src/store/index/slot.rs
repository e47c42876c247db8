//! Slots, and finding them beside a writer.

use crate::store::layout::{SEGMENT, Segment};
use crate::store::mapping::Mapping;

/// The slots of a shard. The rest of its segment remembers evicted keys, a byte each.
pub const SLOTS: usize = 1920;
pub(super) const GHOSTS: usize = SEGMENT - SLOTS * 8;

/// Set by a read. The only bit that readers write.
pub const USED: u64 = 1 << 63;
const PARITY: u64 = 1 << 61;
const TAG_SHIFT: u32 = 37;
const TAG_MASK: u64 = (1 << 24) - 1;

/// Whether a word has the odd parity that `with_parity` gives. A flipped bit or a zeroed page
/// must not pass for an absent key: its record would outlive a delete, and come back in a rebuild.
#[inline(always)]
pub(super) fn has_parity(word: u64) -> bool {
    (word & !USED).count_ones() % 2 == 1
}

#[inline(always)]
pub(super) fn with_parity(word: u64) -> u64 {
    if has_parity(word) { word } else { word ^ PARITY }
}

/// The bits of a hash that a slot keeps. Never 0, which empty slots and gaps have.
#[inline(always)]
pub fn tag(hash: u64) -> u64 {
    (hash & TAG_MASK).max(1)
}

/// A record's offset in words (37 bits), its tag (24), parity (1), a zero and the use bit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Slot(pub u64);

impl Slot {
    /// Ends a probe.
    pub const EMPTY: Self = Self(PARITY);
    /// Does not end a probe. There are none when the lock is free.
    pub const GAP: Self = Self(1);

    #[inline(always)]
    pub fn new(tag: u64, record_at: usize, used: bool) -> Self {
        Self(with_parity(tag << TAG_SHIFT | (record_at / 8) as u64)).with_use(used)
    }

    #[inline(always)]
    pub fn tag(self) -> u64 {
        self.0 >> TAG_SHIFT & TAG_MASK
    }

    #[inline(always)]
    pub fn has_tag(self, tag: u64) -> bool {
        self.0 & TAG_MASK << TAG_SHIFT == tag << TAG_SHIFT
    }

    #[inline(always)]
    pub fn record_at(self) -> usize {
        self.0 as usize % (1 << TAG_SHIFT) * 8
    }

    #[inline(always)]
    pub fn is_used(self) -> bool {
        self.0 & USED != 0
    }

    #[inline(always)]
    pub fn with_use(self, used: bool) -> Self {
        Self(self.0 & !USED | if used { USED } else { 0 })
    }

    #[inline(always)]
    pub fn is_intact(self) -> bool {
        has_parity(self.0)
    }
}

/// A shard's segment, addressed by the offsets of its slots.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shard(pub Segment);

impl Shard {
    #[inline(always)]
    pub fn containing(slot_at: usize) -> Self {
        Self(Segment::containing(slot_at))
    }

    /// Where the probe for a tag starts.
    #[inline(always)]
    pub fn home(self, tag: u64) -> usize {
        self.0.start() + ((tag as usize * SLOTS) >> 24) * 8
    }

    pub fn slots(self) -> impl DoubleEndedIterator<Item = usize> + Clone {
        (0..SLOTS).map(move |index| self.0.start() + index * 8)
    }

    pub(super) fn ghosts(self) -> usize {
        self.0.start() + SLOTS * 8
    }

    /// The byte that would remember a key with this hash.
    #[inline(always)]
    pub fn ghost(self, hash: u64) -> usize {
        self.ghosts() + hash as usize % GHOSTS
    }

    #[inline(always)]
    pub fn after(slot_at: usize) -> usize {
        if (slot_at + 8) % SEGMENT == SLOTS * 8 { slot_at + 8 - SLOTS * 8 } else { slot_at + 8 }
    }

    #[inline(always)]
    fn before(slot_at: usize) -> usize {
        if slot_at.is_multiple_of(SEGMENT) { slot_at + SLOTS * 8 - 8 } else { slot_at - 8 }
    }

    /// How far a probe walks from one slot to another.
    #[inline(always)]
    pub(super) fn distance(from: usize, to: usize) -> usize {
        if from <= to { to - from } else { to + SLOTS * 8 - from }
    }
}

/// A walk from a tag's home to the first empty slot, which gives the slots with that tag.
pub struct Probe<'a> {
    map: &'a Mapping,
    tag: u64,
    at: usize,
    walked: usize,
    /// The sum of the slots given so far.
    given: u64,
}

impl<'a> Probe<'a> {
    #[inline(always)]
    pub fn new(map: &'a Mapping, shard: Shard, tag: u64) -> Self {
        Self { map, tag, at: shard.home(tag), walked: 0, given: 0 }
    }

    /// Whether the finished walk gave every slot that was there throughout.
    ///
    /// A writer only ever moves a slot back towards its home, filling the new place before reusing
    /// the old. The walk out can miss one that is moving, but a walk back cannot.
    #[inline(always)]
    pub fn was_complete(mut self) -> bool {
        for _ in 0..self.walked {
            self.at = Shard::before(self.at);
            let slot = Slot(self.map.load(self.at));
            if slot.has_tag(self.tag) {
                self.given = self.given.wrapping_sub(slot.with_use(false).0);
            }
        }
        self.given == 0
    }
}

impl Iterator for Probe<'_> {
    type Item = (usize, Slot);

    #[inline(always)]
    fn next(&mut self) -> Option<(usize, Slot)> {
        loop {
            let (at, slot) = (self.at, Slot(self.map.load(self.at)));
            if slot == Slot::EMPTY || self.walked == SLOTS {
                return None;
            }
            (self.at, self.walked) = (Shard::after(at), self.walked + 1);
            if slot.has_tag(self.tag) {
                self.given = self.given.wrapping_add(slot.with_use(false).0);
                return Some((at, slot));
            }
        }
    }
}
