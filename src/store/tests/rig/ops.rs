//! Seeded streams of operations.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Space {
    Plain,
    Named(u8),
    Typed,
    Raw,
}

impl Space {
    pub const NAMESPACES: u8 = 4;
}

/// An entry's space and key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(pub Space, pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op {
    /// Writes the value that this version and length stand for.
    Write(Name, u64, usize),
    Read(Name),
    Delete(Name),
    /// Replaces a typed entry with one that has expired.
    Expire(u32),
    /// Clearing the plain space clears all but the raw one.
    Clear(Space),
    Compact,
    Sync,
    /// Has the index rebuilt from the log.
    Rebuild,
}

/// What a stream of operations is made of.
#[derive(Clone)]
pub struct Mix {
    pub spaces: Vec<Space>,
    pub keys: Range<u32>,
    /// Nineteen values in twenty are at most this long.
    pub usual_len: usize,
    pub longest_len: usize,
    /// Each is done about once in 400 operations.
    pub rare: Vec<Op>,
}

impl Mix {
    /// Every kind of entry and of record, filling about half of the smallest cap.
    pub fn fitting() -> Self {
        Self {
            spaces: vec![Space::Plain, Space::Named(0), Space::Named(1), Space::Typed, Space::Raw],
            keys: 0..40,
            usual_len: 2000,
            longest_len: 24_000,
            rare: vec![Op::Clear(Space::Named(0))],
        }
    }

    /// More cache entries than the smallest cap holds, beside a few raw ones.
    pub fn overflowing() -> Self {
        let mut mix =
            Self { keys: 0..100, usual_len: 4000, longest_len: 40_000, ..Self::fitting() };
        mix.spaces.extend([Space::Named(2), Space::Named(3)]);
        mix
    }

    /// Enough small entries for several shards.
    pub fn numerous() -> Self {
        Self { keys: 0..800, usual_len: 40, longest_len: 400, rare: Vec::new(), ..Self::fitting() }
    }

    pub fn with_rare(mut self, rare: &[Op]) -> Self {
        self.rare.extend(rare);
        self
    }

    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.spaces.iter().flat_map(|&space| self.keys.clone().map(move |key| Name(space, key)))
    }

    pub fn any_name(&self, random: &mut fastrand::Rng) -> Name {
        Name(self.spaces[random.usize(..self.spaces.len())], random.u32(self.keys.clone()))
    }

    /// The same seed gives the same operations.
    pub fn ops(&self, seed: u64) -> impl Iterator<Item = Op> + use<> {
        let (mix, mut random) = (self.clone(), fastrand::Rng::with_seed(seed));
        std::iter::repeat_with(move || {
            let name = mix.any_name(&mut random);
            let longest = if random.u8(..20) == 0 { mix.longest_len } else { mix.usual_len };
            match random.usize(..400) {
                rare if rare < mix.rare.len() => mix.rare[rare],
                ..280 => Op::Write(name, random.u64(..), random.usize(..=longest)),
                280..300 if name.0 == Space::Typed => Op::Expire(name.1),
                280..350 => Op::Read(name),
                _ => Op::Delete(name),
            }
        })
    }
}
