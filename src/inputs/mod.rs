//! What a compile read or looked for, and whether that still holds.

mod assembler;
mod check;
pub mod directives;
mod facts;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod layout;
mod marker;
mod scan;
mod search;
mod stamp;
mod stamps;
pub mod text;

pub use check::check_all;
pub use facts::{Change, Fact};
pub use layout::{Spacing, layout_digest};
pub use marker::LineMarker;
pub use scan::{Inputs, Listing, Reading, SourceFile, Unscanned, scan};
pub use search::{SearchPath, Searcher, Start};
pub use stamp::{Moment, Stamp};
pub use stamps::Stamps;
