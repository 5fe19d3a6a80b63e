//! What every way to compile shares: scratch space, the commands, and the state of the files before they run.

use super::pipe::Pipe;
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{ClockWatch, EPOCH, Steps};
use crate::inputs::{Fact, FileId, Inputs, Listing, NamedVariables, Stamp};
use crate::launch::observe::{self, Audit, Observer};
use crate::launch::plan::Compile;
use crate::launch::served::Served;
use crate::launch::{allocator, huge_code};
use crate::process::{Command, Finished, Stderr, may_fail_for_our_limits};
use crate::reason::{Declined, Reason};
use crate::technique::{Technique, Techniques};
use bstr::{BString, ByteSlice};
use std::io;
use std::path::Path;
use std::time::Instant;

/// gcc passes its flags on in one variable, quoted, which Linux limits to 128 KiB. Above this, ours may be too many.
const LONG_COMMAND_BYTES: usize = 96 << 10;

pub trait Runner {
    /// `None` passes the work on, and leaves no output behind. After an error the compiler has to run in our place.
    fn run(&mut self, attempt: &Attempt) -> Result<Option<Compiled>, Declined>;

    /// Ends every miss in a cache that can be written, whoever compiled it. `inputs` are there if it was stored.
    fn learn(&mut self, _finished: &Finished, _inputs: Option<&Inputs>) {}

    /// Adds its own part to what the journal gets to know.
    fn report(&self, _compiled: &Compiled, _served: &mut Served) {}
}

/// A compile that has run, and whose messages are not printed yet.
pub struct Compiled {
    pub finished: Finished,
    /// The files that it listed and what the scan made of them, or why it cannot be stored.
    pub read: Result<(Vec<BString>, Inputs), Declined>,
    /// For each of the invocation's outputs, whether it was written.
    pub written: Vec<bool>,
    /// What the bare compiler took, or would have.
    pub bare_ms: u64,
    pub techniques: Techniques,
}

pub struct Attempt<'a> {
    pub compile: Compile<'a>,
    pub observer: &'a Observer,
    scratch: tempfile::TempDir,
    steps: Steps,
    pipe: Option<Pipe<'a>>,
    /// Each output with its stamp before the compile.
    outputs: Vec<(BString, Option<Stamp>)>,
    /// The folders of the search path that existed before the compile.
    include_folders: Vec<(BString, FileId)>,
}

type RunStep<'a> = &'a dyn Fn(&Command) -> io::Result<Finished>;

impl<'a> Attempt<'a> {
    pub fn new(compile: Compile<'a>, audit: &'a Audit) -> io::Result<Self> {
        let (Compile { plan, cache, .. }, observer) = (compile, &audit.observer);
        let scratch = cache.store.folder.scratch()?;
        let steps = plan.invocation.steps(&plan.config, as_bytes(&scratch.path().join("listing")));
        let outputs = plan.invocation.outputs().into_iter();
        let outputs = outputs.map(|path| (path.clone(), Stamp::of(as_path(&path)))).collect();
        let folders = plan.invocation.reading(&plan.identity.toolchain).search.folders;
        let include_folders =
            folders.into_iter().filter_map(|path| Some((path.clone(), Stamp::identity_of(&path)?))).collect();
        let invocation = &plan.invocation;
        if observer.predicted().is_some()
            && let Some(allocator) = allocator::offer(&invocation.command, invocation.family, &plan.config, cache)
        {
            invocation.allocator.get_or_init(|| allocator);
        }
        huge_code::note_run(plan.identity.stamps.iter().map(|file| &file.path), &plan.config, cache);
        let pipe = Pipe::new(compile, audit, scratch.path());
        Ok(Self { compile, observer, scratch, steps, pipe, outputs, include_folders })
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    /// The compile, with the flags that make it list what it reads.
    pub fn command(&self) -> &Command {
        &self.steps.compile
    }

    pub fn run_step(&self, command: &Command) -> io::Result<Finished> {
        let capture = |command: &Command| self.compile.plan.invocation.run_step(command, Stderr::LikeOurs);
        match &self.pipe {
            Some(pipe) => pipe.run(command, capture),
            None => capture(command),
        }
    }

    pub fn run_as_called(&self) -> Result<Compiled, Declined> {
        self.run(self.command(), &|command| self.run_step(command))
    }

    /// Runs `command` and the steps after it, each through `run_step`. After an error no output is left.
    pub fn run(&self, command: &Command, run_step: RunStep) -> Result<Compiled, Declined> {
        let started = Instant::now();
        let Ran { finished, listed, shows_epoch } = self.run_watching_clock(command, run_step).map_err(|error| {
            self.remove_outputs();
            if self.observer.predicted().is_none() { Reason::Untraceable.with(error) } else { error.into() }
        })?;
        if !finished.status.success() && self.may_fail_differently_bare(&finished) {
            self.remove_outputs();
            return Err(Reason::CompileFailed.into());
        }
        // A loaded machine must not inflate the time saved.
        let bare_ms = started.elapsed().min(finished.cpu).as_millis() as u64;
        let written = self.written();
        let read = listed.and_then(|listed| {
            let mut inputs = self.scan(&listed, &[])?;
            if shows_epoch {
                let epoch = NamedVariables::new([EPOCH.into()].into(), &command.environment);
                inputs.facts.push(Fact::NamedVariables(epoch));
            }
            Ok((listed, inputs))
        });
        Ok(Compiled { finished, read, written, bare_ms, techniques: self.techniques() })
    }

    /// The techniques that have served the steps so far, whichever runner ran them.
    pub fn techniques(&self) -> Techniques {
        let Compile { plan, cache, .. } = self.compile;
        let mut techniques = allocator::learn(plan.invocation.allocator.get(), &plan.invocation.command, cache);
        if self.pipe.as_ref().is_some_and(Pipe::was_used) {
            techniques.add(Technique::Pipe);
        }
        techniques
    }

    /// `forced` are headers that a PCH put before the command line's own.
    pub fn scan(&self, files: &[BString], forced: &[BString]) -> Result<Inputs, Declined> {
        if let Some((path, _)) =
            self.include_folders.iter().find(|(path, then)| Stamp::identity_of(path) != Some(*then))
        {
            return Err(Reason::InputChanged.with(path));
        }
        observe::scan(self.compile, Listing { files, complete: self.steps.complete }, forced)
    }

    pub fn written(&self) -> Vec<bool> {
        self.outputs.iter().map(|(path, then)| Stamp::of(as_path(path)).is_some_and(|now| Some(now) != *then)).collect()
    }

    /// After an interruption the outputs may be partial, and after a compile that does not count they may be wrong.
    pub fn remove_outputs(&self) {
        for ((path, old), _) in self.outputs.iter().zip(self.written()).filter(|(_, written)| *written) {
            if self.compile.plan.writes_into(path, *old) && !crate::process::interrupted() {
                // The next compile has to find the old file, and keep its mode.
                let _ = std::fs::File::create(as_path(path)).and_then(|file| file.set_modified(std::time::UNIX_EPOCH));
            } else {
                let _ = std::fs::remove_file(as_path(path));
            }
        }
    }

    fn run_watching_clock(&self, unwatched: &Command, run_step: RunStep) -> io::Result<Ran> {
        let Compile { plan, .. } = self.compile;
        let mut command = unwatched.clone();
        let watch = ClockWatch::start(plan.clock(), &mut command)?;
        let (mut finished, mut listed) = self.steps.run_with(&plan.invocation, &command, run_step)?;
        let reads_clock = watch.tripped(&finished);
        if reads_clock && watch.spoils_result() {
            self.remove_outputs();
            (finished, listed) = self.steps.run_with(&plan.invocation, unwatched, run_step)?;
        }
        let shows_epoch = reads_clock && listed.is_ok() && plan.invocation.clock_is_fixed(plan.clock());
        if reads_clock && listed.is_ok() && !shows_epoch {
            listed = Err(Reason::Clock.into());
        }
        Ok(Ran { finished, listed, shows_epoch })
    }

    fn may_fail_differently_bare(&self, finished: &Finished) -> bool {
        let invocation = &self.compile.plan.invocation;
        let length: usize = invocation.args.iter().flat_map(|arg| &arg.words).map(|word| word.len() + 8).sum();
        // The listing goes to a folder of ours, which can fill up or be deleted.
        finished.stderr.contains_str(as_bytes(self.scratch()))
            || finished.stderr.contains_str("No space left")
            || length > LONG_COMMAND_BYTES
            || may_fail_for_our_limits()
            || crate::cuda::uses_nvcc_threads(invocation)
    }
}

struct Ran {
    finished: Finished,
    listed: Result<Vec<BString>, Declined>,
    /// The code has the date or time in it, as `SOURCE_DATE_EPOCH` fixes them.
    shows_epoch: bool,
}
