//! The queues of segments: the free ones, and each stream's from oldest to newest.

use crate::error::{Result, fail};
use crate::store::DataStore;
use crate::store::hash::mix;
use crate::store::layout::control::{FENCE, FREE_SEGMENTS, QUEUES, SEGMENTS, SERIAL};
use crate::store::layout::{CHUNK, Column, SEGMENT, Segment, segments_within};
use crate::store::lock::Writer;
use crate::store::log::{Label, Role};

/// Free segments that only reclamation may use: enough to move a whole segment and the two records
/// that hang over its ends, and one for rounding.
pub const RESERVE: usize = 4;
const FIRST_SIZE: usize = 8;

/// Two segment numbers in a word: a segment's neighbours, or a queue's last and first.
#[derive(Clone, Copy)]
struct Links {
    previous: Segment,
    next: Segment,
}

/// Queues are rings through a word in the control page, which `Segment::NONE` names.
fn links_at(role: Role, segment: Segment) -> usize {
    match role {
        _ if segment != Segment::NONE => segment.field(Column::Links),
        Role::Log(stream) => QUEUES + 8 + stream as usize * 8,
        _ => QUEUES,
    }
}

impl DataStore {
    #[inline(always)]
    pub(in crate::store) fn free_segments(&self) -> usize {
        self.map.load(FREE_SEGMENTS) as u32 as usize
    }

    #[inline(always)]
    pub(in crate::store) fn can_grow(&self) -> bool {
        self.segments() < segments_within(self.cap)
    }

    fn links(&self, role: Role, segment: Segment) -> Result<Links> {
        let word = self.map.load(links_at(role, segment));
        let member = |number: u32| match number {
            0 => Some(Segment::NONE),
            _ => {
                self.data_segment(number.into()).filter(|&member| self.label(member).role() == role)
            }
        };
        let links = member((word >> 32) as u32).zip(member(word as u32));
        links.map(|(previous, next)| Links { previous, next }).ok_or_else(|| self.damage("a queue"))
    }

    /// The segment after `segment` in its queue; after `Segment::NONE`, the first.
    pub(in crate::store) fn next_in_queue(
        &self,
        role: Role,
        segment: Segment,
    ) -> Result<Option<Segment>> {
        let next = self.links(role, segment)?.next;
        if self.links(role, next)?.previous != segment {
            return Err(self.damage("a queue"));
        }
        Ok((next != Segment::NONE).then_some(next))
    }
}

impl Writer<'_> {
    pub(in crate::store) fn next_serial(self) -> u64 {
        let serial = self.map.load(SERIAL).wrapping_add(1);
        self.map.store(SERIAL, serial);
        serial
    }

    pub(in crate::store) fn new_generation(self) -> u32 {
        mix(self.next_serial(), 0) as u32
    }

    fn join_links(self, role: Role, previous: Segment, next: Segment) {
        let (previous_at, next_at) = (links_at(role, previous), links_at(role, next));
        self.set(previous_at, self.map.load(previous_at) >> 32 << 32 | next.0 as u64);
        self.set(next_at, (previous.0 as u64) << 32 | u64::from(self.map.load(next_at) as u32));
    }

    fn insert_after(self, role: Role, previous: Segment, segment: Segment) -> Result<()> {
        let next = self.links(role, previous)?.next;
        self.join_links(role, previous, segment);
        self.join_links(role, segment, next);
        if role == Role::Free {
            self.increase(FREE_SEGMENTS, 1);
        }
        Ok(())
    }

    /// Puts a segment last in its role's queue.
    pub(in crate::store) fn enqueue(self, role: Role, segment: Segment) -> Result<()> {
        self.insert_after(role, self.links(role, Segment::NONE)?.previous, segment)
    }

    pub(super) fn dequeue(self, role: Role, segment: Segment) -> Result<()> {
        let Links { previous, next } = self.links(role, segment)?;
        if self.links(role, previous)?.next != segment
            || self.links(role, next)?.previous != segment
        {
            return Err(self.damage("a queue"));
        }
        self.join_links(role, previous, next);
        if role == Role::Free {
            self.decrease(FREE_SEGMENTS, 1)?;
        }
        Ok(())
    }

    pub(in crate::store) fn take_free(self, label: Label) -> Result<Segment> {
        let Some(segment) = self.next_in_queue(Role::Free, Segment::NONE)? else {
            if self.free_segments() != 0 {
                return Err(self.damage("a count"));
            }
            return fail!(Full, "no room is left to move entries in");
        };
        self.dequeue(Role::Free, segment)?;
        self.set(segment.field(Column::Label), label.0);
        Ok(segment)
    }

    /// Frees a segment, to be the first reused, while it is still in the processor's cache.
    #[cold]
    pub(in crate::store) fn free(self, segment: Segment) -> Result<()> {
        self.free_after(segment, Segment::NONE).map(drop)
    }

    /// Frees a segment to be reused after `previous`, and gives what the next should follow.
    pub(in crate::store) fn free_after(
        self,
        segment: Segment,
        previous: Segment,
    ) -> Result<Segment> {
        let label = self.label(segment);
        if let Role::Log(_) = label.role() {
            self.dequeue(label.role(), segment)?;
        }
        // Readers and the coming kill still need the successor and the generation.
        self.set(segment.field(Column::Label), label.with_role(Role::Free).0);
        if (1..=segment.0 as u64).contains(&self.map.load(FENCE)) {
            return self.enqueue(Role::Free, segment).map(|()| previous);
        }
        self.insert_after(Role::Free, previous, segment).map(|()| segment)
    }

    /// Adds free segments at the end: doubling at first, then a chunk at a time.
    pub(in crate::store) fn grow(self) -> Result<()> {
        let from = self.segments();
        let to = (from + 1).next_multiple_of(CHUNK / SEGMENT).min((from * 2).max(FIRST_SIZE));
        let to = to.min(segments_within(self.cap));
        self.allocate_bytes(from * SEGMENT, to * SEGMENT)?;
        for segment in (from..to).map(Segment) {
            if segment.is_fixed() {
                self.map.zero(segment.start(), SEGMENT);
            }
            self.set(SEGMENTS, segment.0 as u64 + 1);
            if !segment.is_fixed() {
                self.map.store(segment.field(Column::Label), Label::new(Role::Free, 0).0);
                self.enqueue(Role::Free, segment)?;
            }
            self.end_step();
        }
        Ok(())
    }
}
