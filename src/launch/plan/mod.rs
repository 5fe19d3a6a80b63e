//! What a call means, and its key.

mod bear;
mod call;
mod decide;
pub mod identity;
mod key;
mod outputs;
pub mod portable;
pub mod prefix;
pub mod probes;
mod refusal;

pub use call::{Call, parent_is_cache};
pub use decide::Plan;
pub use key::{Compile, Key};
pub use refusal::{Refusal, Runs};
