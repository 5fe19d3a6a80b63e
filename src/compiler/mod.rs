//! The only module that knows a flag. A command line becomes an `Invocation`; most files here answer one
//! question about it, by the roles of its arguments and the `Quirks` of its family.

mod additions;
mod ask;
mod audit;
mod checksums;
mod clock;
mod comments;
mod database;
mod dep_request;
mod exposure;
mod family;
mod flag_files;
mod flags;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod gnu_flags;
mod gnu_table;
mod header_log;
mod invocation;
mod key_args;
mod language;
pub mod objects;
pub mod open_mpi;

mod pasted_clock;
mod pch_flags;
mod pch_quirks;
pub mod pipe;
mod precompile;
mod probe;
mod reading;
mod recognise;
mod response;
mod side_files;
mod steps;
mod streams;
mod toolchain;
mod traced_line;
mod variables;

pub use checksums::{Checksum, lacks_checksums, replace_checksums};
pub use clock::{Clock, ClockWatch, EPOCH};
pub use comments::{may_show_comments, pragmas_are_spelled_out, pragmas_hide_comments, shows_every_macro_use};
pub use database::{DatabaseEntry, read_database, read_links, sample};
pub use dep_request::DepRequest;
pub use exposure::Exposure;
pub use family::nvcc::{shell_words as nvcc_shell_words, without_temporary_names, wrapper as nvcc_wrapper};
pub use family::{Family, macros_tested, may_need_repair, refuses};
pub use flags::{Arg, Role};
pub use invocation::{Invocation, may_compile};
pub use language::Language;
pub use pch_flags::{covers_private_fields, is_safe_warning};
pub use pch_quirks::PchQuirks;
pub use precompile::{MacroFlag, try_pch};
pub use recognise::{is_binutil_file, is_compiler_file};
pub use steps::Steps;
pub use streams::check_streams;
pub use toolchain::Toolchain;
pub use traced_line::{Purpose, RANDOM_FLAGS, TracedLine, is_binutil, is_nm};
pub use variables::{check_variables, presentation};
