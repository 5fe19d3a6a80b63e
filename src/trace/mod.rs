//! Runs a program under ptrace, and notes every path that it or its children touch.

mod calls;
pub mod run;
pub mod sighting;
pub mod tracee;
