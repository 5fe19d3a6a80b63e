//! Serving CMake's probes from the cache: the compiler runs that identify it, the build of each
//! `try_compile`, and FindPython's questions.
//!
//! CMake runs unchanged, under ptrace, which here stops it only when it starts a program. A probe
//! is held before its first instruction, and its files, output and exit code are supplied from a
//! recording. Every other program is let go. So CMake and the project cannot tell the difference,
//! and nothing here depends on what they do with a probe's result.

mod answer;
mod environment;
mod probe;
mod python;
mod recording;
mod tally;

use super::Shim;
use crate::bytes::split_path;
use crate::process::Command;
use crate::trace::run::Launch;
use crate::trace::tracee::{Stop, Tracee, next_stop, trace_me};
use answer::{Answer, Answerer};
use bstr::BString;
use probe::Probe;
use python::PythonQuestions;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::process::CommandExt;
use std::process::ExitStatus;
use tally::Tally;

/// Runs CMake to its end. After an error, it has not run at all.
pub fn supervise(cmake: &Command, shim: &Shim) -> io::Result<(ExitStatus, Tally)> {
    let mut command = cmake.to_std();
    // SAFETY: `trace_me` makes one system call. With SIGCHLD ignored, there would be no status to wait for.
    unsafe {
        command.pre_exec(trace_me);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
    }
    let mut child = command.spawn()?;
    let root = Tracee(child.id() as libc::pid_t);
    if let Err(error) = first_stop(root).and_then(|()| root.follow(0)).and_then(|()| root.registers()) {
        let _ = child.kill().and_then(|()| child.wait());
        return Err(error);
    }
    root.resume(0);
    let mut answerer = Answerer::new(shim);
    let python = PythonQuestions::default();
    let asks_python = |args: &[BString]| python.include(args, || root.link("exe").ok());
    loop {
        // The root is our child, so there is something to wait for until it has ended.
        match next_stop().expect("CMake is running") {
            (tracee, Stop::Ended(status)) if tracee == root => return Ok((status, answerer.tally)),
            (_, Stop::Ended(_)) => {}
            // A wrapper script has handed over to CMake.
            (tracee, Stop::Exec) if tracee == root => tracee.resume(0),
            (tracee, Stop::Exec) => match handle(tracee, asks_python, &mut answerer) {
                Ok(Next::Follow) => tracee.resume(0),
                Ok(Next::Release) | Err(_) => tracee.release(),
            },
            (tracee, Stop::Call) => tracee.resume(0),
            (tracee, Stop::Other(signal)) => tracee.resume(signal),
        }
    }
}

/// We have other children, which may end meanwhile.
fn first_stop(root: Tracee) -> io::Result<()> {
    while next_stop()?.0 != root {}
    Ok(())
}

enum Next {
    Follow,
    Release,
}

/// Decides about a program that CMake has just started.
fn handle(tracee: Tracee, asks_python: impl Fn(&[BString]) -> bool, answerer: &mut Answerer) -> io::Result<Next> {
    let (program, folder) = (tracee.link("exe")?, tracee.link("cwd")?);
    if tracee.wants_privileges() {
        tracee.exec_again()?;
        return Ok(Next::Release);
    }
    let args = tracee.strings("cmdline")?;
    let in_probe_folder = probe::purpose_of_folder(&folder).is_some();
    if !in_probe_folder && !asks_python(&args) {
        // `check_language` and its like configure a project of their own.
        let configures = split_path(&program).1 == b"cmake" && args.get(1).is_none_or(|first| first != "-E");
        return Ok(if configures { Next::Follow } else { Next::Release });
    }
    let outputs = [tracee.file("fd/1"), tracee.file("fd/2")];
    let [stdout, stderr] = [outputs[0].metadata()?, outputs[1].metadata()?];
    let can_be_shared =
        |status: &std::fs::Metadata| status.file_type().is_fifo() || status.file_type().is_char_device();
    if !can_be_shared(&stdout)
        || !can_be_shared(&stderr)
        || tracee.registers()?.architecture != crate::trace::tracee::ARCHITECTURE
    {
        return Ok(Next::Release);
    }
    let merged = (stdout.dev(), stdout.ino()) == (stderr.dev(), stderr.ino());
    let launch = Launch { program, args, environment: tracee.strings("environ")?, folder, merged };
    let probe = if in_probe_folder { Probe::recognise(launch) } else { Some(Probe::of_python(launch)) };
    let Some(probe) = probe else { return Ok(Next::Release) };
    let open = |path| File::options().write(true).open(path);
    let pipes = [open(&outputs[0])?, open(&outputs[1])?];
    if let Some(Answer { code, printed }) = answerer.answer(&probe) {
        tracee.exit_instead(code)?;
        for (mut pipe, text) in pipes.into_iter().zip(printed) {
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
