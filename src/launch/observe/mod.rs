//! How a miss finds out what the compiler read: by the scan, and by a trace where that has not been audited yet.

mod audit;
mod residue;
mod scan;

pub use audit::{Audit, Observer};
pub use scan::{check_pasted_clock, list_and_scan, scan};
