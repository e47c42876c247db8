//! Where everything is in the file. docs/design.md explains why.

/// The unit in which the file is divided.
pub const SEGMENT: usize = 16 << 10;
/// The segments that one table describes.
pub const GROUP: usize = 256;
/// The file grows and shrinks in these steps, the size of a huge page.
pub const CHUNK: usize = 2 << 20;

/// The number of a segment. 0 holds the superblock, so it also serves as "none".
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Segment(pub usize);

/// A column of a group's table: one word for each of its segments.
#[derive(Clone, Copy)]
pub enum Column {
    /// Role, successor and generation. The only column that a rebuild reads.
    Label,
    /// Bytes that indexed records take here.
    Live,
    /// Log: the neighbours in its queue. Chain: the chain's first segment.
    Links,
    /// Log: where a scan starts, and the record that runs in from another segment.
    /// First of a chain: the record that owns it.
    Lead,
    /// When enough will have expired here to be worth a sweep.
    RipeAt,
    /// The latest creation time of an expiring record here.
    Newest,
    /// Not about this segment: the directory entry with the same number.
    Directory,
}

impl Segment {
    pub const NONE: Self = Self(0);

    #[inline(always)]
    pub fn containing(offset: usize) -> Self {
        Self(offset / SEGMENT)
    }

    #[inline(always)]
    pub fn start(self) -> usize {
        self.0 * SEGMENT
    }

    #[inline(always)]
    pub fn end(self) -> usize {
        self.start() + SEGMENT
    }

    /// Whether it is the superblock's or a table, which hold no records or slots.
    #[inline(always)]
    pub fn is_fixed(self) -> bool {
        self.0 == 1 || self.0.is_multiple_of(GROUP)
    }

    /// The offset of its word in a column.
    #[inline(always)]
    pub fn field(self, column: Column) -> usize {
        let table = Self((self.0 / GROUP * GROUP).max(1));
        table.start() + (column as usize * GROUP + self.0 % GROUP) * 8
    }
}

/// How many of the first `segments` segments are fixed.
pub fn fixed_segments(segments: usize) -> usize {
    1 + segments.div_ceil(GROUP)
}

/// The segments that a cap allows, less a margin for the file system's own extent blocks.
pub fn segments_within(cap: u64) -> usize {
    (cap - cap / 1024) as usize / SEGMENT
}

/// Offsets of the words in the control page, which holds only what a rebuild can derive.
/// What readers load is on cache lines that writers rarely store to.
pub mod control {
    pub const START: usize = 4096;
    pub const END: usize = 8192;

    const fn word(line: usize, index: usize) -> usize {
        START + line * 128 + index * 8
    }

    /// The token of the process that is writing, or 0.
    pub const LOCK: usize = word(0, 0);
    /// Counts finished steps, so that waiters can tell a slow writer from a stopped one.
    pub const PROGRESS: usize = word(0, 1);
    /// The checksum of the words from `CHECKED` on, left by a close and erased by the next writer.
    pub const RESTING: usize = word(0, 2);
    /// Set by a writer that has to wait, for a long job to see.
    pub const WAITING: usize = word(0, 3);
    /// The progress at which a waiter last got the lock.
    pub const HANDED_OVER_AT: usize = word(0, 4);
    pub const CHECKED: usize = word(0, 5);
    /// Set while a step of a dead or failed writer may be unfinished.
    pub const INTERRUPTED: usize = word(0, 5);
    /// Set by whoever meets damaged metadata, and cleared by the rebuild.
    pub const DAMAGED: usize = word(0, 6);

    /// The index's size and version.
    pub const SHAPE: usize = word(1, 0);
    /// How many segments have disk blocks.
    pub const SEGMENTS: usize = word(1, 1);
    /// The stamp: which boot and which file all derived data belongs to.
    pub const BOOT: usize = word(1, 2);
    pub const FILE: usize = word(1, 3);
    pub const EVICTION: usize = word(1, 4);
    /// Set once raw entries may have been promised to the disk.
    pub const EVER_SYNCED: usize = word(1, 5);

    /// Where each stream appends next, or 0.
    pub const HEADS: usize = word(2, 0);
    /// The bytes of the indexed records in each stream.
    pub const STREAM_BYTES: usize = word(2, 3);
    pub const SLOTS_USED: usize = word(2, 6);
    /// Entries that users can see.
    pub const ENTRIES: usize = word(2, 7);
    pub const LEASES: usize = word(2, 8);
    pub const RAW_ENTRIES: usize = word(2, 9);
    /// The bytes of indexed records whose namespace was cleared.
    pub const ORPHAN_BYTES: usize = word(2, 10);
    pub const EVICTIONS: usize = word(2, 11);
    pub const FREE_SEGMENTS: usize = word(2, 12);
    /// A counter from a random start, for generations and namespace ids.
    pub const SERIAL: usize = word(2, 13);

    /// The bytes that the probation stream may take beyond its tenth.
    pub const PROBATION_BONUS: usize = word(2, 14);

    /// The two ends of the free queue and of each stream's.
    pub const QUEUES: usize = word(3, 0);
    pub const SURVEY_CURSOR: usize = word(3, 4);
    /// The time at which a survey last found too little garbage.
    pub const CROWDED_AT: usize = word(3, 5);
    /// The two segments that the last evacuation left garbage in.
    pub const NEIGHBOURS: usize = word(3, 6);
    /// A compaction wants segments from here on left free.
    pub const FENCE: usize = word(3, 8);

    // Intents: work of several steps, which the next writer finishes.
    /// A chain that no indexed record owns.
    pub const LOOSE_CHAIN: usize = word(3, 9);
    /// A raw segment whose records were copied but not yet killed.
    pub const SETTLING: usize = word(3, 10);
    /// A shard that may hold another's slots.
    pub const RESHAPING: usize = word(3, 11);
    pub const CLEARING: usize = word(3, 12);

    /// One epoch for each stripe of namespaces, odd while one of them is being removed or moved.
    pub const EPOCHS: usize = word(4, 0);
    pub const EPOCH_STRIPES: usize = 128;

    /// The word whose store decides the current step, its new value, and the record it dooms.
    pub const COMMIT_AT: usize = word(12, 0);
    pub const COMMIT_VALUE: usize = word(12, 1);
    pub const DOOMED: usize = word(12, 2);
    pub const JOURNAL_LEN: usize = word(12, 3);
    /// Pairs of an offset and the word that was there.
    pub const JOURNAL: usize = word(12, 4);
    pub const JOURNAL_CAPACITY: usize = (END - JOURNAL) / 16;
}
