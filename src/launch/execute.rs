//! Runs the compiler for a miss: with a PCH where one fits, and else as it was called.

use super::farm::with_prefix;
use super::plan::Plan;
use super::with_pch::{PchCompile, PchKind, PchMiss};
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{Clock, ClockWatch, Steps};
use crate::inputs::{Inputs, Listing, Stamp};
use crate::journal::PchUse;
use crate::process::Finished;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use std::io;
use std::path::Path;
use std::time::Instant;

/// A compile that has run, and whose output is not printed yet.
pub struct Compiled {
    pub finished: Finished,
    /// The files that it listed and what was traced from them, or why it cannot be stored.
    pub read: Result<(Vec<BString>, Inputs), Declined>,
    /// What the bare compiler took, or would have.
    pub bare_ms: u64,
    pub pch_kind: PchKind,
}

pub struct Execution<'a> {
    pub plan: &'a Plan,
    pub steps: &'a Steps,
    pub outputs: &'a Outputs,
    pub scratch: &'a Path,
    pub trace: &'a dyn Fn(Listing, &[BString]) -> Result<Inputs, Declined>,
}

impl Execution<'_> {
    pub fn run(&self, pch: &mut PchMiss) -> io::Result<(Compiled, PchUse)> {
        let scan = |files: &[BString], forced: &[BString]| {
            (self.trace)(Listing { files, complete: self.steps.complete }, forced)
        };
        let why_not = match pch.compile(self.scratch, &scan) {
            Ok(PchCompile { finished, read, kind, name, bare_ms }) => {
                return Ok((Compiled { finished, read, bare_ms, pch_kind: kind }, PchUse::Used(name)));
            }
            Err(why_not) => why_not,
        };
        self.outputs.remove_written();
        let compiled = self.bare().inspect_err(|_| self.outputs.remove_written())?;
        let complains_of = |sign: &[u8]| compiled.finished.stderr.contains_str(sign);
        if !compiled.finished.status.success()
            && (complains_of(as_bytes(self.scratch)) || complains_of(b"No space left"))
        {
            // The failure may be ours: the listing goes to a folder that can fill up or be deleted.
            return Err(io::Error::other("the compiler could not write to the cache folder"));
        }
        Ok((compiled, PchUse::Unused(why_not)))
    }

    fn bare(&self) -> io::Result<Compiled> {
        let Self { plan, steps, .. } = self;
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
        let bare_ms = started.elapsed().as_millis() as u64;
        Ok(Compiled { finished, read: self.read(listed), bare_ms, pch_kind: PchKind::NONE })
    }

    fn read(&self, listed: Result<Vec<BString>, Declined>) -> Result<(Vec<BString>, Inputs), Declined> {
        let listed = listed?;
        let inputs = (self.trace)(Listing { files: &listed, complete: self.steps.complete }, &[])?;
        Ok((listed, inputs))
    }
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
