//! A record's key, header and value, wherever their pieces lie.

use super::record::{Form, Record};
use crate::format::header::EntryHeader;
use crate::format::typed;
use crate::store::DataStore;
use crate::store::entry::Space;
use crate::store::hash::{BLOCK, mix};
use crate::store::layout::{SEGMENT, Segment};
use crate::sys::output::Output;

/// What is copied of a large value before it is summed: enough for memory to stream at full speed,
/// and little enough to be summed from the second-level cache.
const STRIDE: usize = 32 * BLOCK;
/// What memory can deliver while a block is summed.
const FETCH_PER_BLOCK: usize = BLOCK / 2;

/// Walks a body from its start. Methods give `None` where a link leads nowhere.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    store: &'a DataStore,
    at: usize,
    /// What is left of the piece at `at`.
    piece_len: usize,
    /// What is left in the log after that piece.
    overhang: usize,
    /// The offset of the chain's word, until the chain is entered.
    chain_word: usize,
    /// Set only where the compiler can see it, and so drop the code for other bodies.
    is_one_piece: bool,
}

/// What comes before a value, checked against the first word.
#[derive(Clone, Copy)]
pub struct Front {
    /// The hash of the space, scope and key.
    pub hash: u64,
    pub header: EntryHeader,
    pub sum: u64,
}

impl Front {
    /// `header` is all zeros in a space that has none.
    #[inline(always)]
    pub fn new(form: Form, hash: u64, header: &[u8; EntryHeader::LEN]) -> Self {
        let [a, b, c, d] =
            std::array::from_fn(|index| u64::from_le_bytes(header.as_chunks().0[index]));
        let sum = mix(mix(hash ^ a, b) ^ form.word(), c ^ d.rotate_left(32));
        Self { hash, header: EntryHeader::from_bytes(header), sum }
    }
}

impl Body<'_> {
    /// Takes up to `wanted` bytes that lie together, and gives their offset and length.
    #[inline(always)]
    pub fn piece(&mut self, wanted: usize) -> Option<(usize, usize)> {
        if self.piece_len == 0 {
            self.follow_link()?;
        }
        let (at, len) = (self.at, wanted.min(self.piece_len));
        self.at += len;
        self.piece_len -= len;
        Some((at, len))
    }

    /// The offset of the next `len` bytes, if they lie together.
    #[inline(always)]
    fn whole(&mut self, len: usize) -> Option<usize> {
        if !self.is_one_piece {
            self.piece_len = self.piece_len.checked_sub(len)?;
        }
        self.at += len;
        Some(self.at - len)
    }

    #[inline(always)]
    fn follow_link(&mut self) -> Option<()> {
        let current = Segment::containing(self.at - 1);
        let (next, len) = if self.overhang != 0 {
            (self.store.successor(current)?, std::mem::take(&mut self.overhang))
        } else if self.chain_word != 0 {
            let word = self.store.map.load(std::mem::take(&mut self.chain_word));
            (self.store.data_segment(u64::from(word as u32))?, SEGMENT)
        } else {
            (self.store.successor(current)?, SEGMENT)
        };
        (self.at, self.piece_len) = (next.start(), len);
        Some(())
    }

    /// Calls `each` with the offset of every piece of the next `len` bytes, and its place in them.
    #[inline(always)]
    pub fn pieces(
        &mut self,
        len: usize,
        mut each: impl FnMut(usize, std::ops::Range<usize>),
    ) -> Option<()> {
        if let Some(at) = self.whole(len) {
            each(at, 0..len);
            return Some(());
        }
        std::hint::cold_path();
        *self = Self { is_one_piece: false, ..self.scattered(len, each)? };
        Some(())
    }

    /// Takes a copy, so that the body of a record in one piece can stay in registers.
    #[inline(never)]
    fn scattered(
        mut self,
        len: usize,
        mut each: impl FnMut(usize, std::ops::Range<usize>),
    ) -> Option<Self> {
        let mut done = 0;
        while done < len {
            let (at, piece_len) = self.piece(len - done)?;
            each(at, done..done + piece_len);
            done += piece_len;
        }
        Some(self)
    }

    #[inline(always)]
    pub fn equals(&mut self, bytes: &[u8]) -> Option<bool> {
        let (map, mut equal) = (&self.store.map, true);
        self.pieces(
            bytes.len(),
            #[inline(always)]
            |at, part| equal &= map.equals(at, &bytes[part]),
        )?;
        Some(equal)
    }

    #[inline(always)]
    pub fn read(&mut self, into: &mut [u8]) -> Option<()> {
        let map = &self.store.map;
        self.pieces(
            into.len(),
            #[inline(always)]
            |at, part| map.read(at, &mut into[part]),
        )
    }

    #[inline(always)]
    pub fn write(&mut self, bytes: &[u8]) -> Option<()> {
        let map = &self.store.map;
        self.pieces(
            bytes.len(),
            #[inline(always)]
            |at, part| map.write(at, &bytes[part]),
        )
    }

    /// Reads the header that follows the key, and checks the front against the record.
    #[inline(always)]
    pub fn front(&mut self, record: &Record, form: Form, hash: u64) -> Option<Front> {
        let mut header = [0; EntryHeader::LEN];
        if form.has_header() {
            self.read(&mut header)?;
        }
        let mut front = Front::new(form, hash, &header);
        if form.is_in(Space::Typed) && form.value_len() >= typed::EXPIRY_LEN {
            let mut expiry = [0; typed::EXPIRY_LEN];
            { *self }.read(&mut expiry)?;
            front.header = typed::as_header(expiry);
        }
        record.front_matches(front.sum).then_some(front)
    }

    /// Copies the value out, and gives the sum of the copy.
    #[inline(always)]
    pub fn read_value(&mut self, len: usize, out: &mut Output<'_>) -> Option<u64> {
        if len <= BLOCK && (self.is_one_piece || len <= self.piece_len) {
            self.store.map.read_to(self.at, len, out);
            return Some(self.store.hasher.sum_block(len, 0, out.bytes()));
        }
        self.read_blocks(len, out)
    }

    #[inline(never)]
    fn read_blocks(mut self, len: usize, out: &mut Output<'_>) -> Option<u64> {
        let (store, mut sum) = (self.store, 0);
        { self }.pieces(len.min(2 * BLOCK), |at, part| store.map.prefetch_range(at, part.len()))?;
        for start in (0..len).step_by(STRIDE) {
            // Pieces that adjoin are copied as one.
            let (stride, mut run) = (STRIDE.min(len - start), 0..0);
            self.pieces(stride, |at, part| {
                if at != run.end {
                    store.map.read_to(run.start, run.len(), out);
                    run.start = at;
                }
                run.end = at + part.len();
            })?;
            store.map.read_to(run.start, run.len(), out);
            // Memory need not idle during the sums.
            let (mut ahead, mut left) = (self, len - start - stride);
            for block in out.bytes()[start..].chunks(BLOCK) {
                let fetch = left.min(FETCH_PER_BLOCK);
                ahead.pieces(fetch, |at, part| store.map.prefetch_range(at, part.len()))?;
                left -= fetch;
                sum = store.hasher.sum_block(len, sum, block);
            }
        }
        Some(sum)
    }

    /// The value's sum, in constant memory.
    fn sum_value(&mut self, len: usize, scratch: &mut [u8; BLOCK]) -> Option<u64> {
        (0..len.max(1)).step_by(BLOCK).try_fold(0, |sum, start| {
            let block = &mut scratch[..BLOCK.min(len - start)];
            self.read(block)?;
            Some(self.store.hasher.sum_block(len, sum, block))
        })
    }
}

impl DataStore {
    /// The body of a record of this form at `at`, if it is in one piece.
    #[inline(always)]
    pub(in crate::store) fn plain_body(&self, at: usize, form: Form) -> Option<Body<'_>> {
        form.fits_segment_at(at).then_some(self.body_start(at, form, true))
    }

    #[inline(always)]
    fn body_start(&self, at: usize, form: Form, is_one_piece: bool) -> Body<'_> {
        let (at, piece_len) = (at + form.plain_head_len(), form.body_len());
        Body { store: self, at, piece_len, overhang: 0, chain_word: 0, is_one_piece }
    }

    #[inline(always)]
    pub(in crate::store) fn body(&self, record: &Record) -> Body<'_> {
        let form = record.form();
        let mut body = self.body_start(record.at, form, false);
        if !form.fits_segment_at(record.at) {
            std::hint::cold_path();
            body.at = record.at + form.head_len();
            body.overhang = record.overhang();
            body.piece_len = form.log_len() - form.head_len() - body.overhang;
            body.chain_word = if form.has_chain() { record.chain_word() } else { 0 };
        }
        body
    }

    /// Reads a record's key into `key`, and checks its front. The body is left at the value.
    pub(in crate::store) fn open_record(
        &self,
        record: &Record,
        key: &mut Vec<u8>,
    ) -> Option<(Front, Body<'_>)> {
        let mut body = self.body(record);
        key.resize(record.form().key_len(), 0);
        body.read(key)?;
        let hash = record.form().space().hash(self.scope_of(record), self.hasher.digest(key));
        Some((body.front(record, record.form(), hash)?, body))
    }

    /// The front of a record whose every byte passes its checksum.
    pub(in crate::store) fn check_record(
        &self,
        record: &Record,
        key: &mut Vec<u8>,
        scratch: &mut [u8; BLOCK],
    ) -> Option<Front> {
        let (front, mut body) = self.open_record(record, key)?;
        let value_sum = body.sum_value(record.form().value_len(), scratch)?;
        record.checksum_matches(front.sum, value_sum).then_some(front)
    }
}
