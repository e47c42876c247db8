//! A record's first words, and the sizes that follow from them. docs/formats.md has the layout.

use crate::store::DataStore;
use crate::store::entry::Space;
use crate::store::hash::mix;
use crate::store::layout::{SEGMENT, Segment};
use crate::store::lock::Writer;

/// No record starts closer than this to a segment's end, so its first words lie together.
pub const MIN_ROOM: usize = 48;
const CHECK_SHIFT: u32 = 50;

/// What a record is made of: the value's length (30 bits), the key's (16), the space (3) and
/// whether a scope word follows (1).
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Form(usize);

impl Form {
    #[inline(always)]
    pub fn new(space: Space, scoped: bool, key_len: usize, value_len: usize) -> Self {
        // The lengths are in range. Masking them lets the compiler see through the accessors.
        let lengths = (value_len % (1 << 30)) | usize::from(key_len as u16) << 30;
        Self(lengths | (space as usize) << 46 | usize::from(scoped) << 49)
    }

    #[inline(always)]
    pub fn word(self) -> u64 {
        self.0 as u64
    }

    /// Numbers that name no space fail their seal and their checksum, whatever they pass for.
    #[inline(always)]
    pub fn space(self) -> Space {
        match self.0 >> 46 & 7 {
            1 => Space::Cache,
            2 => Space::Typed,
            3 | 5 | 7 => Space::Lease,
            6 => Space::Namespace,
            _ => Space::Raw,
        }
    }

    #[inline(always)]
    pub fn is_in(self, space: Space) -> bool {
        self.0 >> 46 & 7 == space as usize
    }

    #[inline(always)]
    pub fn is_scoped(self) -> bool {
        self.0 >> 49 & 1 == 1
    }

    #[inline(always)]
    pub fn key_len(self) -> usize {
        usize::from((self.0 >> 30) as u16)
    }

    #[inline(always)]
    pub fn value_len(self) -> usize {
        self.0 % (1 << 30)
    }

    #[inline(always)]
    pub fn has_header(self) -> bool {
        self.0 >> 46 & 1 == 1
    }

    /// The key, the header if any, and the value.
    #[inline(always)]
    pub fn body_len(self) -> usize {
        self.key_len() + usize::from(self.has_header()) * 32 + self.value_len()
    }

    /// The words before the key, less a chain's.
    #[inline(always)]
    pub fn plain_head_len(self) -> usize {
        16 + usize::from(self.is_scoped()) * 8 + usize::from(self.is_in(Space::Namespace)) * 16
    }

    #[inline(always)]
    pub fn has_chain(self) -> bool {
        self.plain_head_len() + self.body_len() > SEGMENT
    }

    #[inline(always)]
    pub fn fits_segment_at(self, at: usize) -> bool {
        at % SEGMENT + self.plain_head_len() + self.body_len() <= SEGMENT
    }

    /// The words before the key, which always lie in one segment.
    #[inline(always)]
    pub fn head_len(self) -> usize {
        self.plain_head_len() + usize::from(self.has_chain()) * 8
    }

    /// The whole segments that hold what the log does not.
    #[inline(always)]
    pub fn chain_len(self) -> usize {
        (self.head_len() + self.body_len() - 1) / SEGMENT
    }

    /// The bytes in the log: at most a segment's worth, in one piece or two.
    #[inline(always)]
    pub fn log_len(self) -> usize {
        let mut len = self.plain_head_len() + self.body_len();
        if self.has_chain() {
            std::hint::cold_path();
            len = self.head_len() + self.body_len().saturating_sub(self.chain_len() * SEGMENT);
        }
        (len + 7) & !7
    }

    /// All the space that the record takes.
    #[inline(always)]
    pub fn size(self) -> usize {
        if self.has_chain() { self.log_len() + self.chain_len() * SEGMENT } else { self.log_len() }
    }
}

/// A record's first two words, as they were loaded or are about to be stored.
#[derive(Clone, Copy)]
pub struct Record {
    pub at: usize,
    /// The form, and 14 bits of the front's sum.
    pub first: u64,
    /// The checksum of everything (low half), and the seal that ties it to this place (high half).
    /// It changes when the record is killed, before any of its space is reused.
    pub second: u64,
}

impl Record {
    /// A record that is yet to be placed and sealed.
    #[inline(always)]
    pub fn unplaced(form: Form, front_sum: u64, value_sum: u64) -> Self {
        let first = form.word() | front_sum >> CHECK_SHIFT << CHECK_SHIFT;
        Self { at: 0, first, second: u64::from(mix(front_sum, value_sum) as u32) }
    }

    #[inline(always)]
    pub fn form(&self) -> Form {
        Form(self.first as usize % (1 << CHECK_SHIFT))
    }

    #[inline(always)]
    pub fn front_matches(&self, front_sum: u64) -> bool {
        (self.first ^ front_sum) >> CHECK_SHIFT == 0
    }

    #[inline(always)]
    pub fn checksum_matches(&self, front_sum: u64, value_sum: u64) -> bool {
        self.second as u32 == mix(front_sum, value_sum) as u32
    }

    #[inline(always)]
    pub fn segment(&self) -> Segment {
        Segment::containing(self.at)
    }

    /// The bytes that run on into the successor segment.
    #[inline(always)]
    pub fn overhang(&self) -> usize {
        (self.at % SEGMENT + self.form().log_len()).saturating_sub(SEGMENT)
    }

    /// The offset of the word that names its chain, if it has one.
    pub fn chain_word(&self) -> usize {
        self.at + self.form().head_len() - 8
    }

    #[inline(always)]
    fn death_mark(&self, generation: u32) -> u64 {
        mix(self.first, (self.at as u64).rotate_left(32) ^ u64::from(generation))
    }

    /// The second word of this record alive in a segment of that generation.
    #[inline(always)]
    pub fn sealed(&self, generation: u32) -> u64 {
        let checksum = u64::from(self.second as u32);
        (self.death_mark(generation) >> 32 ^ checksum) << 32 | checksum
    }

    /// Whether it was killed. Its form is then still good for skipping it.
    #[inline(always)]
    pub fn is_dead(&self, generation: u32) -> bool {
        self.second == self.death_mark(generation)
    }
}

impl DataStore {
    /// Whatever stands at an offset that came from the file, if it could be a record.
    #[inline(always)]
    pub(in crate::store) fn record_at(&self, at: usize) -> Option<Record> {
        if at % SEGMENT > SEGMENT - MIN_ROOM || at / SEGMENT >= self.segments() {
            return None;
        }
        // The second word is stored last, so a reader loads it first.
        let second = self.map.load(at + 8);
        let record = Record { at, first: self.map.load(at), second };
        (record.form().value_len() / SEGMENT < self.segments()).then_some(record)
    }

    /// The id of its namespace, or its space's default scope.
    #[inline(always)]
    pub(in crate::store) fn scope_of(&self, record: &Record) -> u64 {
        if record.form().is_scoped() { self.map.load(record.at + 16) } else { 0 }
    }

    /// Whether it is alive, and so whether everything copied from it since it was loaded is its own.
    #[inline(always)]
    pub(in crate::store) fn is_unchanged(&self, record: &Record) -> bool {
        self.map.reload(record.at + 8) == record.second
    }

    /// The live record at an offset that derived data points to.
    #[inline(always)]
    pub(in crate::store) fn sealed_record_at(&self, at: usize) -> crate::Result<Record> {
        self.record_at(at)
            .filter(|record| self.is_sealed(record))
            .ok_or_else(|| self.damage("a record"))
    }

    #[inline(always)]
    pub(in crate::store) fn is_sealed(&self, record: &Record) -> bool {
        record.second == record.sealed(self.label(record.segment()).generation())
    }
}

impl Writer<'_> {
    #[inline(always)]
    pub(in crate::store) fn death_mark(self, record: &Record) -> u64 {
        record.death_mark(self.label(record.segment()).generation())
    }

    /// Kills a record in place, so that no rebuild can bring it back.
    #[inline(always)]
    pub(in crate::store) fn kill(self, record: &Record) {
        self.map.store(record.at + 8, self.death_mark(record));
    }
}
