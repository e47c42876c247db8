//! Tests that need the store's insides: forced collisions, and faults at chosen points.

mod damage;
mod histories;
#[cfg(loom)]
mod interleavings;
mod kills;
mod model;
mod power;
#[cfg(target_os = "linux")]
mod processes;
#[cfg(target_os = "linux")]
mod resources;
mod rig;
#[cfg(target_os = "linux")]
mod soak;
