//! What a segment is for.

use crate::store::DataStore;
use crate::store::layout::{Column, Segment, control};

/// A sequence of log segments that is appended to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    /// New entries, which are evicted unless they are read.
    Probation,
    /// Entries that were read while on probation.
    Main,
    /// Raw entries, which are never evicted.
    Raw,
}

impl Stream {
    pub const ALL: [Self; 3] = [Self::Probation, Self::Main, Self::Raw];

    #[inline(always)]
    pub fn head(self) -> usize {
        control::HEADS + self as usize * 8
    }

    #[inline(always)]
    pub fn bytes(self) -> usize {
        control::STREAM_BYTES + self as usize * 8
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Free,
    Log(Stream),
    /// A whole segment of one large record.
    Chain,
    Index,
}

/// Role (4 bits), successor (28) and generation (32), from the lowest bit up.
#[derive(Clone, Copy)]
pub struct Label(pub u64);

impl Label {
    const SUCCESSOR: u64 = 0xffff_fff0;

    pub fn new(role: Role, generation: u32) -> Self {
        Self(u64::from(generation) << 32).with_role(role)
    }

    #[inline(always)]
    pub fn role(self) -> Role {
        match self.0 & 15 {
            1 => Role::Log(Stream::Probation),
            2 => Role::Log(Stream::Main),
            3 => Role::Log(Stream::Raw),
            4 => Role::Chain,
            5 => Role::Index,
            _ => Role::Free,
        }
    }

    pub fn with_role(self, role: Role) -> Self {
        let code = match role {
            Role::Free => 0,
            Role::Log(stream) => 1 + stream as u64,
            Role::Chain => 4,
            Role::Index => 5,
        };
        Self(self.0 & !15 | code)
    }

    /// Log: where the last record runs on. Chain: the next link. Index: the shard's number.
    #[inline(always)]
    pub fn successor(self) -> u64 {
        (self.0 & Self::SUCCESSOR) >> 4
    }

    pub fn with_successor(self, successor: usize) -> Self {
        Self(self.0 & !Self::SUCCESSOR | (successor as u64) << 4)
    }

    /// Differs for each use of a segment, so that no record of an earlier use passes its seal.
    #[inline(always)]
    pub fn generation(self) -> u32 {
        (self.0 >> 32) as u32
    }
}

/// How a log segment begins.
#[derive(Clone, Copy)]
pub struct Lead {
    /// The offset of the live record that runs in from another segment, or 0.
    pub record: usize,
    /// Bytes at the start that no scan needs to look at.
    pub skip: usize,
}

impl Lead {
    pub fn word(self) -> u64 {
        (self.record | self.skip << 40) as u64
    }
}

impl DataStore {
    #[inline(always)]
    pub(in crate::store) fn label(&self, segment: Segment) -> Label {
        Label(self.map.load(segment.field(Column::Label)))
    }

    #[inline(always)]
    pub(in crate::store) fn successor(&self, segment: Segment) -> Option<Segment> {
        self.data_segment(self.label(segment).successor())
    }

    pub(in crate::store) fn lead(&self, segment: Segment) -> Lead {
        let word = self.map.load(segment.field(Column::Lead)) as usize;
        Lead { record: word % (1 << 40), skip: word >> 40 }
    }

    #[inline(always)]
    pub(in crate::store) fn live_in(&self, segment: Segment) -> usize {
        self.map.load(segment.field(Column::Live)) as u32 as usize
    }

    /// Whether a stream is appending to it.
    #[inline(always)]
    pub(in crate::store) fn is_head(&self, segment: Segment, stream: Stream) -> bool {
        Segment::containing(self.map.load(stream.head()) as usize) == segment
    }
}
