//! A record's first words, and the sizes that follow from them. docs/formats.md has the layout.

use crate::store::DataStore;
use crate::store::entry::Space;
use crate::store::hash::mix;
use crate::store::layout::{SEGMENT, Segment};
use crate::store::lock::Writer;

const CHECK_SHIFT: u32 = 50;

/// What a record is made of.
#[derive(Clone, Copy)]
pub struct Form {
    pub space: Space,
    pub scoped: bool,
    pub key_len: usize,
    pub value_len: usize,
    /// The words before the key, which always lie in one segment.
    pub head_len: usize,
    /// The bytes in the log: at most a segment's worth, in one piece or two.
    pub log_len: usize,
    /// The whole segments that hold the rest.
    pub chain_len: usize,
}

impl Form {
    #[inline(always)]
    pub fn new(space: Space, scoped: bool, key_len: usize, value_len: usize) -> Self {
        let counts = if space == Space::Namespace { 16 } else { 0 };
        let mut head_len = 16 + usize::from(scoped) * 8 + counts;
        let mut body_len = key_len + usize::from(space.has_header()) * 32 + value_len;
        let mut chain_len = 0;
        if head_len + body_len > SEGMENT {
            head_len += 8;
            chain_len = (head_len + body_len - 1) / SEGMENT;
            body_len = body_len.saturating_sub(chain_len * SEGMENT);
        }
        let log_len = (head_len + body_len + 7) & !7;
        Self { space, scoped, key_len, value_len, head_len, log_len, chain_len }
    }

    #[inline(always)]
    fn decode(word: u64) -> Option<Self> {
        let space = match word >> 46 & 7 {
            1 => Space::Cache,
            2 => Space::Typed,
            3 => Space::Raw,
            4 => Space::Namespace,
            5 => Space::Lease,
            _ => return None,
        };
        Some(Self::new(
            space,
            word >> 49 & 1 == 1,
            (word >> 30) as u16 as usize,
            word as usize % (1 << 30),
        ))
    }

    /// The first word, without its check bits.
    #[inline(always)]
    pub fn word(&self) -> u64 {
        (self.value_len
            | self.key_len << 30
            | (self.space as usize) << 46
            | usize::from(self.scoped) << 49) as u64
    }

    /// The key, the header if any, and the value.
    #[inline(always)]
    pub fn body_len(&self) -> usize {
        self.key_len + usize::from(self.space.has_header()) * 32 + self.value_len
    }

    /// All the space that the record takes.
    #[inline(always)]
    pub fn size(&self) -> usize {
        self.log_len + self.chain_len * SEGMENT
    }
}

/// A record's first two words, as they were loaded or are about to be stored.
#[derive(Clone, Copy)]
pub struct Record {
    pub at: usize,
    pub form: Form,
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
        Self { at: 0, form, first, second: u64::from(mix(front_sum, value_sum) as u32) }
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
        (self.at % SEGMENT + self.form.log_len).saturating_sub(SEGMENT)
    }

    /// The offset of the word that names its chain, if it has one.
    pub fn chain_word(&self) -> usize {
        self.at + self.form.head_len - 8
    }

    #[inline(always)]
    fn death_mark(&self, generation: u32) -> u64 {
        mix(self.first, (self.at as u64).rotate_left(32) ^ u64::from(generation))
    }

    /// The second word of this record alive in a segment of that generation.
    #[inline(always)]
    pub fn sealed(&self, generation: u32) -> u64 {
        let checksum = u64::from(self.second as u32);
        mix(self.death_mark(generation), checksum) << 32 | checksum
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
        let segments = self.segments();
        if at % SEGMENT > SEGMENT - 16 || !(2..segments).contains(&(at / SEGMENT)) {
            return None;
        }
        // The second word is stored last, so a reader loads it first.
        let second = self.map.load(at + 8);
        let first = self.map.load(at);
        let form = Form::decode(first)?;
        (at % SEGMENT + form.head_len <= SEGMENT && form.chain_len < segments).then_some(Record {
            at,
            form,
            first,
            second,
        })
    }

    /// The id of its namespace, or its space's default scope.
    #[inline(always)]
    pub(in crate::store) fn scope_of(&self, record: &Record) -> u64 {
        if record.form.scoped { self.map.load(record.at + 16) } else { 0 }
    }

    /// Whether it is alive, and so whether everything copied from it since it was loaded is its own.
    #[inline(always)]
    pub(in crate::store) fn is_unchanged(&self, record: &Record) -> bool {
        self.map.reload(record.at + 8) == record.second
    }

    /// The live record at an offset that derived data points to.
    #[inline(always)]
    pub(in crate::store) fn sealed_record_at(&self, at: usize) -> crate::Result<Record> {
        let record = self.record_at(at);
        let record = record.filter(|record| {
            record.second == record.sealed(self.label(record.segment()).generation())
        });
        record.ok_or_else(|| self.damage("a record"))
    }
}

impl Writer<'_> {
    #[inline(always)]
    pub(in crate::store) fn death_mark(&self, record: &Record) -> u64 {
        record.death_mark(self.label(record.segment()).generation())
    }

    /// Kills a record in place, so that no rebuild can bring it back.
    #[inline(always)]
    pub(in crate::store) fn kill(&self, record: &Record) {
        self.map.store(record.at + 8, self.death_mark(record));
    }
}
