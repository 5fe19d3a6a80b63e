//! What a compile read or looked for, and whether that still holds.

mod check;
pub mod directives;
mod facts;
mod layout;
mod search;
mod stamps;
mod trace;

pub use check::check_all;
pub use facts::{Change, Fact};
pub use layout::{Spacing, layout_digest};
pub use search::{SearchPath, Searcher, Start};
pub use stamps::{Moment, Stamp, Stamps};
pub use trace::{Inputs, Listing, Reading, SourceFile, Untraced, trace};
