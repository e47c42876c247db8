//! How much of the store new entries get before they must have been read.
//!
//! A small share suits steady popularity and scans; a large one suits a working set that has just
//! shifted. Each shard remembers a byte for recently evicted keys, its ghosts, and a key that comes
//! back says which stream was too short.

use crate::store::index::Shard;
use crate::store::layout::control::PROBATION_BONUS;
use crate::store::lock::Writer;
use crate::store::log::Stream;

/// How many times its own size a returning entry moves the boundary, for each stream. A wrong
/// eviction from the main stream weighs more, since it loses an entry that had proved itself.
const PROBATION_GAIN: i64 = 16;
const MAIN_GAIN: i64 = -128;

/// Seven bits of the hash, never all zero, and a bit for the stream.
fn ghost_mark(placement: u64, stream: Stream) -> u8 {
    ((placement >> 24) as u8 & !1).max(2) | u8::from(stream == Stream::Main)
}

impl Writer<'_> {
    /// The stream whose turn it is to give up entries, if either has any.
    pub(super) fn overlong_stream(self) -> Option<Stream> {
        let [probation, main] =
            [Stream::Probation, Stream::Main].map(|stream| self.map.load(stream.bytes()));
        let total = probation.saturating_add(main);
        let share = (total / 10).saturating_add(self.map.load(PROBATION_BONUS)).min(total / 10 * 9);
        (total != 0).then_some(if main == 0 || probation > share {
            Stream::Probation
        } else {
            Stream::Main
        })
    }

    #[inline(always)]
    pub(super) fn remember_eviction(
        self,
        shard: Shard,
        placement: u64,
        stream: Stream,
        size: usize,
    ) {
        self.map.write(shard.ghost(placement), &[ghost_mark(placement, stream)]);
        // Outweighs the one new key in 127 that is mistaken for a ghost, so that a scan gains nothing.
        self.shift_boundary(-(size as i64) * PROBATION_GAIN / 100);
    }

    /// Whether a new key was evicted lately. If so, it counts as read, and passes probation.
    #[inline(never)]
    pub(in crate::store) fn is_returning(self, shard: Shard, placement: u64, size: usize) -> bool {
        let mut ghost = [0];
        self.map.read(shard.ghost(placement), &mut ghost);
        let gain = match ghost[0] ^ ghost_mark(placement, Stream::Probation) {
            0 => PROBATION_GAIN,
            1 => MAIN_GAIN,
            _ => return false,
        };
        self.map.write(shard.ghost(placement), &[0]);
        self.shift_boundary(size as i64 * gain);
        true
    }

    #[inline(always)]
    fn shift_boundary(self, bytes: i64) {
        let bonus = self.map.load(PROBATION_BONUS).saturating_add_signed(bytes);
        self.map.store(PROBATION_BONUS, bonus.min(self.cap / 4 * 3));
    }
}
