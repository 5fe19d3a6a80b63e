//! Serving CMake's probes from the cache: the compiler runs that identify it, the build of each
//! `try_compile`, and FindPython's questions.
//!
//! CMake runs unchanged, under ptrace, which here stops it only when it starts a program. A probe
//! is held before its first instruction, and its files, output and exit code are supplied from a
//! recording. Every other program is treated as `run` would. So CMake and the project cannot tell the difference,
//! and nothing here depends on what they do with a probe's result.

mod answer;
mod launch;
mod probe;
mod python;
mod recording;
mod tally;

use super::{Catcher, Shim};
use crate::bytes::{as_path, split_path};
use crate::process::{Command, Environment, Finished, die_if_interrupted, is_script};
use crate::trace::tracee::{End, Exec, Next, attach, await_tracer, follow_execs};
use answer::Answerer;
use launch::Launch;
use probe::Probe;
use python::PythonQuestions;
use rustix::process::{Signal, set_parent_process_death_signal};
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use tally::Tally;

/// Runs CMake to its end. After an error, it has not run at all.
pub fn supervise(cmake: &Command, shim: &mut Shim, catcher: Catcher) -> io::Result<(ExitStatus, Tally)> {
    let mut command = cmake.to_std();
    // A script before CMake may have to clean up.
    let signal = if is_script(as_path(&cmake.program)) { Signal::TERM } else { Signal::KILL };
    // SAFETY: prctl is async-signal-safe. With SIGCHLD ignored, there would be no status to wait for.
    unsafe {
        command.pre_exec(move || Ok(set_parent_process_death_signal(Some(signal))?));
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
    let (tracers_end, commands_end) = UnixStream::pair()?;
    let meet =
        move || if await_tracer(&commands_end) { Ok(()) } else { Err(io::Error::from_raw_os_error(libc::ENOSYS)) };
    // SAFETY: the closure makes only async-signal-safe calls, and allocates nothing.
    unsafe { command.pre_exec(meet) };
    let (is_tracing, tracer_ended) = mpsc::channel::<()>();
    let trace = move || {
        let _is_tracing = is_tracing;
        follow_cmake(tracers_end, shim, catcher)
    };
    // When the tracer's thread ends, the kernel lets go of all that it still traces.
    std::thread::scope(|scope| {
        let tracer = std::thread::Builder::new().spawn_scoped(scope, trace)?;
        let child = command.spawn();
        drop(command);
        // Restoring a result defers the signals that end us. CMake ends when we do.
        while tracer_ended.recv_timeout(Duration::from_millis(50)) == Err(RecvTimeoutError::Timeout) {
            die_if_interrupted();
        }
        let tally = tracer.join().unwrap_or_default();
        Ok((child?.wait().unwrap_or(ExitStatus::from_raw(libc::SIGKILL)), tally))
    })
}

/// The work of the tracer's thread, which meets CMake on `socket`.
fn follow_cmake(socket: UnixStream, shim: &Shim, mut catcher: Catcher) -> Tally {
    let Some(root) = attach(socket) else { return Tally::default() };
    let (mut answerer, python) = (Answerer::new(shim), PythonQuestions::default());
    let mut running_cmake = None;
    let end = follow_execs(root, None, |exec| {
        if probe::purpose_of_folder(&exec.tracee.link("cwd")?).is_some() && !exec.is_root {
            return serve(exec, Probe::recognise, &mut answerer);
        }
        // This is CMake, a wrapper around it, or the project that `check_language` and its like configure.
        if exec.is_root || split_path(&exec.program).1 == b"cmake" {
            running_cmake = Some(exec.program.clone());
            return Ok(Next::Follow);
        }
        if python.include(&exec.args, || running_cmake.clone()) {
            return serve(exec, Probe::of_python, &mut answerer);
        }
        catcher(exec)
    });
    Tally { ran_untraced: end == End::Untraceable, ..answerer.tally }
}

/// Answers a program that CMake has just started, if `recognise` takes it for a probe.
fn serve(exec: &Exec, recognise: fn(Launch) -> Option<Probe>, answerer: &mut Answerer) -> io::Result<Next> {
    let tracee = exec.tracee;
    let outputs = [tracee.file("fd/1"), tracee.file("fd/2")];
    let [stdout, stderr] = [outputs[0].metadata()?, outputs[1].metadata()?];
    let can_be_shared =
        |status: &std::fs::Metadata| status.file_type().is_fifo() || status.file_type().is_char_device();
    if !can_be_shared(&stdout) || !can_be_shared(&stderr) {
        return Ok(Next::Release);
    }
    let launch = Launch {
        program: exec.program.clone(),
        args: tracee.arguments()?,
        environment: Environment::parse(&exec.environment),
        folder: tracee.link("cwd")?,
        merged: (stdout.dev(), stdout.ino()) == (stderr.dev(), stderr.ino()),
    };
    let Some(probe) = recognise(launch) else { return Ok(Next::Release) };
    let open = |path| File::options().write(true).open(path);
    let pipes = [open(&outputs[0])?, open(&outputs[1])?];
    if let Some(Finished { status, stdout, stderr, .. }) = answerer.answer(&probe) {
        tracee.exit_instead(status.code().unwrap_or(1) as u8)?;
        for (mut pipe, text) in pipes.into_iter().zip([stdout, stderr]) {
            if text.len() <= libc::PIPE_BUF {
                let _ = pipe.write_all(&text);
            } else {
                // CMake may be stopped, and then reads nothing until we go on.
                std::thread::spawn(move || pipe.write_all(&text));
            }
        }
    }
    Ok(Next::Release)
}
