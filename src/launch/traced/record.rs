//! Makes a manifest of a traced command, or says why its result would not come again.

use super::{REWRITES_OUTPUT, Tool, Traced, jobserver_kind};
use crate::action::{Manifest, Output, Reach};
use crate::bytes::{as_bytes, as_path, join, split_path, variable};
use crate::compiler::{Arg, Clock, Family, Purpose, RANDOM_FLAGS, Role, objects, presentation};
use crate::digest::Digest;
use crate::inputs::{Access, Fact, Scope, Stamp, State, Variables, without_isolated_folder};
use crate::launch::{plan::Runs, remote};
use crate::process::Finished;
use crate::reason::{Declined, Reason};
use crate::technique::Techniques;
use crate::trace::{Look, Trace, records_input_times, records_time};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use std::path::PathBuf;

/// An output up to this size is searched whole for the time of its making. In a larger one, only a header may have it.
/// Searching more would find it by chance too often.
const SMALL_OUTPUT: u64 = 1 << 20;
const HEADER_BYTES: u64 = 4096;

impl Traced<'_> {
    pub(super) fn store(
        &self,
        trace: &Trace,
        finished: &Finished,
        techniques: &Techniques,
    ) -> Result<Manifest, Declined> {
        let has_failed = !finished.status.success();
        if has_failed && self.line.purpose == Purpose::Link {
            return Err(Reason::Link.with("it failed"));
        }
        // No fact would show that an output can be written now.
        if has_failed && (self.line.purpose != Purpose::Probe || !trace.written.keys().all(|path| is_writable(path))) {
            return Err(Reason::CompileFailed.into());
        }
        // The driver may have such a flag from a specs or configuration file.
        let mut arguments = trace.runs.iter().flat_map(|(_, arguments)| arguments);
        if let Some(flag) = arguments.find(|word| RANDOM_FLAGS.iter().any(|sign| word.contains_str(sign))) {
            return Err(Reason::Flag.with(flag));
        }
        let outputs = self.outputs(trace)?;
        let bare_ms = finished.cpu.as_millis() as u64;
        if self.line.purpose == Purpose::Link {
            self.check_link_is_worth_storing(&outputs, finished)?;
        }
        let mut facts = self.facts(trace, &outputs)?;
        if has_failed && !self.results().confirm_failure(finished.status, trace, &mut facts)? {
            return Err(Reason::CompileFailed.with("a probe that fails is run twice before it is served"));
        }
        if self.work_out_key()? != self.key {
            // The old archive is gone, so nothing can show that it was the one in the key.
            return Err(match self.line.reads_output {
                true => Reason::Link.with("it changed the archive's index"),
                false => Reason::InputChanged.with(self.subject()),
            });
        }
        let names = |path: &[u8]| {
            let mut texts = outputs.iter().map(|output| std::fs::read(as_path(output)).unwrap_or_default());
            texts.any(|text| text.contains_str(path) || text.contains_str(".debug_"))
        };
        let shows_output = self.has_disposable_output()
            && (names(&self.line.output) || finished.stderr.contains_str(&self.line.output));
        let asks_make = trace.runs.iter().any(|(program, _)| program.ends_with(b"/lto1"));
        // A probe's folder has a random name, and may show by that alone.
        let is_link = self.line.purpose == Purpose::Link;
        let is_hidden = |folder: &BString| !names(if is_link { folder } else { split_path(folder).1 });
        let hides_folder = !self.place.anchors.is_empty() && self.place.anchors.iter().all(is_hidden);
        let is_rewritten = self.line.reads_output && outputs == std::slice::from_ref(&self.line.output);
        let condition = match (shows_output, asks_make) {
            (true, _) => Some(Digest::of(&self.line.output)),
            (false, true) => Some(jobserver_kind()),
            (false, false) => None,
        };
        // GNU ld translates its map.
        let is_map_flag = |word: &BString| word.starts_with(b"-Map") || word.starts_with(b"--Map");
        let has_map = trace.runs.iter().flat_map(|(_, arguments)| arguments).any(is_map_flag);
        let manifest = Manifest {
            outputs: outputs.iter().filter(|_| !is_rewritten).map(|path| Output::named(self.name_of(path))).collect(),
            data: if is_rewritten { REWRITES_OUTPUT.into() } else { BString::default() },
            bare_ms,
            presentation: (has_map || !finished.is_silent()).then(presentation),
            condition,
            reach: if hides_folder { Reach::AnyCheckout } else { Reach::ThisCheckout },
            facts,
            techniques: techniques.clone(),
            ..Manifest::default()
        };
        let manifest = self.results().store(manifest, finished)?;
        self.note_result(&manifest);
        if self.is_shared() {
            remote::share(&manifest, self.results());
        }
        Ok(manifest)
    }

    /// clang makes the paths of its outputs absolute.
    fn as_on_the_line(&self, path: &BString) -> BString {
        if self.line.may_write(path) {
            return path.clone();
        }
        let real = std::env::current_dir().unwrap_or_default();
        let below =
            |folder: &[u8]| path.strip_prefix(folder)?.strip_prefix(b"/").filter(|rest| self.line.may_write(rest));
        below(&self.place.cwd).or_else(|| below(as_bytes(&real))).unwrap_or(path).into()
    }

    /// Whether the path lies in the folder that Kbuild made for this one probe. gcc also looks at its full path.
    fn is_disposable(&self, path: &[u8]) -> bool {
        let folder = as_path(split_path(&self.line.output).0);
        let is_below = |start: PathBuf| as_path(path).starts_with(start.join(folder));
        self.has_disposable_output() && (is_below(PathBuf::new()) || std::env::current_dir().is_ok_and(is_below))
    }

    /// The files that a hit must bring back.
    fn outputs(&self, trace: &Trace) -> Result<Vec<BString>, Declined> {
        let is_made_folder = |path: &BString| self.line.may_make_folder(path) && as_path(path).is_dir();
        // Make's job server is a named pipe, which parallel LTO writes to.
        let is_pipe = |path: &BString| {
            variable("MAKEFLAGS").is_some_and(|flags| flags.contains_str([b"fifo:", &path[..]].concat()))
        };
        let mut changed = trace.changed_paths();
        changed.retain(|path| !is_made_folder(path) && !is_pipe(path));
        if let Some(path) = trace.added_to(&changed).filter(|_| !self.line.reads_output) {
            return Err(Reason::Output.with(format_args!("it adds to {path}")));
        }
        let mut paths: Vec<_> = changed.into_iter().map(|path| self.as_on_the_line(path)).collect();
        // gfortran writes NAME.mod0, and renames it only if it differs from NAME.mod.
        let modules =
            trace.written.keys().filter_map(|path| path.strip_suffix(b"0")).filter(|path| path.ends_with(b"mod"));
        paths.extend(modules.map(BString::from).filter(|path| as_path(path).exists()));
        if let Runs::Steps(steps) = self.runs {
            paths.extend(steps.0.depfile.iter().map(|request| request.path.clone()));
        }
        // A tool may reach one file by its relative and by its absolute path.
        let mut seen = HashSet::default();
        paths.sort_by_cached_key(|path| (!self.line.may_write(path), path.clone()));
        paths.retain(|path| Stamp::identity_of(path).is_none_or(|file| seen.insert(file)));
        // A hit writes them in this order, and Make compares their times.
        let time = |path: &BString| as_path(path).metadata().and_then(|status| status.modified()).ok();
        paths.sort_by_cached_key(|path| (time(path), *path == self.line.output));
        match paths.iter().find(|path| !self.line.may_write(path) || !as_path(path).is_file()) {
            Some(path) => Err(Reason::Output.with(format_args!("it changes {path}"))),
            None => Ok(paths),
        }
    }

    fn facts(&self, trace: &Trace, outputs: &[BString]) -> Result<Vec<Fact>, Declined> {
        let Self { line, cache, .. } = self;
        let mut looks = trace.inputs();
        let written: HashSet<_> = outputs.iter().filter_map(|path| Stamp::identity_of(path)).collect();
        let names: HashSet<_> = outputs.iter().map(|path| split_path(path).1).collect();
        // An old output is looked at before it is replaced, and flang compares a module with the new one.
        let is_compared = |path: &[u8]| line.is_fortran_module(path) && self.tool != Tool::Compiler(Family::Gcc);
        // A linker may also take its old output as an input, and then no stored result could tell one from another.
        let is_old_output = |path: &BString| {
            *path == line.output
                && (line.purpose == Purpose::Compile || line.reads_output || trace.opened_to_remove.contains(path))
        };
        let is_output = |look: &Look| {
            // An output under another name has changed since the look, which `facts` notices.
            let is_written = (names.contains(split_path(look.path).1)
                || look.stamp().is_some_and(|it| written.contains(&it.identity())))
                && Stamp::identity_of(look.path).is_some_and(|file| written.contains(&file));
            let is_used = look.reads_file() || look.is_absent() && line.is_fortran_module(look.path);
            // An output may lie where the compiler looks for a header.
            let may_be_header = trace.was_opened_by_compiler(look.path) && !line.is_fortran_module(look.path);
            is_written && !may_be_header && (!is_used || is_old_output(look.path) || is_compared(look.path))
                || self.is_disposable(look.path)
        };
        // A linker asks whether its folders exist, and lists its cache to prune it.
        let is_own_folder = |look: &Look| line.purpose == Purpose::Link && line.may_make_folder(look.path);
        looks.retain(|look| !is_output(look) && !is_own_folder(look) && !cache.holds(look.path));
        let started = outputs.last().map_or(self.started, |output| self.started.by_clock_of(as_path(output)));
        let mut facts = trace.facts(&looks, &cache.stamps, started)?;
        self.check_clock(trace, &looks, outputs)?;
        if trace.targets_this_processor(&looks, &cache.stamps) {
            facts.push(Fact::Processor(crate::host::processor_digest()));
        }
        let mut readers = trace.variable_readers(&looks, |_| true);
        // clang finds its user's settings there.
        let is_of_user = |look: &Look| look.path.contains_str("/.config/");
        if line.args.iter().any(|arg| arg.text().contains_str("~/")) || looks.iter().any(is_of_user) {
            readers.words.insert("HOME".into());
        }
        // It sorts by the locale.
        if self.tool == Tool::Nm {
            readers.words.extend(["LC_COLLATE".into(), "LOCPATH".into()]);
        }
        let is_anchored = line.purpose == Purpose::Link && !self.place.anchors.is_empty();
        let portable = without_isolated_folder(&self.command.environment).filter(|_| is_anchored);
        let environment = portable.as_ref().unwrap_or(&self.command.environment);
        facts.push(Fact::Variables(Variables::new(Scope::Command, readers, environment, &cache.stamps)));
        facts.extend(twins(&facts, trace));
        facts.extend(trace.time_facts(&looks, &cache.stamps));
        facts.extend(objects::identity_facts(trace.runs.iter().flat_map(|(_, arguments)| arguments), outputs, &facts));
        if outputs.iter().any(|path| records_input_times(path)) {
            let is_source = |look: &Look| {
                trace.was_read_by_compiler(look.path) && !look.path.ends_with(b".modmap") && look.text().is_some()
            };
            let is_object =
                |look: &Look| line.purpose == Purpose::Link && look.reads_file() && !look.path.ends_with(b".so");
            facts.extend(looks.iter().filter(|look| is_source(look) || is_object(look)).filter_map(Look::time_fact));
        }
        // An old archive would be added to, and an old `.gcda` removed. Temporary files have new names in each run.
        let (temporary, output_folder) = (std::env::temp_dir(), as_path(split_path(&line.output).0));
        let is_temporary = |path: &[u8]| as_path(split_path(path).0) == temporary && output_folder != temporary;
        let absent = trace
            .needed_absent()
            .filter(|path| !self.is_disposable(path) && (!is_temporary(path) || line.may_write(path)));
        let absent = absent.chain(Some(&line.output).filter(|_| self.tool == Tool::Archiver && !line.reads_output));
        facts.extend(absent.map(|path| Fact::Seen {
            path: path.clone(),
            access: Access::LookAtLink,
            state: State::Absent,
        }));
        Ok(facts)
    }

    /// A compiler of C or C++ loads the time zone only to expand `__DATE__` and its kin. Those of Fortran, of CUDA
    /// and of modules always load it, and with `TZ` set none has to, so there the sources are searched.
    fn check_clock(&self, trace: &Trace, looks: &[Look], outputs: &[BString]) -> Result<(), Declined> {
        let always_loads_zone = self.always_loads_zone();
        // hipcc is written in Perl, and asks a Python program for the GPUs.
        let script = trace.other_clock_reader(looks).filter(|_| self.tool != Tool::Compiler(Family::Hipcc));
        let has_time = |path: &&BString| {
            let is_small = Stamp::of(as_path(path)).is_some_and(|stamp| stamp.size() <= SMALL_OUTPUT);
            !records_input_times(path)
                && records_time(path, if is_small { SMALL_OUTPUT } else { HEADER_BYTES }, self.started)
        };
        let compiler = trace.compiler_loaded_zone();
        if let Some(sign) = compiler.filter(|_| !always_loads_zone).or(script).or_else(|| outputs.iter().find(has_time))
        {
            return Err(Reason::Clock.with(sign));
        }
        if compiler.is_none() && variable("TZ").is_none() {
            return Ok(());
        }
        // clang takes the macros of a PCH's headers without reading those.
        let names_clock = |look: &&Look| {
            let access = if trace.was_read_by_compiler(look.path) { Access::Read } else { look.access };
            Look { access, ..**look }.has_text("names the clock", &self.cache.stamps, |it| Clock::Text.slips_past(it))
        };
        let flag = self
            .line
            .args
            .iter()
            .map(Arg::text)
            .find(|flag| flag.contains_str("__TIME") || flag.contains_str("__DATE"));
        let mention = flag.or_else(|| looks.iter().find(names_clock).map(|look| look.path.clone()));
        if mention.is_none() && always_loads_zone && self.may_paste_clock(looks) {
            return Err(Reason::Clock.with("it has the pieces of such a name"));
        }
        mention.map_or(Ok(()), |place| Err(Reason::Clock.with(place)))
    }

    pub(super) fn always_loads_zone(&self) -> bool {
        self.line.is_fortran || self.line.uses_modules || self.tool == Tool::Compiler(Family::Nvcc)
    }

    pub(super) fn may_paste_clock(&self, looks: &[Look]) -> bool {
        let pieces_in = |bytes: &[u8]| Clock::Text.pieces_in_file(bytes);
        let has_any =
            |look: &&Look| look.has_text("has pieces of the clock", &self.cache.stamps, |it| !pieces_in(it).is_empty());
        // gcc's specs have every letter as a word, and no macro can get at those.
        let is_specs = |look: &&Look| look.path.ends_with(b"/specs") || look.path.ends_with(b".specs");
        let files = looks.iter().filter(|look| !is_specs(look)).filter(has_any).filter_map(Look::text);
        let macros = self.line.args.iter().filter(|arg| arg.role == Role::Define).map(|arg| arg.value.to_vec());
        Clock::Text.can_be_pasted(&files.chain(macros).flat_map(|text| pieces_in(&text)).collect())
    }
}

/// Whether a program could make or replace a file here.
fn is_writable(path: &[u8]) -> bool {
    let allows_writing = |path: &[u8]| rustix::fs::access(as_path(path), rustix::fs::Access::WRITE_OK).is_ok();
    allows_writing(&join(split_path(path).0, b"."))
        && (!as_path(path).exists() || as_path(path).is_file() && allows_writing(path))
}

/// Sources with the same text, which `#pragma once` may or may not take for one.
fn twins(facts: &[Fact], trace: &Trace) -> Vec<Fact> {
    let mut first_with: HashMap<Digest, &BString> = HashMap::default();
    let mut twins = Vec::new();
    for fact in facts {
        let Fact::Content { path, digest } = fact else { continue };
        let first = *first_with.entry(*digest).or_insert(path);
        let has_pragma =
            || std::fs::read(as_path(path)).is_ok_and(|text| !text.contains(&0) && text.contains_str("once"));
        if first != path && trace.was_read_by_compiler(path) && has_pragma() {
            twins.extend(Fact::twins([first.clone(), path.clone()]));
        }
    }
    twins
}
