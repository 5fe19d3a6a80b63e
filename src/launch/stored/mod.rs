//! The stored results of a compile: here, from other checkouts, from remotes and from earlier releases.

mod action;
mod checkouts;
mod outputs;
mod upgrade;

pub use action::Stored;
pub use checkouts::{portable_files, reach};
pub use outputs::{read_parts, shows_more_than_tokens};
