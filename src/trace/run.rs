//! Runs a CMake probe's command under the tracer.

use super::log::Sight;
use super::sighting::{Access, State};
use super::{Program, Tracer};
use crate::inputs::Stamps;
use crate::process::{Streams, anonymous_file};
use bstr::BString;
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Seek};

/// A process as CMake started it.
pub struct Launch {
    /// With links resolved; for a script, its interpreter.
    pub program: BString,
    pub args: Vec<BString>,
    /// Each `NAME=value`.
    pub environment: Vec<BString>,
    pub folder: BString,
    /// Whether stdout and stderr are one pipe.
    pub merged: bool,
}

#[derive(Default)]
pub struct Trace {
    pub code: u8,
    /// Stdout and stderr.
    pub printed: [Vec<u8>; 2],
    pub inputs: HashMap<(BString, Access), State>,
    /// Each with whether something was there before.
    pub written: HashMap<BString, bool>,
    /// Why the trace is not the whole story.
    pub doubt: Option<String>,
}

/// These wrap compilers, and would bring their own stores and servers into the trace.
const CACHES_OFF: [&str; 2] = ["SDFG_LAUNCH_RUNNING=cmake", "CCACHE_DISABLE=1"];

/// After an error, the probe has to run again by itself.
pub fn run(launch: &Launch, stamps: &Stamps) -> io::Result<Trace> {
    let variables = launch.environment.iter().filter(|variable| !variable.starts_with(b"SDFG_LAUNCH_LOG="));
    let program = Program {
        path: launch.program.clone(),
        args: launch.args.clone(),
        environment: variables.cloned().chain(CACHES_OFF.map(BString::from)).collect(),
        folder: Some(launch.folder.clone()),
    };
    let mut outputs = [anonymous_file()?, anonymous_file()?];
    let stderr = outputs[usize::from(!launch.merged)].try_clone()?.into();
    let streams = Streams { stdin: Some(File::open("/dev/null")?), stdout: outputs[0].try_clone()?, stderr };
    let tracer = Tracer::default();
    // A thread of its own keeps these tracees apart from CMake's.
    let (status, _) = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().spawn_scoped(scope, || tracer.run(&program, streams))?;
        thread.join().unwrap_or_else(|_| Err(io::Error::other("the tracer failed")))
    })?;
    let seen = tracer.trace();
    let mut trace = Trace {
        code: status.code().ok_or_else(|| io::Error::other(format!("it ended with {status}")))? as u8,
        written: seen.written.iter().map(|(path, sight)| (path.clone(), *sight != Sight::Nothing)).collect(),
        doubt: seen.doubt.clone().or(seen.starved.clone()),
        ..Trace::default()
    };
    for (key @ (path, access), sight) in &seen.looks {
        let state = if *sight == Sight::Nothing { State::Absent } else { State::of(path, *access, stamps) };
        if matches!(state, State::Content { .. })
            && !path.starts_with(&launch.folder)
            && Sight::of(path, *access) != *sight
        {
            trace.doubt = Some(format!("{path} changed while it ran"));
        }
        trace.inputs.insert(key.clone(), state);
    }
    for (file, bytes) in outputs.iter_mut().zip(&mut trace.printed) {
        file.rewind()?;
        file.read_to_end(bytes)?;
    }
    Ok(trace)
}
