//! The way through a call:
//!
//! ```text
//! argv ─▶ plan ─▶ stored: a hit
//!          │        └─▶ miss: reuse, or else run under an observer ─▶ record
//!          ├─ no plain compile ─▶ traced: a hit, or run under the tracer
//!          └─ a wrapper ─▶ it runs, and the compiler behind it comes this way again
//! ```
//!
//! Every step may decline. The compiler then runs in our place, and the journal says why.
//!
//! Each module uses only those before it: `served`, `remote`, `plan`, `history`, `observe`, `stored`, `reuse`,
//! `run`, `record`, `miss`, `nvcc_listing`, `traced`, `serve`.

mod allocator;
mod history;
mod huge_code;
mod miss;
mod nvcc_listing;
mod observe;
mod plan;
mod record;
mod remote;
mod reuse;
mod run;
mod serve;
mod served;
mod stored;
mod traced;

pub use huge_code::CollapseCode;
pub use plan::Call;
pub use remote::Upload;
pub use reuse::Preprocess;
pub use run::{BuildPch, PrepareCuda};
pub use serve::{Launched, dry_run, launch, note_bare_wrapper};
