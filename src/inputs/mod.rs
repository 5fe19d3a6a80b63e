//! What a compile read or looked for, and whether that still holds.

mod facts;
mod stamps;

pub use facts::{Change, Fact, check_all};
pub use stamps::{Moment, Stamp, Stamps};
