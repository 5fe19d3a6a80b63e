//! Running other programs: in our place, with their output captured, or detached.

mod capture;
mod cores;
mod job;
mod limits;
mod locate;
mod panics;
mod signals;
mod terminal;

pub use capture::{Finished, Stderr, Streams, anonymous_file, cpu_time, path_for_others};
pub use cores::{Cores, wait_for_idle_core};
pub use job::{Job, detach, run_job, start_beside};
pub use limits::{may_fail_for_our_limits, tight_limit};
pub use locate::{
    as_shell_finds, find_program, is_cache_name, is_launcher, is_other_cache, is_script, on_path, path_folders,
};
pub use panics::{latest_panic, survive};
pub use signals::{defer_signals, die_if_interrupted, exit_code, forward_to, interrupted, survive_file_size_limit};

use crate::bytes::{as_path, shell_line};
use bstr::BString;
use std::os::unix::process::CommandExt;

/// Lists the programs that launchers above this process are running, separated by colons. Whatever
/// those programs start is part of a compile that is cached already.
pub const RUNNING: &str = "SDFG_LAUNCH_RUNNING";

/// A program to run. Unlike `std::process::Command`, it is a plain value.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Command {
    pub program: BString,
    /// `argv[0]`, where it is not `program`.
    pub name: Option<BString>,
    pub args: Vec<BString>,
    pub env: Vec<(String, BString)>,
    /// Variables of ours that it does not get, unless `env` has them.
    pub removed: Vec<BString>,
}

impl Command {
    pub fn new(program: impl Into<BString>) -> Self {
        Self { program: program.into(), ..Self::default() }
    }

    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.env.push((name.to_owned(), value.as_ref().into()));
        self
    }

    pub fn shell_line(&self) -> BString {
        shell_line(std::iter::once(&self.program).chain(&self.args))
    }

    pub fn to_std(&self) -> std::process::Command {
        let mut command = std::process::Command::new(as_path(&self.program));
        command.arg0(as_path(self.name.as_ref().unwrap_or(&self.program)));
        command.args(self.args.iter().map(|arg| as_path(arg)));
        self.removed.iter().for_each(|name| _ = command.env_remove(as_path(name)));
        command.envs(self.env.iter().map(|(name, value)| (name, as_path(value))));
        command
    }

    /// Replaces this process. Returns only if the program cannot start, with a shell's exit code.
    pub fn exec(&self) -> u8 {
        log::debug!("exec {}", self.shell_line());
        let error = self.to_std().exec();
        eprintln!("sdfg-launch: cannot run {}: {error}", self.program);
        if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }
    }
}

/// It is 0 if the group's leader is outside our namespace of process ids.
pub fn process_group() -> u32 {
    // SAFETY: getpgrp has no memory effects.
    unsafe { libc::getpgrp() as u32 }
}
