//! Looking for garbage in a bounded sample of the segments.
//!
//! Replaced and deleted bytes are counted as they die, but expired and cleared ones are found only
//! by a sweep. A survey sweeps what it samples, so that its figures are nearly exact.

use crate::error::Result;
use crate::format::header::MAX_CLOCK_LEAD_MS;
use crate::store::layout::control::{ORPHAN_BYTES, SURVEY_CURSOR};
use crate::store::layout::{Column, SEGMENT, Segment};
use crate::store::lock::Writer;
use crate::store::log::{Role, Stream};

/// Samples come in runs of neighbours, whose words in each column share a cache line.
const RUN: usize = 8;
/// A store with no more runs than this is surveyed whole.
const RUNS: usize = 64;
/// A good segment is taken after this many samples, without waiting for a better one.
const ENOUGH_SAMPLES: usize = 17;
/// Steps of the golden ratio spread any number of samples evenly over the file.
const GOLDEN_STEP: u64 = 0x9e37_79b9_7f4a_7c15;

#[derive(Clone, Copy)]
pub struct Candidate {
    pub segment: Segment,
    pub stream: Stream,
    pub garbage: usize,
}

#[derive(Default)]
pub struct Survey {
    /// The closed log segment with the most garbage.
    pub best: Option<Candidate>,
    /// Whether more than an eighth of the sampled space was garbage.
    pub littered: bool,
    /// Whether sweeping freed a segment, which ends the survey.
    pub freed: bool,
}

impl Writer<'_> {
    /// Stops early for a segment with `good` bytes of garbage. With `spare_oldest`, the segments
    /// that eviction is working through are swept but not proposed.
    pub(super) fn survey(self, now_ms: u64, good: usize, spare_oldest: bool) -> Result<Survey> {
        let (segments, free) = (self.segments(), self.free_segments());
        let mut oldest = [Segment::NONE; 2];
        for (oldest, stream) in oldest.iter_mut().zip([Stream::Probation, Stream::Main]) {
            *oldest =
                self.next_in_queue(Role::Log(stream), Segment::NONE)?.unwrap_or(Segment::NONE);
        }
        let runs = segments.div_ceil(RUN);
        let first_run = self.next_sample(runs);
        let samples = (0..RUNS.min(runs)).flat_map(|index| {
            let run =
                if runs <= RUNS { (first_run + index) % runs } else { self.next_sample(runs) };
            (run * RUN..segments.min((run + 1) * RUN)).map(Segment)
        });
        let (mut survey, mut sampled, mut garbage) = (Survey::default(), 0, 0);
        // The oldest come first: where TTLs are alike, they are the ones that have expired.
        for (index, segment) in oldest.into_iter().chain(samples).enumerate() {
            if segment.is_fixed() || !self.sweep_if_due(segment, now_ms)? {
                continue;
            }
            if self.free_segments() > free {
                return Ok(Survey { freed: true, ..survey });
            }
            sampled += SEGMENT;
            let candidate =
                self.candidate(segment).filter(|_| !(spare_oldest && oldest.contains(&segment)));
            if let Some(candidate) = candidate {
                garbage += candidate.garbage;
                survey.best = survey
                    .best
                    .filter(|best| best.garbage >= candidate.garbage)
                    .or(Some(candidate));
            }
            if index >= ENOUGH_SAMPLES && survey.best.is_some_and(|best| best.garbage >= good) {
                break;
            }
        }
        survey.littered = garbage > sampled / 8;
        Ok(survey)
    }

    fn next_sample(self, runs: usize) -> usize {
        let cursor = self.map.load(SURVEY_CURSOR).wrapping_add(GOLDEN_STEP);
        self.map.store(SURVEY_CURSOR, cursor);
        (((cursor >> 32) * runs as u64) >> 32) as usize
    }

    /// A log segment that no stream is appending to.
    pub(super) fn candidate(self, segment: Segment) -> Option<Candidate> {
        match self.label(segment).role() {
            Role::Log(stream) if !self.is_head(segment, stream) => Some(Candidate {
                segment,
                stream,
                garbage: SEGMENT.saturating_sub(self.live_in(segment)),
            }),
            _ => None,
        }
    }

    /// Says whether the segment holds records at all.
    fn sweep_if_due(self, segment: Segment, now_ms: u64) -> Result<bool> {
        let segment = match self.label(segment).role() {
            Role::Free | Role::Index => return Ok(false),
            Role::Log(Stream::Raw) => return Ok(true),
            Role::Log(_) => segment,
            Role::Chain => self.chain_owner(segment)?.segment(),
        };
        if self.map.load(segment.field(Column::RipeAt)) <= now_ms
            || self.map.load(segment.field(Column::Newest))
                > now_ms.saturating_add(MAX_CLOCK_LEAD_MS)
            || self.has_many_orphans()
        {
            self.sweep(segment, now_ms)?;
        }
        Ok(true)
    }

    pub(super) fn has_many_orphans(self) -> bool {
        self.map.load(ORPHAN_BYTES) > (self.segments() * SEGMENT / 64) as u64
    }
}
