//! A probe's process as CMake started it, and running a copy of it under the tracer.

use crate::inputs::Moment;
use crate::process::{Finished, Streams, anonymous_file};
use crate::trace::{Program, Trace, Tracer};
use bstr::BString;
use std::fs::File;
use std::io::{self, Read, Seek};

/// These wrap compilers, and would bring their own stores and servers into the trace.
const CACHES_OFF: [&str; 2] = ["SDFG_LAUNCH_RUNNING=cmake", "CCACHE_DISABLE=1"];

pub struct Launch {
    /// With links resolved. For a script, it is the interpreter.
    pub program: BString,
    pub args: Vec<BString>,
    /// Each is `NAME=value`.
    pub environment: Vec<BString>,
    pub folder: BString,
    /// Whether stdout and stderr are one pipe.
    pub merged: bool,
}

pub struct TracedRun {
    pub finished: Finished,
    pub trace: Trace,
    pub started: Moment,
}

impl Launch {
    /// After an error, the probe has to run again by itself.
    pub fn run_traced(&self, checks_results: bool) -> io::Result<TracedRun> {
        let variables = self.environment.iter().filter(|variable| !variable.starts_with(b"SDFG_LAUNCH_LOG="));
        let program = Program {
            path: self.program.clone(),
            args: self.args.clone(),
            environment: variables.cloned().chain(CACHES_OFF.map(BString::from)).collect(),
            folder: Some(self.folder.clone()),
        };
        let outputs = [anonymous_file()?, anonymous_file()?];
        let stderr = outputs[usize::from(!self.merged)].try_clone()?.into();
        let streams = Streams { stdin: Some(File::open("/dev/null")?), stdout: outputs[0].try_clone()?, stderr };
        let (mut tracer, started) = (Tracer::default(), Moment::now());
        tracer.checks_results = checks_results;
        // A file that CMake has only just written must not seem to have changed during the run.
        started.wait_until_past();
        // A thread of its own keeps these tracees apart from CMake's.
        let (status, cpu) = std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || tracer.run(&program, streams))?;
            thread.join().unwrap_or_else(|_| Err(io::Error::other("the tracer failed")))
        })?;
        status.code().ok_or_else(|| io::Error::other(format!("it ended with {status}")))?;
        let [stdout, stderr] = outputs.map(|mut file| {
            let mut text = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut text)).map(|_| text)
        });
        let trace = std::mem::take(&mut *tracer.trace());
        Ok(TracedRun { finished: Finished { status, stdout: stdout?, stderr: stderr?, cpu }, trace, started })
    }
}
