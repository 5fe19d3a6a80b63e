//! The stored results of a compile: here, from other checkouts, from remotes and from earlier releases.

mod action;
mod checkouts;
mod upgrade;

pub use action::Stored;
pub use checkouts::{portable_files, reach};
