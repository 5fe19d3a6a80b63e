//! Starting a tracer beside this process, which then becomes the command.
//!
//! The tracer is neither the command's parent nor its child, and has a session of its own. So signals reach the
//! command as they do without it, and if it dies the build only loses its hits.
//!
//! A wrapper is traced by its parent instead. A build has thousands of those, and in a container whose first process
//! collects no orphans, each tracer would stay as a zombie.

use super::Seen;
use super::catch::{Catcher, Verdict};
use crate::bytes::{as_path, split_path};
use crate::compiler::may_compile;
use crate::process::{Command, SpareCore, WRAPPERS, is_cache_name, survive, wait};
use crate::trace::tracee::{End, Exec, Next, Tracee, attach, await_tracer, follow_execs};
use bstr::{BString, ByteSlice};
use rustix::process;
use std::os::fd::RawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

/// At most this many programs that were let go are named to the user.
const MAX_UNKNOWN: usize = 8;

/// Returns whether this process is traced now. The tracer calls `finish` before anybody learns that the command has
/// exited, or else before it lets the command go.
pub fn start_for_build(also_followed: Vec<BString>, finish: impl FnOnce(&Seen)) -> bool {
    start(|root| {
        let (mut catcher, mut seen) = (Catcher::new(also_followed), Seen::default());
        // A command that cannot start gets no closing line, and a nested `run` prints its own.
        let mut wants_line = false;
        let end = follow_execs(root, SpareCore::new(), |exec| {
            let verdict = catcher.judge(exec)?;
            wants_line = !(exec.is_root && verdict == Verdict::NestedRun);
            seen.launcher |= verdict == Verdict::Launcher;
            seen.build_tool |= verdict == Verdict::BuildTool;
            if matches!(verdict, Verdict::Unknown | Verdict::Untraceable) && seen.unknown.len() < MAX_UNKNOWN {
                seen.unknown.insert(split_path(&exec.path).1.to_str_lossy().into());
            }
            if verdict == Verdict::Unknown && !exec.is_root && is_compile_by_other_cache(exec) {
                let name = split_path(&exec.program).1.to_str_lossy().into();
                seen.other_cache.get_or_insert((name, 0)).1 += 1;
            }
            Ok(match verdict {
                // It stays traced, so that we hear of its end first.
                Verdict::Launcher | Verdict::NoCompile | Verdict::Unknown if exec.is_root => Next::FollowAlone,
                _ => verdict.next(),
            })
        });
        if wants_line && end != End::Killed {
            finish(&seen);
        }
    })
}

fn is_compile_by_other_cache(exec: &Exec) -> bool {
    let [_, compiler, args @ ..] = &exec.args[..] else { return false };
    is_cache_name(&exec.program) && !compiler.starts_with(b"-") && may_compile(args).is_ok()
}

/// `None` if it cannot be traced, and so has not run. `to_skip` is the value of `WRAPPERS` for the launchers below.
pub fn run_wrapper(wrapper: &Command, to_skip: Option<&BString>) -> Option<ExitStatus> {
    let (tracers_end, commands_end) = UnixStream::pair().ok()?;
    // SAFETY: no other thread has been started.
    let child = unsafe { libc::fork() };
    if child == 0 {
        drop(tracers_end);
        // Whoever kills us means to kill the wrapper.
        let _ = process::set_parent_process_death_signal(Some(process::Signal::KILL));
        let code = if await_tracer(&commands_end) { wrapper.exec() } else { 0 };
        // SAFETY: this copy of the program has nothing to flush or clean up.
        unsafe { libc::_exit(code.into()) }
    }
    drop(commands_end);
    let root = attach(tracers_end);
    if let Some(root) = root {
        super::relay::start(root);
        close_inherited(None);
        if let Some(to_skip) = to_skip {
            // SAFETY: no other thread has been started.
            unsafe { std::env::set_var(WRAPPERS, as_path(to_skip)) };
        }
        let mut catcher = Catcher::for_wrapper();
        // Its children are still followed once it has been let go.
        while follow_execs(root, None, |exec| {
            survive(|| catcher.judge(exec)).unwrap_or(Ok(Verdict::Unknown)).map(Verdict::next)
        }) == End::Untraceable
        {
            root.release();
        }
    }
    let status = (child > 0).then(|| wait(child)).and_then(Result::ok).map(|(status, _)| status);
    root.map(|_| status.unwrap_or(ExitStatus::from_raw(libc::SIGKILL)))
}

/// For the programs that a project starts while it is configured.
pub fn catcher() -> crate::cmake::Catcher {
    let mut catcher = Catcher::new(Vec::new());
    Box::new(move |exec| catcher.judge(exec).map(Verdict::next))
}

/// Runs `trace` in a new process, which keeps none of the build's descriptors but stderr.
fn start(trace: impl FnOnce(Tracee)) -> bool {
    let Ok((tracers_end, commands_end)) = UnixStream::pair() else { return false };
    // Whoever adopts orphans would get the tracer back as a child.
    let is_subreaper = process::child_subreaper().is_ok_and(|reaper| reaper.is_some());
    if is_subreaper {
        let _ = process::set_child_subreaper(None);
    }
    // A container's first process adopts them in any case, so it keeps a child that it does not see.
    let forks_twice = std::process::id() != 1;
    let child = fork_unseen();
    if child == 0 {
        if !forks_twice || fork_unseen() == 0 {
            drop(commands_end);
            let _ = process::setsid();
            if let Some(root) = attach(tracers_end) {
                close_inherited(Some(libc::STDERR_FILENO));
                survive(|| trace(root));
            }
        }
        // SAFETY: this copy of the program has nothing to flush or clean up.
        unsafe { libc::_exit(0) }
    }
    drop(tracers_end);
    let is_traced = await_tracer(&commands_end);
    if forks_twice && child > 0 {
        // SAFETY: no status is asked for.
        unsafe { libc::waitpid(child, std::ptr::null_mut(), libc::__WALL) };
    }
    if is_subreaper {
        let _ = process::set_child_subreaper(Some(process::getpid()));
    }
    is_traced
}

/// As `fork`, but the child's end sends no SIGCHLD, and a plain `wait` does not see it.
fn fork_unseen() -> libc::pid_t {
    // SAFETY: no other thread has been started.
    unsafe { libc::syscall(libc::SYS_clone, 0u64, 0u64, 0u64, 0u64, 0u64) as libc::pid_t }
}

/// Our own descriptors are those that an exec would close.
fn close_inherited(kept: Option<RawFd>) {
    let entries = std::fs::read_dir("/proc/self/fd").into_iter().flatten().flatten();
    for descriptor in entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()) {
        // SAFETY: nothing in this process owns an inherited descriptor.
        unsafe {
            if Some(descriptor) != kept && libc::fcntl(descriptor, libc::F_GETFD) == 0 {
                libc::close(descriptor);
            }
        }
    }
}
