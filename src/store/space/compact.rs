//! Packing the store towards the start of its file, to give space back or to fit a smaller cap.

use super::evacuate::RIPE_BYTES;
use super::pool::RESERVE;
use crate::error::{Result, fail};
use crate::outcome::Progress;
use crate::store::DataStore;
use crate::store::entry::Space;
use crate::store::layout::control::{EVICTION, FENCE, SEGMENTS};
use crate::store::layout::{Segment, fixed_segments, segments_within};
use crate::store::lock::Writer;
use crate::store::log::{Record, Role, Stream};
use std::ops::ControlFlow::{self, Break, Continue};

/// Free segments that packing leaves, so that it can move the last ones.
const SLACK: usize = RESERVE + 2;
/// Segments handled in one hold of the lock.
const STRIDE: usize = 16;
/// A large record may land partly behind the fence, and be moved again, this many times in all.
const SECOND_MOVES: usize = 8;

impl DataStore {
    /// Drops what has expired and gives free space back to the file system, while others keep
    /// using the store. `progress` is told how much of how much is done.
    pub fn compact(&self, mut progress: impl FnMut(u64, u64)) -> Result<()> {
        let (now_ms, segments) = (self.clock.now_ms(), self.segments());
        let mut stage = |stage: usize, done: u64, _| {
            progress((stage * segments) as u64 + done, 3 * segments as u64)
        };
        self.each_segment(
            &mut |done, total| stage(0, done, total),
            |writer, segment| match writer.label(segment).role() {
                Role::Log(Stream::Probation | Stream::Main) => writer.sweep(segment, now_ms),
                _ => Ok(()),
            },
        )?;
        self.each_segment(&mut |done, total| stage(1, done, total), |writer, segment| {
            if writer.index_is_sparse() {
                writer.merge_shards()?;
            }
            let littered = writer.candidate(segment).filter(|found| found.garbage >= RIPE_BYTES);
            littered.map_or(Ok(()), |found| {
                writer.evacuate_keeping_reserve(segment, found.stream, now_ms)
            })
        })?;
        self.pack(now_ms, 0, &mut |done, total| stage(2, done.min(segments as u64), total))?;
        self.with_writer(|writer| writer.release_tail())?;
        stage(3, 0, 0);
        Ok(())
    }

    /// Makes the store fit `self.cap`. Nobody else may have it open.
    pub(in crate::store) fn shrink_to_cap(&self) -> Result<()> {
        let (now_ms, limit) = (self.clock.now_ms(), segments_within(self.cap));
        self.with_writer(|writer| {
            writer.check_fits_beside_raw(0)?;
            let excess = (self.segments() - fixed_segments(self.segments()))
                .saturating_sub(limit - fixed_segments(limit));
            writer.reclaim_until(|| if excess == 0 { 0 } else { excess + RESERVE }, 0, now_ms)
        })?;
        self.pack(now_ms, limit, &mut |_, _| {})?;
        if self.segments() > limit {
            return fail!(
                Full,
                "entries that may not be evicted do not fit a cap of {} bytes",
                self.cap
            );
        }
        Ok(())
    }

    /// Visits each segment that holds data, letting other writers in between.
    pub(in crate::store) fn each_segment(
        &self,
        progress: Progress<'_>,
        mut visit: impl FnMut(Writer<'_>, Segment) -> Result<()>,
    ) -> Result<()> {
        let segments = self.segments();
        for first in (0..segments).step_by(STRIDE) {
            self.with_writer(|writer| {
                let mut stride =
                    (first..first + STRIDE).filter_map(|number| self.data_segment(number as u64));
                stride.try_for_each(|segment| visit(writer, segment))
            })?;
            progress(segments.min(first + STRIDE) as u64, segments as u64);
            self.give_way();
        }
        Ok(())
    }

    /// Empties and drops the last segment until the store ends at `limit`, evicting large entries
    /// that cannot be moved; or, with a limit of 0, for as long as there is room below.
    fn pack(&self, now_ms: u64, limit: usize, progress: Progress<'_>) -> Result<()> {
        let segments = self.segments();
        let used = segments.saturating_sub(self.free_segments() + fixed_segments(segments)) + SLACK;
        let fence = if limit == 0 { used + fixed_segments(used) + 1 } else { limit };
        self.with_writer(|writer| {
            writer.map.store(FENCE, fence as u64);
            Ok(())
        })?;
        self.each_segment(&mut |_, _| {}, |writer, segment| {
            if segment.0 >= fence && writer.label(segment).role() == Role::Free {
                writer.dequeue(Role::Free, segment)?;
                writer.enqueue(Role::Free, segment)?;
                writer.end_step();
            }
            Ok(())
        })?;
        let mut packing = Packing { fence, now_ms, forced: limit != 0, second_moves: SECOND_MOVES };
        // Writers may grow the file as fast as it shrinks, so the rounds are counted.
        for _ in 0..=4 * segments / STRIDE {
            let flow = self.with_writer(|writer| {
                for _ in 0..STRIDE {
                    if writer.shorten(&mut packing)?.is_break() {
                        return Ok(Break(()));
                    }
                }
                Ok(Continue(()))
            })?;
            progress(segments.saturating_sub(self.segments()) as u64, segments as u64);
            if flow.is_break() {
                break;
            }
            self.give_way();
        }
        self.with_writer(|writer| {
            writer.map.store(FENCE, 0);
            Ok(())
        })
    }
}

struct Packing {
    fence: usize,
    now_ms: u64,
    /// The store has to end at the fence.
    forced: bool,
    second_moves: usize,
}

impl Writer<'_> {
    /// Running out of room ends a compaction early, but is no failure.
    fn evacuate_keeping_reserve(self, segment: Segment, stream: Stream, now_ms: u64) -> Result<()> {
        let evacuated = self.evacuate(segment, stream, now_ms);
        match evacuated.and_then(|()| self.reclaim_until(|| RESERVE, 0, now_ms)) {
            Err(error) if error.kind() == crate::ErrorKind::Full => {
                self.back_out();
                // No other step may start while this one is half done.
                if self.needs_attention() { Err(error) } else { Ok(()) }
            }
            outcome => outcome,
        }
    }

    /// Drops the last segment if it is free, and empties it if not.
    fn shorten(self, packing: &mut Packing) -> Result<ControlFlow<()>> {
        let last = Segment(self.segments() - 1);
        let role = self.label(last).role();
        let is_free = last.is_fixed() || role == Role::Free;
        if last.0 < packing.fence
            || (!packing.forced && self.free_segments() < RESERVE + usize::from(is_free))
        {
            return Ok(Break(()));
        }
        match role {
            _ if is_free => {
                if !last.is_fixed() {
                    self.dequeue(Role::Free, last)?;
                }
                self.set(SEGMENTS, last.0 as u64);
                self.end_step();
            }
            Role::Log(stream) => self.evacuate_keeping_reserve(last, stream, packing.now_ms)?,
            Role::Chain => return self.move_chain(self.chain_owner(last)?, packing),
            _ => self.relocate_shard(last)?,
        }
        Ok(Continue(()))
    }

    fn move_chain(self, record: Record, packing: &mut Packing) -> Result<ControlFlow<()>> {
        let opened = self.open_record(&record, &mut Vec::new()).map(|(front, _)| front);
        let (Some(front), Role::Log(stream)) = (opened, self.label(record.segment()).role()) else {
            return Err(self.damage("a record"));
        };
        let located = self.located(record, front)?;
        let needed = record.form().chain_len() + 1;
        let mut free = Some(Segment::NONE);
        for _ in 0..needed {
            free = free.map_or(Ok(None), |free| self.next_in_queue(Role::Free, free))?;
        }
        let lands_below = free.is_some_and(|free| free.0 < packing.fence);
        if lands_below || (free.is_some() && packing.second_moves != 0) {
            packing.second_moves -= usize::from(!lands_below);
            self.carry_with_chain(&located, stream)?;
        } else if packing.forced
            && record.form().space() != Space::Raw
            && self.map.load(EVICTION) != 0
        {
            self.evict(&located, stream)?;
        } else {
            return Ok(Break(()));
        }
        Ok(Continue(()))
    }
}
