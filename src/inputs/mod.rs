//! What a compile read or looked for, and whether that still holds.

mod absent;
mod assembler;
mod check;
mod constants;
pub mod directives;
mod facts;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod isolated;
mod layout;
mod marker;
mod mentions;
mod moment;
mod mounts;
pub mod pasting;
mod platform;
pub mod pragmas;
pub mod programs;
mod records;
mod scan;
mod search;
mod stamp;
mod stamps;
mod state;
mod swaps;
pub mod text;
mod variables;

pub use absent::{AbsentNames, Unwanted, split_names};
pub use check::check_all;
pub use constants::read_constants;
pub use facts::{Change, Fact};
pub use isolated::{isolated_folder, without_isolated_folder};
pub use layout::{Definition, Dialect, Layout, LineComments, Lines, Printed};
pub use marker::LineMarker;
pub use mentions::{Mentions, Texts, plain_words};
pub use moment::Moment;
pub use platform::is_defined_on_linux;
pub use scan::{Inputs, Listing, MacroName, Reading, SourceFile, Unscanned, scan, scan_lazily, unscannable};
pub use search::{SearchPath, Searcher, Start};
pub use stamp::{FileId, Stamp};
pub use stamps::Stamps;
pub use state::{Access, State};
pub use swaps::swapped_step;
pub use variables::{NamedVariables, Purpose, Readers, Scope, Variables, is_known_tool};
