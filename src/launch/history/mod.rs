//! What is remembered of each source's latest misses, and what that says about the next.

mod cause;
mod ledger;
mod note;

pub use note::History;
