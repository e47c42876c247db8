//! The order in which other processes see loads and stores of the mapping. Loom checks this file.

use super::mapping::{Mapping, fence};
use crate::sys::faults::{Point, reach};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

impl Mapping {
    #[inline(always)]
    pub fn load(&self, offset: usize) -> u64 {
        self.word(offset).load(Acquire)
    }

    /// A load that comes after every copy made so far, to learn whether they can be trusted.
    #[inline(always)]
    pub fn reload(&self, offset: usize) -> u64 {
        fence(Acquire);
        self.load(offset)
    }

    #[inline(always)]
    pub fn store(&self, offset: usize, value: u64) {
        let _ = reach(Point::Store);
        self.word(offset).store(value, Release);
    }

    /// Stores `new` if the word is `expected`, and says whether it was.
    #[inline(always)]
    pub fn swap_if(&self, offset: usize, expected: u64, new: u64) -> bool {
        let _ = reach(Point::Store);
        self.word(offset).compare_exchange(expected, new, AcqRel, Acquire).is_ok()
    }

    /// A reader that sees any of the new bytes must also see the stores that retired the old ones.
    #[inline(always)]
    pub(super) fn before_overwriting(&self) {
        let _ = reach(Point::Store);
        fence(Release);
    }
}
