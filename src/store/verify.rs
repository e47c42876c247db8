//! Checking the log and the derived data against each other, beside other users.

use super::DataStore;
use super::entry::Space;
use super::hash::BLOCK;
use super::index::{Shape, Shard, Slot, position, tag};
use super::layout::control::{
    DAMAGED, ENTRIES, FREE_SEGMENTS, LEASES, ORPHAN_BYTES, PROGRESS, RAW_ENTRIES, SLOTS_USED,
};
use super::layout::{Column, SEGMENT, Segment};
use super::lock::Writer;
use super::log::{Record, Role, Stream};
use super::write::Membership;
use crate::error::Result;
use crate::outcome::VerifyReport;
use std::collections::BTreeMap;

/// How many records ahead the check of a shard fetches.
const LOOKAHEAD: usize = 24;

struct Check {
    report: VerifyReport,
    /// What each count in the control page should be.
    counts: BTreeMap<usize, u64>,
    imbalance: u64,
    key: Vec<u8>,
    scratch: [u8; BLOCK],
}

impl DataStore {
    /// Checks every entry and the index, drops damaged entries and repairs the index.
    /// `progress` is told how much of how much is done.
    pub fn verify(&self, mut progress: impl FnMut(u64, u64)) -> Result<VerifyReport> {
        let counts = [ENTRIES, RAW_ENTRIES, LEASES, SLOTS_USED, ORPHAN_BYTES, FREE_SEGMENTS];
        let mut check = Check {
            report: VerifyReport::default(),
            counts: counts
                .into_iter()
                .chain(Stream::ALL.map(Stream::bytes))
                .map(|at| (at, 0))
                .collect(),
            imbalance: 0,
            key: Vec::new(),
            scratch: [0; BLOCK],
        };
        check.report.damaged_metadata = self.take_mended() + self.map.load(DAMAGED).min(1);
        // The counts add up only if nobody else writes meanwhile.
        let (mut last_progress, mut undisturbed) = (None, true);
        let mut note_progress = |writer: Writer<'_>| {
            undisturbed &= last_progress.is_none_or(|last| last == writer.map.load(PROGRESS));
            writer.show_progress();
            last_progress = Some(writer.map.load(PROGRESS));
            undisturbed
        };
        self.each_segment(&mut progress, |writer, segment| {
            note_progress(writer);
            let sound = writer.check_segment(segment, &mut check).unwrap_or(false);
            check.report.damaged_metadata += u64::from(!sound);
            // The rebuild waits until everything has been counted.
            writer.map.store(DAMAGED, 0);
            Ok(())
        })?;
        self.with_writer(|writer| {
            let report = &mut check.report;
            report.damaged_metadata += u64::from(!writer.has_sound_roots());
            if note_progress(writer) && report.is_clean() {
                report.damaged_metadata += check
                    .counts
                    .iter()
                    .filter(|&(&at, &count)| writer.map.load(at) != count)
                    .count() as u64;
                report.damaged_metadata += u64::from(check.imbalance != 0);
            }
            if report.is_clean() { Ok(()) } else { writer.rebuild() }
        })?;
        Ok(check.report)
    }
}

impl Writer<'_> {
    fn has_sound_roots(self) -> bool {
        let mut roles = Stream::ALL.map(Role::Log).into_iter().chain([Role::Free]);
        let shards = self.shape().count();
        roles.all(|role| self.next_in_queue(role, Segment::NONE).is_ok())
            && Stream::ALL.iter().all(|&stream| self.has_sound_head(stream))
            && shards != 0
            && (0..shards).all(|number| self.shard_numbered(number).is_ok())
    }

    fn has_sound_head(self, stream: Stream) -> bool {
        let head = self.map.load(stream.head());
        let is_open = |open| self.label(open).role() == Role::Log(stream);
        head == 0
            || (head.is_multiple_of(8)
                && self.data_segment(head / SEGMENT as u64).is_some_and(is_open))
    }

    fn check_segment(self, segment: Segment, check: &mut Check) -> Result<bool> {
        let role = self.label(segment).role();
        match role {
            Role::Free => {
                *check.counts.entry(FREE_SEGMENTS).or_default() += 1;
                self.next_in_queue(role, segment).map(|_| true)
            }
            Role::Chain => {
                let owner = self.chain_owner(segment)?;
                let generation = (self.map.load(owner.chain_word()) >> 32) as u32;
                Ok(owner.form().has_chain() && generation == self.label(segment).generation())
            }
            Role::Index => self.check_shard(segment, check),
            Role::Log(stream) => {
                let sound = self.check_log(segment, stream, check);
                self.next_in_queue(role, segment).map(|_| sound)
            }
        }
    }

    fn check_log(self, segment: Segment, stream: Stream, check: &mut Check) -> bool {
        let (mut live, mut sound, mut intact) = (0, true, Vec::new());
        for record in self.scan(segment) {
            if record.segment() != segment {
                live += record.overhang();
                continue;
            }
            live += record.form().log_len() - record.overhang();
            // A damaged key is counted where its slot is checked.
            if let Some(front) = self.check_record(&record, &mut check.key, &mut check.scratch) {
                self.prefetch_place(self.placement_of(&record, front.hash));
                intact.push((record, front));
            } else if self.open_record(&record, &mut check.key).is_some() {
                check.report.damaged_entries += 1;
            }
        }
        let mut sums = [0; 5];
        for (record, front) in intact {
            let Ok(located) = self.located(record, front) else {
                sound = false;
                continue;
            };
            check.imbalance =
                check.imbalance.wrapping_add(self.imbalance(&record, located.membership));
            let (space, size, orphan) = (
                record.form().space(),
                record.form().size() as u64,
                located.membership == Membership::Orphan,
            );
            let is_entry = !orphan && matches!(space, Space::Cache | Space::Typed | Space::Raw);
            let amounts = [
                is_entry.into(),
                (space == Space::Raw).into(),
                (space == Space::Lease).into(),
                size,
                size * u64::from(orphan),
            ];
            sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
        }
        for (at, sum) in
            [ENTRIES, RAW_ENTRIES, LEASES, stream.bytes(), ORPHAN_BYTES].into_iter().zip(sums)
        {
            *check.counts.entry(at).or_default() += sum;
        }
        check.report.entries += sums[0];
        sound && live as u64 == self.map.load(segment.field(Column::Live))
    }

    fn check_shard(self, segment: Segment, check: &mut Check) -> Result<bool> {
        let (number, shape) = (self.label(segment).successor() as usize, self.shape());
        let mut sound = number < shape.count() && self.shard_numbered(number)? == Shard(segment);
        let slots: Vec<Slot> = Shard(segment)
            .slots()
            .map(|at| Slot(self.map.load(at)))
            .filter(|&slot| slot != Slot::EMPTY)
            .collect();
        for (index, slot) in slots.iter().enumerate() {
            if let Some(ahead) = slots.get(index + LOOKAHEAD) {
                self.map.prefetch_range(ahead.record_at(), 128);
            }
            if !slot.is_intact() {
                sound = false;
                continue;
            }
            let placement = |record: Record| {
                Some(self.placement_of(&record, self.open_record(&record, &mut check.key)?.0.hash))
            };
            match self.sealed_record_at(slot.record_at()).ok().and_then(placement) {
                Some(hash) => {
                    sound &= tag(hash) == slot.tag()
                        && Shape::number(shape.node(position(hash))) == number
                }
                None => check.report.damaged_entries += 1,
            }
        }
        *check.counts.entry(SLOTS_USED).or_default() += slots.len() as u64;
        Ok(sound)
    }
}
