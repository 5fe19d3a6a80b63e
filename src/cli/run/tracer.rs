//! Running the command under a tracer.
//!
//! The tracer is a process in a session of its own, and not the command's parent. So it works on while the
//! build is stopped or interrupted, and if it dies the build only loses its hits.

use super::catch::{Catcher, Verdict};
use super::{Seen, relay};
use crate::bytes::split_path;
use crate::process::{Command, anonymous_file, survive};
use crate::trace::tracee::{await_tracer, follow_execs};
use bstr::{BString, ByteSlice};
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, fork};
use rustix::process;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::process::ExitStatus;

/// At most this many programs that were let go are named to the user.
const MAX_UNKNOWN: usize = 8;

/// An error means that the command did not start. It is `ErrorKind::Unsupported` if it cannot be traced.
pub fn run(command: &Command, also_followed: Vec<BString>) -> io::Result<(ExitStatus, Seen)> {
    let (tracers_end, commands_end) = UnixStream::pair()?;
    let mut report = anonymous_file()?;
    // SAFETY: no other thread has been started.
    let tracer = match unsafe { fork() }? {
        ForkResult::Parent { child } => child,
        ForkResult::Child => {
            drop(commands_end);
            survive(|| trace(tracers_end, Catcher::new(also_followed), &report));
            // SAFETY: this copy of the program has nothing to flush or clean up.
            unsafe { libc::_exit(0) }
        }
    };
    drop(tracers_end);
    let mut command = command.to_std();
    await_tracer(&mut command, commands_end, tracer.as_raw() as u32);
    let status = relay::run(command);
    let _ = kill(tracer, Signal::SIGKILL).and_then(|()| waitpid(tracer, None));
    let mut bytes = Vec::new();
    let _ = report.rewind().and_then(|()| report.read_to_end(&mut bytes));
    Ok((status?, postcard::from_bytes(&bytes).unwrap_or_default()))
}

/// Keeps `report` up to date, since the tracer is killed as soon as the command has ended.
fn trace(socket: UnixStream, mut catcher: Catcher, report: &File) {
    let _ = process::setsid();
    let _ = process::set_parent_process_death_signal(Some(process::Signal::KILL));
    let mut seen = Seen::default();
    follow_execs(socket, |exec| {
        let (verdict, before) = (catcher.judge(exec)?, seen.clone());
        match verdict {
            Verdict::Launcher => seen.launcher = true,
            Verdict::BuildTool => seen.build_tool = true,
            Verdict::Unknown if seen.unknown.len() < MAX_UNKNOWN => {
                seen.unknown.insert(split_path(&exec.path).1.to_str_lossy().into());
            }
            _ => {}
        }
        if seen != before {
            let _ = report.write_all_at(&postcard::to_stdvec(&seen).unwrap_or_default(), 0);
        }
        Ok(verdict.next())
    });
}

/// For the programs that a project starts while it is configured.
pub fn catcher() -> crate::cmake::Catcher {
    let mut catcher = Catcher::new(Vec::new());
    Box::new(move |exec| catcher.judge(exec).map(Verdict::next))
}
