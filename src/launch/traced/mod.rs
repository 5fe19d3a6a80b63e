//! Caches what no plan describes, by tracing it: links, archives, probes, Fortran, modules, and compiles with
//! unknown flags. The key has the whole command line, and every fact and output comes from the trace.

mod allocator;
mod links;
mod record;
mod upgrade;

use super::plan::{Refusal, Runs, identity, parent_is_cache, probes};
use super::served::Served;

use super::remote;
use crate::action::{
    Action, Hit, Manifest, Place, Results, Turn, absolute, is_like_new_file, isolated_build_folder, working_directory,
};
use crate::allocator::Allocator;
use crate::bytes::{as_bytes, as_path, concat, join, split_path, variable};
use crate::cache::Cache;
use crate::compiler::{Family, Purpose, Role, TracedLine, check_variables, is_binutil, is_nm, presentation};
use crate::config::Config;
use crate::digest::{Digest, Hasher};
use crate::inputs::Moment;
use crate::journal::{Cause, Outcome, Work};
use crate::process::{Command, Finished, Stderr, may_fail_for_our_limits, survive};
use crate::reason::{Declined, Reason};
use crate::technique::Technique;
use crate::trace::{self, Tracer};
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;
use std::io::IsTerminal;
use std::os::unix::fs::FileTypeExt;

/// Stands for the output's path in the key, and in the names of outputs.
const OUTPUT: &[u8] = b"\0output";
/// The data of a result whose tool wrote its output again as it found it, as GNU's `ranlib` does.
const REWRITES_OUTPUT: &[u8] = b"rewrites";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tool {
    Archiver,
    Nm,
    Compiler(Family),
}

pub struct Traced<'a> {
    runs: &'a Runs,
    command: &'a Command,
    line: TracedLine,
    tool: Tool,
    place: Place,
    config: Config,
    cache: &'a Cache,
    key: Digest,
    started: Moment,
}

impl<'a> Traced<'a> {
    /// For a call that was declined as a plain compile. An error is the reason to leave it at that.
    pub fn new(refusal: &'a Refusal, config: &Config, cache: &'a Cache) -> Result<Self, Declined> {
        use Reason::*;
        let (started, command) = (Moment::now(), refusal.command());
        let keep_reason = || refusal.declined.clone();
        let may_help = matches!(
            refusal.declined.reason,
            Link | Preprocess
                | NoSource
                | Language
                | Flag
                | Modules
                | Output
                | UnexplainedInput
                | AssemblerInput
                | SwitchedOff
        );
        if !may_help || config.disable || !config.prefix.is_empty() || parent_is_cache() {
            return Err(keep_reason());
        }
        let cwd = working_directory()?;
        let (tool, line) = if is_nm(&command.program) {
            // On a terminal it may use colours, and no build is waiting for it.
            if std::io::stdout().is_terminal() {
                return Err(keep_reason());
            }
            (Tool::Nm, TracedLine::of_nm(&command.args))
        } else if is_binutil(&command.program) {
            (Tool::Archiver, TracedLine::of_archiver(&command.program, &command.args))
        } else {
            let family = identity::family(command, Some(cache)).map_err(|_| keep_reason())?;
            (Tool::Compiler(family), TracedLine::parse(family, &command.args, &cwd))
        };
        // Nothing is known of what else nvc++ depends on, such as the processor and the GPU.
        if tool == Tool::Compiler(Family::Nvhpc) {
            return Err(keep_reason());
        }
        let says_more = |declined: &Declined| matches!(declined.reason, Timing | Flag | Stdin);
        let line = line.map_err(|declined| if says_more(&declined) { declined } else { keep_reason() })?;
        let source_folder = if line.purpose == Purpose::Compile { split_path(&line.sources[0]).0 } else { b"" };
        let config = config.clone().within(&absolute(&cwd, source_folder)).map_err(|_| keep_reason())?;
        if config.disable || !config.allows(Technique::Trace) || line.purpose == Purpose::Link && !config.cache_links {
            return Err(keep_reason());
        }
        check_variables(&command.environment)?;
        // Meson runs each probe in a new folder of a random name.
        let is_disposable = line.purpose == Purpose::Probe && split_path(&cwd).0.ends_with(b"/meson-private");
        let anchors = match isolated_build_folder().filter(|_| line.purpose == Purpose::Link) {
            Some(environment) => vec![cwd.clone(), environment],
            None if is_disposable => vec![cwd.clone()],
            None => Vec::new(),
        };
        let place = Place { anchors, cwd };
        let key = Digest::default();
        let traced = Self { runs: &refusal.runs, command, line, tool, place, config, cache, key, started };
        Ok(Self { key: traced.work_out_key()?, ..traced })
    }

    pub fn work(&self) -> Work {
        match self.line.purpose {
            Purpose::Compile => Work::Compile,
            Purpose::Link => Work::Link,
            Purpose::Probe => Work::Probe,
        }
    }

    /// What the journal names: the source, or what a link makes.
    pub fn subject(&self) -> String {
        let path = if self.line.purpose == Purpose::Link { &self.line.output } else { &self.line.sources[0] };
        absolute(&self.place.cwd, path).display().to_string()
    }

    fn work_out_key(&self) -> Result<Digest, Declined> {
        let Self { command, line, place, cache, .. } = self;
        let mut hasher = Hasher::new("traced command 1");
        let folder = match line.purpose {
            _ if place.anchors.is_empty() => &place.cwd[..],
            Purpose::Link => b"",
            _ => split_path(&place.cwd).0,
        };
        hasher.add(&command.program).add(command.name.as_ref().unwrap_or(&command.program)).add(folder);
        hasher
            .add(cache.stamps.digest(as_path(&command.program))?)
            .add([u8::from(matches!(self.runs, Runs::Steps(_)))]);
        hasher.add(place.portable(as_bytes(&std::env::current_dir()?)));
        for arg in &line.args {
            match arg.role {
                Role::Output if self.has_disposable_output() => hasher.add(OUTPUT),
                _ => hasher.add_all(arg.words.iter().map(|word| place.portable(word))),
            };
        }
        // The trace has these too. In the key they keep the manifests of one key few.
        hasher.add_all(line.sources.iter().map(|path| cache.stamps.digest(as_path(path)).unwrap_or_default()));
        if line.reads_output {
            hasher.add(cache.stamps.digest(as_path(&line.output))?);
        }
        // A thin archive names its members by their real paths, relative to its own.
        if self.tool == Tool::Archiver {
            let folders: BTreeSet<_> = line.sources.iter().chain([&line.output]).map(|it| split_path(it).0).collect();
            let real = |folder| as_path(&join(folder, b".")).canonicalize().unwrap_or_default();
            hasher.add_all(folders.into_iter().map(real).map(|folder| as_bytes(&folder).to_vec()));
        }
        Ok(hasher.finish())
    }

    /// Kbuild's probes write into a folder that is named after their process id.
    fn has_disposable_output(&self) -> bool {
        self.line.purpose == Purpose::Probe
            && split_path(&self.line.output).0.starts_with(b".tmp_")
            && self.line.sources == ["/dev/null"]
    }

    fn name_of(&self, path: &BString) -> BString {
        match path.strip_prefix(self.line.output.as_slice()) {
            Some(rest) if self.has_disposable_output() => concat(&[OUTPUT, rest]),
            _ => self.place.portable(path),
        }
    }

    fn results(&self) -> Results<'_> {
        Results { action: self, cache: self.cache, config: &self.config }
    }

    /// Links are large, and a probe may be quicker than a far remote. So the user decides whether they travel.
    fn is_shared(&self) -> bool {
        self.line.purpose == Purpose::Compile || self.config.remote_all
    }

    /// Declines only while nothing has been printed, so that the command can still run.
    pub fn serve(&self) -> Result<Served, Declined> {
        let near_miss = match self.look_up() {
            Ok(hit) => return self.serve_hit(hit),
            Err(near_miss) => near_miss,
        };
        let kind = identity::on_this_machine(
            Hasher::new("not to be traced")
                .add(&self.command.program)
                .add(if self.tool == Tool::Nm { b"".as_bstr() } else { self.line.output.as_bstr() })
                .add(&self.place.cwd)
                .finish(),
        );
        if let Some(declined) = self.cache.store.folder.recall::<Declined>(kind) {
            return Err(declined);
        }
        if self.config.read_only {
            return Err(Reason::Untraceable.with("the cache is read-only"));
        }
        self.check_link_is_worth_tracing()?;
        // A single command finds that out as it starts.
        if matches!(self.runs, Runs::Steps(_)) && !trace::is_permitted() {
            return Err(Reason::Untraceable.with("ptrace is not permitted"));
        }
        // Probes and links are short, and those with one key often differ in the files that they read.
        let turn = (self.line.purpose == Purpose::Compile).then(|| self.results().take_turn(|| self.look_up().ok()));
        if let Some(Turn::Taken(hit)) = turn {
            return self.serve_hit(*hit);
        }
        crate::farm::wait_for_slot(&self.config, &self.cache.store.folder);
        let cause = near_miss.unwrap_or_else(|| self.cause_without_manifests());
        let give_up = |declined: &Declined| _ = self.cache.store.folder.remember(kind, declined);
        self.started.wait_until_past();
        let mut tracer = Tracer::default();
        tracer.shares_core = self.line.purpose == Purpose::Probe;
        tracer.checks_results = self.line.purpose == Purpose::Probe
            && (trace::checks_results_cheaply() || self.results().has_failed_before());
        let allocator = self.allocator();
        let finished = self.run(&tracer, allocator.as_ref()).map_err(|error| {
            if error.kind() == std::io::ErrorKind::PermissionDenied {
                probes::note_tracing_is_refused(self.cache);
            }
            Reason::Untraceable.with(error)
        });
        if let (Err(declined), Some(_)) = (&finished, &tracer.trace().gap) {
            give_up(declined);
        }
        let finished = finished?;
        if !finished.status.success() && may_fail_for_our_limits() {
            return Err(Reason::Limit.into());
        }
        self.print(&finished)?;
        let mut techniques = super::allocator::learn(allocator.as_ref(), self.command, self.cache);
        techniques.add(Technique::Trace);
        let stored = survive(|| {
            super::huge_code::note_run(tracer.trace().toolchain_code(), &self.config, self.cache);
            self.note_fitness_for_allocator(&tracer.trace(), finished.status.success());
            self.store(&tracer.trace(), &finished, &techniques)
        });
        let stored = stored.unwrap_or_else(|| Err(Reason::Panic.into())).inspect_err(|declined| {
            // An archive that is not worth storing seldom becomes so, and tracing doubles its time.
            let is_not_worth_it = matches!(self.tool, Tool::Archiver | Tool::Nm)
                && declined.reason == Reason::Link
                && finished.status.success();
            if declined.reason == Reason::Untraceable || is_not_worth_it {
                give_up(declined);
            }
        });
        let outcome = stored.map_or_else(Outcome::Uncached, |_| Outcome::Miss(cause));
        Ok(Served::ran(outcome, finished.status, techniques))
    }

    fn serve_hit(&self, hit: Hit) -> Result<Served, Declined> {
        self.end_run_of_misses();
        self.print(&hit.finished)?;
        Ok(Served::hit(hit))
    }

    /// The result of a probe or of `nm` may be its stdout. If that cannot be written, the tool itself says what comes of it.
    fn print(&self, finished: &Finished) -> Result<(), Declined> {
        if self.line.purpose == Purpose::Probe || self.tool == Tool::Nm {
            return finished.try_print().map_err(|error| Reason::Output.with(error));
        }
        finished.print();
        Ok(())
    }

    fn look_up(&self) -> Result<Hit, Option<Cause>> {
        let found = self.results().find();
        if found.is_ok() || !self.is_shared() || self.config.recache {
            return found;
        }
        remote::look_up(self.results()).map_or(found, Ok)
    }

    fn run(&self, tracer: &Tracer, allocator: Option<&Allocator>) -> std::io::Result<Finished> {
        match (self.runs, allocator) {
            (Runs::Command(command), None) => tracer.capture(command, Stderr::LikeOurs),
            (Runs::Command(command), Some(allocator)) => allocator.run_traced(command, tracer),
            (Runs::Steps(steps), _) => {
                let (invocation, steps) = &**steps;
                invocation.tracer.get_or_init(|| tracer.clone());
                Ok(steps.run(invocation, &steps.compile)?.0)
            }
        }
    }
}

/// gcc's LTO warns or fails depending on whether Make offers it a job server, and of which kind.
fn jobserver_kind() -> Digest {
    let flags = variable("MAKEFLAGS").unwrap_or_default();
    let name = flags.rsplit_once_str("--jobserver-auth=").and_then(|(_, rest)| rest.split_str(" ").next());
    let is_pipe = |path: BString| as_path(&path).metadata().is_ok_and(|status| status.file_type().is_fifo());
    Digest::of(match name {
        None => b"no job server".as_slice(),
        Some([b'f', b'i', b'f', b'o', b':', ..]) => b"a named pipe",
        Some(numbers) if numbers.split_str(",").all(|number| is_pipe(concat(&[b"/dev/fd/", number]))) => {
            b"an open pipe"
        }
        Some(_) => b"a closed pipe",
    })
}

/// Stands for writing the same bytes again by way of a temporary file beside it, and fails where that would.
fn touch(path: &[u8]) -> std::io::Result<()> {
    rustix::fs::access(as_path(&join(split_path(path).0, b".")), rustix::fs::Access::WRITE_OK)?;
    crate::store::touch(&std::fs::File::options().write(true).open(as_path(path))?)
}

impl Action for Traced<'_> {
    fn key(&self) -> Digest {
        self.key
    }

    fn path_of(&self, output: &[u8]) -> Option<BString> {
        let mut path = output.strip_prefix(OUTPUT).map_or(output.into(), |rest| concat(&[&self.line.output, rest]));
        self.place.localize(&mut path);
        // A tool may write through a link, or into a file and keep its mode and owner, where a hit would replace it.
        let is_replaceable = as_path(&path).symlink_metadata().map_or(true, |status| {
            let may_be_program = path == self.line.output && self.line.purpose != Purpose::Compile;
            is_like_new_file(&path, &status, may_be_program) || status.is_file() && self.line.is_in_lto_cache(&path)
        });
        if is_replaceable && !self.line.reads_output && self.line.may_write(&path) { Some(path) } else { None }
    }

    fn place(&self) -> &Place {
        &self.place
    }

    fn upgrade(&self, manifest: &mut Manifest) -> Result<(), Cause> {
        self.renew(manifest)
    }

    fn accepts(&self, manifest: &Manifest) -> Result<(), Cause> {
        let has_output = || manifest.outputs.iter().any(|output| output.name == self.name_of(&self.line.output));
        if manifest.presentation.is_some_and(|stored| stored != presentation()) {
            Err(Cause::Presentation)
        } else if manifest.condition.is_some_and(|it| it != Digest::of(&self.line.output) && it != jobserver_kind()) {
            Err(if self.has_disposable_output() {
                Cause::OutputPath
            } else {
                Cause::VariableChanged("MAKEFLAGS".into())
            })
        } else if manifest.code != 0 && self.line.purpose != Purpose::Probe {
            Err(Cause::Damaged)
        } else if manifest.code != 0 && !has_output() && as_path(&self.line.output).is_file() {
            // A tool that fails may remove what it finds there.
            Err(Cause::OutputPath)
        } else {
            Ok(())
        }
    }

    fn prepare_restore(&self, manifest: &Manifest) -> std::io::Result<()> {
        if self.line.reads_output && manifest.data == REWRITES_OUTPUT { touch(&self.line.output) } else { Ok(()) }
    }

    fn keeps_unchanged(&self, output: &[u8]) -> bool {
        self.line.is_fortran_module(output)
    }

    fn makes_folder_for(&self, output: &[u8]) -> bool {
        self.line.makes_folder_for(output)
    }
}
