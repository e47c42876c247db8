//! Space: the pool of free segments, and how it is refilled.

mod compact;
mod evacuate;
mod pool;
mod probation;
mod reclaim;
mod survey;

pub use pool::RESERVE;
