//! A compiler launcher for C, C++ and CUDA. `docs/architecture.md` is the map of this crate.
//!
//! The library exists for the binary and its tests; it is not a stable interface.

mod action;
mod allocator;
mod bytes;
mod cache;
pub mod cli;
mod cmake;
mod compiler;
pub mod config;
mod cuda;
mod depfile;
pub mod digest;
mod explain;
mod farm;
#[cfg(any(test, fuzzing))]
mod fuzz;
mod headers;
mod host;
mod inputs;
pub mod journal;
mod launch;
mod pch;
mod process;
pub mod reason;
pub mod store;
pub mod technique;
mod trace;
mod verify;

pub use inputs::Purpose as VariablePurpose;

/// Property tests run the same cases every time.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
