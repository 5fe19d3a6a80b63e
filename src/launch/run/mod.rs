//! The ways to compile a miss. Each may do the work, or pass it on to the next.

mod attempt;
mod cuda;
mod farm;
mod pch;
mod pch_builder;
mod pipe;
mod prefix;

pub use attempt::{Attempt, Compiled, Runner};
pub use cuda::PrepareCuda;
pub use farm::{FirstOfKind, Stay};
pub use pch_builder::{BuildPch, note_edit_without_compile};

use super::plan::Compile;

/// Lists the runners in the order in which they are asked.
pub fn runners(compile: Compile<'_>) -> Vec<Box<dyn Runner + '_>> {
    let with_pch: Box<dyn Runner> = if compile.plan.config.uses_farm() {
        Box::new(farm::FarmRunner::new(compile))
    } else {
        Box::new(pch::PchRunner::new(compile))
    };
    vec![Box::new(prefix::PrefixRunner), with_pch, Box::<cuda::CudaRunner>::default()]
}
