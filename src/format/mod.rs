//! Byte layouts that other programs rely on.

pub mod counter;
pub mod header;
pub mod typed;
