//! The log: records, and the segments that hold them.

mod append;
mod body;
mod chain;
mod label;
mod record;
mod scan;

pub use body::{Body, Front};
pub use label::{Label, Lead, Role, Stream};
pub use record::{Form, MIN_ROOM, Record};
pub use scan::Scan;
