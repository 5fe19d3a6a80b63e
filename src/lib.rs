//! A compiler launcher for C, C++ and CUDA. `docs/architecture.md` is the map of this crate.
//!
//! The library exists for the binary and its tests; it is not a stable interface.

pub mod bytes;
pub mod cli;
pub mod cmake;
pub mod compiler;
pub mod config;
pub mod depfile;
pub mod digest;
pub mod explain;
pub mod headers;
pub mod inputs;
pub mod journal;
pub mod launch;
pub mod pch;
pub mod process;
pub mod reason;
pub mod store;

/// Property tests run the same cases every time.
#[cfg(test)]
pub(crate) fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
