//! Runs the compiler for a miss: with a PCH where one fits, and else as it was called.

use super::audit::Audit;
use super::compile::Compile;
use super::farm::with_prefix;
use super::plan::Plan;
use super::record;
use super::with_cuda;
use super::with_pch::{PchCompile, PchKind, PchMiss};
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{Clock, ClockWatch, EPOCH, Steps};
use crate::inputs::{FileId, Inputs, Listing, Stamp};
use crate::journal::PchUse;
use crate::process::{Command, Finished, Stderr, may_fail_for_our_limits};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use std::io;
use std::time::Instant;

/// A compile that has run, and whose messages are not printed yet.
pub struct Compiled {
    pub finished: Finished,
    /// The files that it listed and what the scan made of them, or why it cannot be stored.
    pub read: Result<(Vec<BString>, Inputs), Declined>,
    /// For each of the invocation's outputs, whether it was written.
    pub written: Vec<bool>,
    /// What the bare compiler took, or would have.
    pub bare_ms: u64,
    pub pch_kind: PchKind,
    pub pch_use: PchUse,
}

/// After an error no output is left, and the compiler has to run in our place.
pub fn execute(compile: &Compile, audit: &Audit, pch: &mut PchMiss) -> Result<Compiled, Declined> {
    let plan = compile.plan;
    let scratch = compile.cache.store.folder.scratch()?;
    let steps = plan.invocation.steps(&plan.config, as_bytes(&scratch.path().join("listing")));
    let before = Before::take(plan);
    let scan = |files: &[BString], forced: &[BString]| {
        before.check_folders()?;
        record::scan(compile, Listing { files, complete: steps.complete }, forced)
    };
    let why_no_pch = match pch.compile(scratch.path(), &scan) {
        Ok(PchCompile { finished, read, kind, name, bare_ms }) => {
            let written = before.written();
            return Ok(Compiled { finished, read, written, bare_ms, pch_kind: kind, pch_use: PchUse::Used(name) });
        }
        Err(why_not) => why_not,
    };
    before.remove_written();
    let started = Instant::now();
    let run = |command: &Command| match with_cuda::run(compile, audit.known_residue(), scratch.path(), command)? {
        Some(finished) => Ok(finished),
        None => plan.invocation.run_step(command, Stderr::LikeOurs),
    };
    let ran = run_watching_clock(plan, &steps, &run).and_then(|ran| {
        let complains_of = |sign: &[u8]| ran.finished.stderr.contains_str(sign);
        // The listing goes to a folder of ours, which can fill up or be deleted.
        let may_be_ours =
            || complains_of(as_bytes(scratch.path())) || complains_of(b"No space left") || may_fail_for_our_limits();
        if !ran.finished.status.success() && may_be_ours() {
            Err(io::Error::other("the compile may have failed because of us"))
        } else {
            Ok(ran)
        }
    });
    let Ran { finished, listed, shows_epoch } = ran
        .inspect_err(|_| before.remove_written())
        .map_err(|error| if audit.is_tracing() { Reason::Untraceable.with(error) } else { error.into() })?;
    if !finished.status.success() && crate::cuda::fails_in_its_own_way(&plan.invocation) {
        before.remove_written();
        return Err(Reason::CompileFailed.into());
    }
    // A loaded machine must not inflate the time saved. A farm's time is not spent on our processors.
    let took = if plan.config.prefix.is_empty() { started.elapsed().min(finished.cpu) } else { started.elapsed() };
    let written = before.written();
    let read = listed.and_then(|listed| {
        let mut inputs = scan(&listed, &[])?;
        inputs.facts.extend(shows_epoch.then(|| crate::trace::variables_fact([EPOCH.into()].into())));
        Ok((listed, inputs))
    });
    Ok(Compiled {
        finished,
        read,
        written,
        bare_ms: took.as_millis() as u64,
        pch_kind: PchKind::NONE,
        pch_use: PchUse::Unused(why_no_pch),
    })
}

struct Ran {
    finished: Finished,
    listed: Result<Vec<BString>, Declined>,
    /// The code has the date or time in it, as `SOURCE_DATE_EPOCH` fixes them.
    shows_epoch: bool,
}

fn run_watching_clock(plan: &Plan, steps: &Steps, run: &dyn Fn(&Command) -> io::Result<Finished>) -> io::Result<Ran> {
    let unwatched = with_prefix(&plan.config, steps.compile.clone());
    let mut command = unwatched.clone();
    let watch = ClockWatch::start(clock(plan), &mut command)?;
    let (mut finished, mut listed) = steps.run_with(&plan.invocation, &command, run)?;
    let reads_clock = watch.tripped(&finished);
    if reads_clock && watch.spoils_result() {
        (finished, listed) = steps.run_with(&plan.invocation, &unwatched, run)?;
    }
    let shows_epoch = reads_clock && listed.is_ok() && plan.invocation.clock_is_fixed(clock(plan));
    let listed =
        listed.and_then(|listed| if reads_clock && !shows_epoch { Err(Reason::Clock.into()) } else { Ok(listed) });
    Ok(Ran { finished, listed, shows_epoch })
}

/// A prefix may load the time zone for its own log, or preprocess on another machine.
pub fn clock(plan: &Plan) -> Clock {
    if plan.config.prefix.is_empty() { plan.identity.toolchain.clock } else { Clock::Text }
}

/// How things stood before the compile.
struct Before {
    outputs: Vec<(BString, Option<Stamp>)>,
    include_folders: Vec<(BString, Option<FileId>)>,
}

impl Before {
    fn take(plan: &Plan) -> Self {
        let folders = plan.invocation.reading(&plan.identity.toolchain).search.folders;
        Self {
            outputs: plan
                .invocation
                .outputs()
                .into_iter()
                .map(|path| (path.clone(), Stamp::of(as_path(&path))))
                .collect(),
            include_folders: folders.into_iter().map(|path| (path.clone(), Stamp::identity_of(&path))).collect(),
        }
    }

    fn check_folders(&self) -> Result<(), Declined> {
        let is_swapped =
            |(path, then): &&(BString, Option<FileId>)| then.is_some() && Stamp::identity_of(path) != *then;
        self.include_folders.iter().find(is_swapped).map_or(Ok(()), |(path, _)| Err(Reason::InputChanged.with(path)))
    }

    fn written(&self) -> Vec<bool> {
        self.outputs.iter().map(|(path, then)| Stamp::of(as_path(path)).is_some_and(|now| Some(now) != *then)).collect()
    }

    /// After an interruption they may be partial, and after a compile that does not count they may be wrong.
    fn remove_written(&self) {
        for ((path, _), _) in self.outputs.iter().zip(self.written()).filter(|(_, written)| *written) {
            let _ = std::fs::remove_file(as_path(path));
        }
    }
}
