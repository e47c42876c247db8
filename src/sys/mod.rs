//! Operating-system calls and raw memory, Linux and macOS side by side.
#![allow(unsafe_code)]

pub mod faults;
pub mod file;
pub mod fork;
pub mod output;
pub mod presence;
pub mod sigpipe;
pub mod time;

/// Eight bytes from the system's random source.
pub fn random() -> crate::error::Result<u64> {
    getrandom::u64().or_else(|error| crate::error::fail!(Io, "no random numbers: {error}"))
}
