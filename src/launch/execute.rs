//! Runs the compiler for a miss: with a PCH where one fits, and else as it was called.

use super::plan::{Plan, with_prefix};
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{Clock, ClockWatch, Steps};
use crate::inputs::Stamp;
use crate::journal::PchUse;
use crate::pch::{Compile, Experience, Prefix};
use crate::process::Finished;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use std::io;
use std::path::Path;
use std::time::Instant;

/// A compile that has run, and whose output is not printed yet.
pub struct Compiled {
    pub finished: Finished,
    /// The files that it listed as read, or why it cannot be stored.
    pub listed: Result<Vec<BString>, Declined>,
    /// What the bare compiler took, or would have.
    pub bare_ms: u64,
    /// How many of the source's directives came from a PCH.
    pub pch_directives: usize,
}

pub struct Execution<'a> {
    pub plan: &'a Plan,
    pub steps: &'a Steps,
    pub outputs: &'a Outputs,
    pub scratch: &'a Path,
}

impl Execution<'_> {
    pub fn run(
        &self,
        pch: &Compile,
        prefix: &Result<Prefix, String>,
        experience: &mut Experience,
    ) -> io::Result<(Compiled, PchUse)> {
        let started = Instant::now();
        let why_not = match prefix
            .as_ref()
            .map_err(String::clone)
            .and_then(|prefix| pch.run_with_pch(prefix, experience, self.scratch))
        {
            Ok(loaded) => {
                let bare_ms = started.elapsed().as_millis() as u64 + loaded.saved_ms;
                let compiled = Compiled {
                    finished: loaded.finished,
                    listed: Ok(loaded.listed),
                    bare_ms,
                    pch_directives: loaded.length,
                };
                return Ok((compiled, PchUse::Used(loaded.name)));
            }
            Err(why_not) => why_not,
        };
        self.outputs.remove_written();
        let compiled = run_bare(self.plan, self.steps).inspect_err(|_| self.outputs.remove_written())?;
        if compiled.finished.status.success() {
            experience.note_bare_compile(&compiled.finished);
        } else if [as_bytes(self.scratch), b"No space left".as_bstr()]
            .iter()
            .any(|sign| compiled.finished.stderr.contains_str(sign))
        {
            // The failure may be ours: the listing goes to a folder that can fill up or be deleted.
            return Err(io::Error::other("the compiler could not write to the cache folder"));
        }
        Ok((compiled, PchUse::Unused(why_not)))
    }
}

fn run_bare(plan: &Plan, steps: &Steps) -> io::Result<Compiled> {
    let started = Instant::now();
    let unwatched = with_prefix(&plan.config, steps.compile.clone());
    let mut command = unwatched.clone();
    let watch = ClockWatch::start(clock(plan), &mut command)?;
    let (mut finished, mut listed) = steps.run(&plan.invocation, &command)?;
    if watch.tripped(&finished) {
        if watch.spoils_result() {
            finished = steps.run(&plan.invocation, &unwatched)?.0;
        }
        listed = Err(Reason::Clock.into());
    }
    Ok(Compiled { finished, listed, bare_ms: started.elapsed().as_millis() as u64, pch_directives: 0 })
}

/// A prefix may load the time zone for its own log, or preprocess on another machine.
pub fn clock(plan: &Plan) -> Clock {
    if plan.config.prefix.is_empty() { plan.identity.toolchain.clock } else { Clock::Text }
}

/// The output and the side outputs, each with its stamp from before the compile.
pub struct Outputs(pub Vec<(BString, Option<Stamp>)>);

impl Outputs {
    pub fn before(plan: &Plan) -> Self {
        let paths = [plan.invocation.output.clone()].into_iter().chain(plan.invocation.side_outputs());
        Self(paths.map(|path| (path.clone(), Stamp::of(as_path(&path)))).collect())
    }

    pub fn written(&self) -> Vec<bool> {
        self.0.iter().map(|(path, before)| Stamp::of(as_path(path)).is_some_and(|now| Some(now) != *before)).collect()
    }

    /// After an interruption, when they may be partial, or a compile that does not count.
    fn remove_written(&self) {
        for ((path, _), _) in self.0.iter().zip(self.written()).filter(|(_, written)| *written) {
            let _ = std::fs::remove_file(as_path(path));
        }
    }
}
