//! Making room for a write: by reusing garbage if that is cheap, else by growing, else by evicting.

use super::evacuate::RIPE_BYTES;
use super::pool::RESERVE;
use super::survey::Candidate;
use crate::error::{Error, ErrorKind, Result, fail};
use crate::store::DataStore;
use crate::store::index::SLOTS_PER_SHARD;
use crate::store::layout::control::{CROWDED_AT, EVICTION, NEIGHBOURS, ORPHAN_BYTES, RAW_ENTRIES};
use crate::store::layout::{SEGMENT, fixed_segments, segments_within};
use crate::store::lock::Writer;
use crate::store::log::{Form, MIN_ROOM, Stream};
use crate::store::namespace::Namespace;

/// At caps from here on, each write does one small step ahead of need, so none does many.
const WORK_AHEAD_FROM: usize = (8 << 20) / SEGMENT;
const WORK_AHEAD: usize = 3;
/// Steps without a gain before a write stops moving garbage around, and before it stops sparing
/// entries that were read.
const COMPACTING_PATIENCE: usize = 64;
const SPARING_PATIENCE: usize = 1024;

/// One write's search for room.
struct Search {
    incoming: usize,
    now_ms: u64,
    /// Steps since the free pool last reached a new high.
    fruitless: usize,
    /// Why the file could not grow.
    refusal: Option<Error>,
}

impl DataStore {
    /// Refuses, before anything is evicted, what would not fit even then.
    pub(in crate::store) fn check_fits_beside_raw(&self, incoming: usize) -> Result<()> {
        let limit = segments_within(self.cap);
        // A sixteenth stays spare, so that compacting raw segments always gains something.
        let usable =
            (limit - fixed_segments(limit) - RESERVE - Stream::ALL.len()) * SEGMENT / 16 * 15;
        let shards = self.map.load(RAW_ENTRIES) / (SLOTS_PER_SHARD as u64 * 7 / 8) + 1;
        let raw = self
            .map
            .load(Stream::Raw.bytes())
            .saturating_add(shards.saturating_mul(SEGMENT as u64));
        if raw.saturating_add(incoming as u64) > usable as u64 {
            return fail!(
                Full,
                "raw entries, which are never evicted, leave no room under the cap of {} bytes",
                self.cap
            );
        }
        Ok(())
    }

    /// What the entries not known to be dead take, with the index.
    pub(in crate::store) fn live_bytes(&self) -> u64 {
        let records = Stream::ALL
            .iter()
            .fold(0u64, |sum, stream| sum.saturating_add(self.map.load(stream.bytes())));
        let index = (self.shape().count() * SEGMENT) as u64;
        records.saturating_sub(self.map.load(ORPHAN_BYTES)).saturating_add(index)
    }
}

impl Writer<'_> {
    /// Sees to it that a record, and its namespace's, can be appended and indexed.
    #[inline(always)]
    pub(in crate::store) fn make_room(
        self,
        stream: Stream,
        form: Form,
        namespace: Option<&Namespace>,
        now_ms: u64,
    ) -> Result<()> {
        let namespace_len =
            namespace.map_or(0, |namespace| namespace.record_form().log_len() + MIN_ROOM);
        let (log_len, free) = (form.log_len() + namespace_len, self.free_segments());
        let has_room = free >= RESERVE + WORK_AHEAD + form.chain_len()
            || (free >= RESERVE + form.chain_len()
                && log_len <= self.room(stream)
                && !self.works_ahead());
        if has_room && stream != Stream::Raw && !self.index_is_full() {
            return Ok(());
        }
        self.make_room_slowly(stream, log_len, form.chain_len(), now_ms)
    }

    #[inline(always)]
    fn works_ahead(self) -> bool {
        !self.can_grow() && self.segments() >= WORK_AHEAD_FROM
    }

    #[inline(never)]
    fn make_room_slowly(
        self,
        stream: Stream,
        log_len: usize,
        chain_len: usize,
        now_ms: u64,
    ) -> Result<()> {
        let incoming = log_len + chain_len * SEGMENT;
        let goal = || {
            let room = self.room(stream);
            RESERVE
                + chain_len
                + log_len.saturating_sub(room).div_ceil(SEGMENT)
                + usize::from(self.index_is_full())
        };
        self.check_fits_beside_raw(incoming)?;
        if self.works_ahead() && self.free_segments() < RESERVE + WORK_AHEAD {
            self.reclaim_step(&mut Search { incoming, now_ms, fruitless: 0, refusal: None })?;
        }
        self.reclaim_until(goal, incoming, now_ms)?;
        if self.index_is_full() {
            self.split_shard()?;
        }
        Ok(())
    }

    /// Reclaims until `goal()` segments are free.
    pub(super) fn reclaim_until(
        self,
        goal: impl Fn() -> usize,
        incoming: usize,
        now_ms: u64,
    ) -> Result<()> {
        let mut search = Search { incoming, now_ms, fruitless: 0, refusal: None };
        let mut most_free = self.free_segments();
        while self.free_segments() < goal() {
            // Ruthless eviction ends in a gain unless the counts that guide it are wrong.
            let endless = search.fruitless > 2 * SPARING_PATIENCE + self.segments() * 32;
            if endless || !self.reclaim_step(&mut search)? {
                let eviction =
                    if self.map.load(EVICTION) == 0 { ", and eviction is off" } else { "" };
                let at_cap =
                    format_args!("the store is at its cap of {} bytes{eviction}", self.cap);
                return Err(search.refusal.unwrap_or_else(|| Error::new(ErrorKind::Full, at_cap)));
            }
            search.fruitless =
                if self.free_segments() > most_free { 0 } else { search.fruitless + 1 };
            most_free = most_free.max(self.free_segments());
        }
        Ok(())
    }

    /// Takes the cheapest step towards a free segment. False if there is none.
    fn reclaim_step(self, search: &mut Search) -> Result<bool> {
        if self.index_is_sparse() {
            self.merge_shards()?;
            return Ok(true);
        }
        if self.can_grow() && search.refusal.is_none() {
            if !self.reuse_cheaply(search)? {
                search.refusal = self.grow().err();
            }
            return Ok(true);
        }
        if search.fruitless < COMPACTING_PATIENCE && self.collect_garbage(search)? {
            return Ok(true);
        }
        let Some(stream) = self.stream_to_evict(search) else { return Ok(false) };
        self.evict_some(stream, search.now_ms, search.fruitless > SPARING_PATIENCE).map(|()| true)
    }

    /// At the cap: frees what garbage it can, unless evicting is both allowed and much cheaper.
    fn collect_garbage(self, search: &Search) -> Result<bool> {
        // The sixteenth above 75% covers what may have expired unseen.
        let is_crowded = || {
            self.live_bytes().saturating_add(search.incoming as u64) > self.cap / 16 * 13
                && self.stream_to_evict(search).is_some()
        };
        if is_crowded() && self.is_known_to_be_full(search.now_ms) {
            return Ok(false);
        }
        let spare_oldest = is_crowded();
        let survey = self.survey(search.now_ms, SEGMENT / 4, spare_oldest)?;
        if survey.freed || is_crowded() != spare_oldest {
            return Ok(true);
        }
        let worthwhile = |best: &Candidate| match spare_oldest {
            true => best.garbage >= SEGMENT / 4 || survey.littered,
            false => best.garbage >= RIPE_BYTES / 4,
        };
        let Some(best) = survey.best.filter(worthwhile) else {
            self.map.store(CROWDED_AT, search.now_ms);
            return Ok(false);
        };
        let victim = self.indebted_neighbour().unwrap_or(best);
        self.evacuate(victim.segment, victim.stream, search.now_ms).map(|()| true)
    }

    /// Before the file grows: frees a sampled segment that is mostly garbage. Moving less of it is
    /// worth a larger file, up to 1.75 times the live data.
    fn reuse_cheaply(self, search: &Search) -> Result<bool> {
        if self.is_small_file()
            || self.free_segments() < RESERVE
            || search.fruitless >= COMPACTING_PATIENCE
        {
            return Ok(false);
        }
        let bloated = self.live_bytes() < (self.segments() * SEGMENT / 7 * 4) as u64;
        let good = if bloated { SEGMENT / 2 } else { SEGMENT / 4 * 3 };
        let survey = self.survey(search.now_ms, good, false)?;
        match survey.best.filter(|best| !survey.freed && best.garbage >= good) {
            Some(best) => self.evacuate(best.segment, best.stream, search.now_ms).map(|()| true),
            None => Ok(survey.freed),
        }
    }

    /// A small file grows rather than move anything, so that its records have time to die.
    fn is_small_file(self) -> bool {
        ((self.segments() * SEGMENT) as u64) < (self.cap / 16).clamp(4 << 20, 12 << 20)
    }

    /// Whether a survey would only repeat the last one's finding that there is little garbage.
    fn is_known_to_be_full(self, now_ms: u64) -> bool {
        let used =
            self.segments().saturating_sub(self.free_segments() + fixed_segments(self.segments()));
        self.map.load(CROWDED_AT) == now_ms
            && !self.has_many_orphans()
            && self.live_bytes() > (used * SEGMENT / 16 * 15) as u64
    }

    /// An evacuation can take more from the reserve than it frees, by moving records that hang over
    /// the segment's ends. Going on to the segments they left keeps that debt from adding up.
    fn indebted_neighbour(self) -> Option<Candidate> {
        let neighbours =
            [NEIGHBOURS, NEIGHBOURS + 8].into_iter().filter(|_| self.free_segments() < RESERVE);
        let candidates =
            neighbours.filter_map(|at| self.candidate(self.data_segment(self.map.load(at))?));
        candidates
            .max_by_key(|candidate| candidate.garbage)
            .filter(|candidate| candidate.garbage >= MIN_ROOM)
    }

    /// `None` if eviction is off, if it is the disk that is full, or if only raw entries are left.
    fn stream_to_evict(self, search: &Search) -> Option<Stream> {
        self.overlong_stream().filter(|_| self.map.load(EVICTION) != 0 && search.refusal.is_none())
    }
}
