//! A miss of nvcc, made faster: its own steps run side by side, and reuse what earlier compiles left.
//!
//! ```text
//! host -E ───▶ cudafe++ ──────────────────────────┐
//! device -E ─▶ cicc ─▶ ptxas ─▶ fatbinary ────────┴─▶ host compile
//! ```
//!
//! Each shortcut falls back to the step as nvcc would run it, and the whole falls back to nvcc.

mod demand;
mod early_host;
mod edits;
mod front_end;
mod graph;
mod host;
mod host_pch;
mod kept_host;
mod listing;
mod macros;
mod module_id;
mod names;
mod pipeline;
mod ptxas;
mod shortcuts;
mod source;
mod start;
mod steps;
mod temporary;
pub mod waiting;

pub use demand::Due;
pub use listing::render as render_depfile;
pub use shortcuts::Shortcuts;

use crate::action::{Action, Hit, Manifest, Results};
use crate::bytes::{as_path, join};
use crate::cache::Cache;
use crate::compiler::{Arg, Family, Invocation, Language, Role, Toolchain};
use crate::config::Config;
use crate::digest::{Digest, Hasher};
use crate::inputs::Moment;
use crate::process::{Command, Cores, Finished, Stderr};
use crate::technique::Technique;
use anyhow::Context;
use bstr::{BString, ByteSlice};
use pipeline::{MODULE_ID, Pipeline, Tool};
use shortcuts::Obstacle;
use source::{Inclusion, Source};
use std::io;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use temporary::Temporaries;

/// One call of nvcc that missed the cache.
pub struct NvccCall<'a> {
    pub invocation: &'a Invocation,
    pub toolchain: &'a Toolchain,
    /// Without these, nothing is reused.
    pub tools: Option<Tools>,
    pub config: &'a Config,
    pub cache: &'a Cache,
    pub cwd: &'a [u8],
    pub scratch: &'a Path,
    pub elsewhere: &'a dyn Elsewhere,
    pub shortcuts: &'a Shortcuts,
}

/// Digests of all that the steps read besides sources and headers.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Tools {
    /// This covers the toolchain, with its commands for the target flags, and the residue.
    pub all: Digest,
    /// What the audit has seen them read beyond their own files.
    pub residue: Digest,
}

/// What the steps need from other machines.
pub trait Elsewhere: Sync {
    /// Restores a result from a remote.
    fn look_up(&self, results: Results) -> Option<Hit>;

    fn share(&self, manifest: &Manifest, results: Results);

    /// The command behind the setting `prefix`, if that is set.
    fn behind_prefix(&self, command: &Command) -> Option<Command>;
}

/// What came of running the steps, besides their outputs and messages.
#[derive(Default)]
pub struct Report {
    /// The PCH that the host compile used, and the CPU time that it saved in milliseconds.
    pub host_pch: Option<(Digest, u64)>,
    pub due: Due,
    /// The preprocessed text has a string that looks like a date or a time.
    pub may_show_clock: bool,
    /// What `nvcc -M` would list, if the user has asked for no depfile and the compile has succeeded.
    pub files: Option<Vec<BString>>,
}

/// Whether the launcher tries to run the steps of this call itself.
pub fn runs_steps(invocation: &Invocation, config: &Config) -> bool {
    invocation.family == Family::Nvcc && invocation.language == Language::Cuda && config.allows(Technique::NvccSteps)
}

impl NvccCall<'_> {
    /// Does what `command`, a call of nvcc, would do. On `None`, nvcc has to run.
    pub fn run(&self, command: &Command) -> io::Result<Option<(Finished, Report)>> {
        match self.run_steps(command) {
            Err(error) if error.kind() != io::ErrorKind::Interrupted => {
                self.shortcuts.miss(Technique::NvccSteps, Obstacle::LeftToNvcc(error.to_string()));
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn run_steps(&self, command: &Command) -> io::Result<(Finished, Report)> {
        let threads = self.invocation.all_args().filter(|arg| is_threads(arg)).last();
        let mut cores = match threads.and_then(|arg| arg.value.to_str().ok()?.parse().ok()) {
            Some(0) => Cores::exactly(crate::host::cores()),
            Some(count) => Cores::exactly(count),
            None => Cores::of_build(),
        };
        let (pipeline, _temporaries) = self.pipeline(command)?;
        if let Some(holder) = waiting::holder_of(self) {
            cores.count_as_ours(holder);
        }
        let edits = edits::Edits::load(self);
        let cuts = self.cuts(&edits);
        let steps = steps::PipelineRun::new(self, &pipeline, &cuts);
        let mut finished = graph::run(&steps.tasks(), &mut cores)?;
        // nvcc and its shell have their own words for a program that is killed or cannot start.
        if finished.status.code().is_none_or(|code| (126..255).contains(&code)) {
            return Err(io::Error::other(format!("a step ended with {}", finished.status)));
        }
        finished.stderr.splice(..0, pipeline.warnings.iter().copied());
        self.shortcuts.take_one(Technique::NvccSteps);
        Ok((finished, steps.finish(edits)))
    }

    /// Builds what is due. This takes about as long as two compiles.
    pub fn prepare(&self, due: &Due, started: Moment) -> anyhow::Result<()> {
        let (pipeline, _temporaries) =
            self.pipeline(&self.invocation.command_with(|arg| !matches!(arg.role, Role::Dep(_))))?;
        let source = self.cut(&due.way).map_err(anyhow::Error::msg)?;
        let cudafe = pipeline.with_tool(Tool::Cudafe).next().map(|(_, step)| step).filter(|_| due.host_pch);
        for (index, step) in pipeline.with_tool(Tool::Preprocessor) {
            if due.start.is_some() || cudafe.is_some_and(|cudafe| cudafe.needs.contains(&index)) {
                let pass = start::Pass::new(self, index, step, &source)?;
                if let Err(error) = pass.prepare(due.start.as_deref(), started) {
                    log::debug!("the start of {} cannot be reused: {error:#}", self.invocation.source);
                }
            }
        }
        let Some(cudafe) = cudafe else { return Ok(()) };
        anyhow::ensure!(self.run_step(&cudafe.command)?.status.success(), "cudafe++ fails");
        let text = std::fs::read(as_path(&cudafe.writes[0]))?;
        let module_id = std::fs::read(as_path(cudafe.value(MODULE_ID).context("cudafe++ names no module id")?))?;
        let host = pipeline.steps.last().context("the plan is empty")?;
        let split = host_pch::Split::new(self, host, &source, &text, &module_id);
        let stubs = cudafe.value("--stub_file_name").context("cudafe++ names no stubs")?;
        split.context("the host's code has no start")?.build(stubs)
    }

    fn pipeline(&self, command: &Command) -> io::Result<(Pipeline, Temporaries)> {
        // With threads, even a dry run prints in any order.
        let mut dry_run = command.clone().args(["--dryrun"]);
        for Arg { words, .. } in self.invocation.args.iter().filter(|arg| is_threads(arg)) {
            if let Some(at) = dry_run.args.windows(words.len()).position(|window| window == words) {
                dry_run.args.drain(at..at + words.len());
            }
        }
        let report = self.invocation.run_step(&dry_run, Stderr::NoTerminal)?;
        let pipeline =
            Pipeline::parse(&report.stderr, command).filter(|_| report.status.success() && report.stdout.is_empty());
        let pipeline = pipeline.ok_or_else(|| io::Error::other("its plan has an unknown shape"))?;
        let temporaries = Temporaries::claim(&pipeline.stem)?;
        Ok((pipeline, temporaries))
    }

    /// The ways to cut the source for which something may be stored, the likeliest first.
    fn cuts(&self, edits: &edits::Edits) -> Vec<Source> {
        use Technique::{NvccEarlyHost, NvccKeptHost, NvccPch, NvccStart};
        let wanted = Vec::from_iter(
            [NvccStart, NvccPch, NvccEarlyHost, NvccKeptHost].into_iter().filter(|&it| self.may_use(it)),
        );
        if wanted.is_empty() {
            return Vec::new();
        }
        let mut cuts = Vec::new();
        match self.cut(&[]) {
            Ok(source) => cuts.push(source),
            Err(obstacle) => wanted.into_iter().for_each(|technique| self.shortcuts.miss(technique, obstacle.clone())),
        }
        if !edits.header.is_empty()
            && let Ok(source) = self.cut(&edits.header)
        {
            cuts.insert(if edits.is_in_header { 0 } else { cuts.len() }, source);
        }
        cuts
    }

    /// Fails unless the host compiler is gcc, and every flag is known to leave nothing behind but text.
    fn cut(&self, way: &[Inclusion]) -> Result<Source, Obstacle> {
        if self.toolchain.host != Some(Family::Gcc) {
            return Err(Obstacle::HostIsNotGcc);
        }
        if let Some(flag) = self.invocation.flag_against_reused_start() {
            return Err(Obstacle::Flag(flag.text()));
        }
        Source::read(&self.invocation.source, way).ok_or(Obstacle::NoStart)
    }

    /// Whether a shortcut that builds on earlier compiles may be taken. If not, it notes why.
    fn may_use(&self, technique: Technique) -> bool {
        let obstacle = if !self.config.allows(technique) || self.config.recache {
            Obstacle::SwitchedOff
        } else if self.toolchain.volatile {
            Obstacle::Script
        } else if self.tools.is_none() {
            Obstacle::Traced
        } else {
            return true;
        };
        self.shortcuts.miss(technique, obstacle);
        false
    }

    fn run_step(&self, command: &Command) -> io::Result<Finished> {
        self.invocation.run_step(command, Stderr::LikeOurs)
    }

    /// It is the same for each compile of one source into one output, whatever its text and flags.
    fn subject(&self) -> Digest {
        Hasher::new("cuda subject").add(self.cwd).add(&self.invocation.source).add(&self.invocation.output).finish()
    }

    /// Restores a step's result, from here or from a remote.
    fn find(&self, action: &dyn Action) -> Option<Hit> {
        self.results(action).find().ok().or_else(|| self.elsewhere.look_up(self.results(action)))
    }

    /// Stores a step's result, here and on the remotes.
    fn keep(&self, action: &dyn Action, manifest: Manifest, finished: &Finished) {
        if let Ok(manifest) = self.results(action).store(manifest, finished) {
            self.elsewhere.share(&manifest, self.results(action));
        }
    }

    /// The start of a key for something that one of this toolchain's programs makes.
    fn hasher(&self, kind: &str) -> Hasher {
        self.hasher_with(kind, self.tools.unwrap_or_default().all)
    }

    /// The same for what cudafe++, cicc or ptxas makes. It is the same for any host flags and list of architectures.
    fn hasher_for(&self, kind: &str, tool: &Command) -> Option<Hasher> {
        let digest = |path: &[u8]| self.cache.stamps.digest(as_path(path)).ok();
        let mut hasher = self.hasher_with(kind, self.tools?.residue);
        hasher.add(digest(&tool.program)?);
        hasher.add_all(tool.environment.get("NVVMIR_LIBRARY_DIR").and_then(|it| digest(&join(it, b"libdevice.10.bc"))));
        hasher.add_all(self.toolchain.variables.iter().flat_map(|(name, value)| [name.as_slice(), value.as_ref()]));
        Some(hasher)
    }

    fn hasher_with(&self, kind: &str, tools: Digest) -> Hasher {
        let variables = self.invocation.variables();
        let mut hasher = Hasher::new(kind);
        hasher.add(tools).add_all(variables.iter().flat_map(|(name, value)| [name.as_bytes(), value]));
        hasher
    }

    fn results<'a>(&'a self, action: &'a dyn Action) -> Results<'a> {
        Results { action, cache: self.cache, config: self.config }
    }
}

/// With threads nvcc goes on after a failed step, and its exit status depends even on the depfile that we ask for.
pub fn uses_nvcc_threads(invocation: &Invocation) -> bool {
    invocation.family == Family::Nvcc && invocation.all_args().any(|arg| is_threads(arg) && arg.value != "1")
}

fn is_threads(arg: &Arg) -> bool {
    matches!(arg.name, "-t" | "--threads")
}

fn is_clean(finished: &Finished) -> bool {
    finished.status.success() && finished.is_silent()
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
