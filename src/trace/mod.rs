//! Runs programs under ptrace, and notes every path that they or their children touch.
//!
//! A seccomp filter stops them only at the calls that name a file, and known tools log most of those without a stop.

mod clock;
mod facts;
mod harmless;
mod log;
mod readers;

#[cfg(has_tracer)]
mod calls;
#[cfg(has_tracer)]
mod filter;
#[cfg(has_tracer)]
mod follow;
#[cfg(all(has_tracer, target_arch = "x86_64"))]
mod recorder;
#[cfg(all(has_tracer, not(target_arch = "x86_64")))]
#[path = "recorder/none.rs"]
mod recorder;
#[cfg(has_tracer)]
mod start;
#[cfg(has_tracer)]
pub mod tracee;

#[cfg(not(has_tracer))]
mod start {
    pub fn is_permitted() -> bool {
        false
    }
}

#[cfg(not(has_tracer))]
mod follow {
    pub fn run(_: &super::Tracer, _: &super::Command, _: super::Streams) -> std::io::Result<super::Ended> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

pub use clock::{records_input_times, records_time};
pub use facts::Look;
pub use log::{PathState, Trace};
pub use start::is_permitted;

use crate::process::{Collector, Command, Finished, Stderr};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// Whether `Tracer::checks_results` costs little, as it does where tools that use glibc log their own calls.
pub fn checks_results_cheaply() -> bool {
    cfg!(all(has_tracer, target_arch = "x86_64")) && std::path::Path::new("/lib64/ld-linux-x86-64.so.2").exists()
}

/// How a program ended, and the CPU time that it and its children took.
type Ended = (std::process::ExitStatus, std::time::Duration);

/// The standard streams of a program that is about to start.
pub struct Streams<'a> {
    pub stdin: BorrowedFd<'a>,
    pub collector: &'a Collector,
    /// Its stderr goes to the collector's stdout too.
    pub is_merged: bool,
}

/// Gathers one trace from any number of programs, which may run side by side.
#[derive(Clone, Debug, Default)]
pub struct Tracer {
    trace: Arc<Mutex<Trace>>,
    /// Whether to notice calls that fail for lack of resources. That takes two stops for each call that is not logged.
    pub checks_results: bool,
    /// Whether to keep the programs on our core. On a virtual machine, waking another core for each stop takes
    /// longer than a short program does. It suits only programs that are short and run one at a time.
    pub shares_core: bool,
    /// Whether any program but a known part of a toolchain is to fail before it has run.
    pub refuses_other_programs: bool,
}

impl Tracer {
    /// As `Command::capture`. After an error, the program has to run again by itself.
    pub fn capture(&self, command: &Command, stderr: Stderr) -> io::Result<Finished> {
        command.capture_with(stderr, true, |stdin, collector| {
            let ours = io::stdin();
            let stdin = stdin.as_ref().map_or(ours.as_fd(), AsFd::as_fd);
            self.run(command, Streams { stdin, collector, is_merged: false })
        })
    }

    /// Waits for any child of this thread, so a thread that has other children to wait for must not call it.
    /// Paths stay relative in the trace only if the command starts in our own working directory.
    pub fn run(&self, command: &Command, streams: Streams) -> io::Result<Ended> {
        follow::run(self, command, streams)
    }

    pub fn trace(&self) -> MutexGuard<'_, Trace> {
        self.trace.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
