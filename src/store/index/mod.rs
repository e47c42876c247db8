//! The hash index: one segment for each shard, with linear probing inside it.

mod edit;
mod reshape;
mod shape;
mod slot;

pub use edit::Place;
pub use reshape::SLOTS_PER_SHARD;
pub use shape::{Shape, position};
#[cfg(test)]
pub use slot::SLOTS;
pub use slot::{Probe, Shard, Slot, USED, tag};
