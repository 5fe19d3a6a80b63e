//! Running other programs: in our place, with their output captured, or detached.

mod capture;
pub mod carried;
mod command;
mod cores;
mod job;
mod limits;
mod locate;
mod messages;
mod panics;
mod signals;
#[cfg(target_os = "linux")]
pub mod spawn;
mod stdin;

pub use capture::{Finished, Stderr, anonymous_file, cpu_time, end_with_us, path_for_others, wait};
pub use command::{Command, Environment};
pub use cores::{Cores, SpareCore, has_spare_memory, is_stopped, is_stopped_or_above_us, wait_for_idle_core};
pub use job::{Job, detach, run_job, start_beside};
pub use limits::{may_fail_for_our_limits, may_refuse_memory, tight_limit};
pub use locate::{
    WRAPPERS, as_shell_finds, find_other_cache, find_program, is_cache_name, is_launcher, is_other_cache, is_script,
    on_path, path_folders, running_wrappers_with, wrappers_to_skip,
};
pub use messages::{Collector, streams_are_joined};
pub use panics::{latest_panic, survive};
pub use signals::{
    defer_signals, die_if_interrupted, exit_code, forward_to, interrupted, restore_inherited_signals, set_up_signals,
    survive_file_size_limit,
};

/// Lists the programs that launchers above this process are running, separated by colons. Whatever
/// those programs start is part of a compile that is cached already.
pub const RUNNING: &str = "SDFG_LAUNCH_RUNNING";
/// Calls with the same value here belong to one build. `run` sets it, so an environment that has it was not cleared.
pub const BUILD_VARIABLE: &str = "SDFG_LAUNCH_BUILD";

/// It is 0 if the group's leader is outside our namespace of process ids.
pub fn process_group() -> u32 {
    // SAFETY: getpgrp has no memory effects.
    unsafe { libc::getpgrp() as u32 }
}

/// The CPU time of the processes that this one has waited for.
pub fn children_cpu() -> std::time::Duration {
    // SAFETY: rusage is plain data, for which zeroes are valid, and the pointer is to a live local.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_CHILDREN, &mut usage);
        usage
    };
    cpu_time(&usage)
}
