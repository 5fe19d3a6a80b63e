//! Preprocesses only the tail of a source, and puts the stored text of its start before that.
//!
//! The result is byte for byte what one run over the whole source gives. That matters, since cicc names
//! variables by their line in this file.

use super::listing::{self, markers};
use super::pipeline::NvccStep;
use super::shortcuts::Obstacle;
use super::source::{CutFile, Source};
use super::{NvccCall, demand, is_clean, macros, names};
use crate::action::{Action, Manifest, Output};
use crate::bytes::{as_bytes, as_path, concat, join, split_path};
use crate::digest::{Digest, Hasher};
use crate::inputs::directives::definitions;
use crate::inputs::text::normalize;
use crate::inputs::{self, LineMarker, Listing, Moment};
use crate::journal::Cause;
use crate::process::{Command, Finished};
use crate::technique::{Technique, Techniques};
use anyhow::{Context, ensure};
use bstr::{BString, ByteSlice};
use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use std::io;
use std::path::PathBuf;

// The tail's `__has_include` looks beside these files, so no project may have one of their names.
const TEXT: &str = "sdfg-launch-start.ii";
const MACROS: &str = "sdfg-launch-macros.h";
const TAIL: &str = "sdfg-launch-tail.cu";
const LAST_TOKEN: &str = "sdfg-launch-last-token.h";

/// One run of the preprocessor: the host's, or an architecture's.
pub struct Pass<'a> {
    call: &'a NvccCall<'a>,
    step: &'a NvccStep,
    source: &'a Source,
    folder: PathBuf,
    /// The command without the source, the output and `macros`.
    flags: Command,
    /// The values of the user's `-D`. They stay out of the key, since many never reach the start.
    macros: Vec<BString>,
}

/// What is stored beside the text and the macros.
#[derive(Serialize, Deserialize)]
struct Details {
    /// The `-D` values that it was made with.
    macros: Vec<BString>,
    /// Where the source's name goes into the text.
    name_offsets: Vec<usize>,
    /// The line after the last header that the preprocessor entered, in the file where the tail begins.
    next_line: usize,
    /// gcc writes a marker wherever it goes from a system header's tokens to others, or back.
    ends_in_system_token: bool,
}

impl Action for Pass<'_> {
    fn key(&self) -> Digest {
        let name = if self.source.start_is_shareable() { b"" } else { self.name() };
        let mut hasher = self.call.hasher("cuda start 3");
        hasher.add_all(&self.flags.args).add(self.source.files[0].start()).add(name);
        for header in &self.source.files[1..] {
            hasher.add(&header.name).add(header.start());
        }
        hasher.finish()
    }

    fn path_of(&self, output: &[u8]) -> Option<BString> {
        [TEXT, MACROS].into_iter().find(|name| name.as_bytes() == output).map(|name| self.path(name))
    }

    fn accepts(&self, manifest: &Manifest) -> Result<(), Cause> {
        let details: Details = postcard::from_bytes(&manifest.data).map_err(|_| Cause::Damaged)?;
        let stored = HashSet::from_iter(&details.macros);
        let (shared, further): (Vec<_>, Vec<_>) = self.macros.iter().partition(|flag| stored.contains(flag));
        let lacks_further = |&list: &Digest| names::lack(self.call, list, &further);
        let fits = shared.into_iter().eq(&details.macros)
            && (further.is_empty() || manifest.plain_entries.first().is_some_and(lacks_further));
        if fits { Ok(()) } else { Err(Cause::FirstSeen) }
    }
}

impl<'a> Pass<'a> {
    pub fn new(call: &'a NvccCall<'a>, index: usize, step: &'a NvccStep, source: &'a Source) -> io::Result<Self> {
        let [flags @ .., name, _, _] = &step.command.args[..] else { return Err(io::Error::other("too few words")) };
        if *name != call.invocation.source {
            return Err(io::Error::other("the preprocessor reads another source"));
        }
        // Only the user's macros have their value in a word of its own.
        let (args, macros) = take_values(flags, "-D");
        let folder = call.scratch.join(format!("pass-{index}"));
        std::fs::create_dir_all(&folder)?;
        Ok(Self { call, step, source, folder, flags: Command { args, ..step.command.clone() }, macros })
    }

    fn name(&self) -> &[u8] {
        &self.call.invocation.source
    }

    fn path(&self, name: &str) -> BString {
        as_bytes(&self.folder.join(name)).into()
    }

    fn output(&self) -> &std::path::Path {
        as_path(&self.step.writes[0])
    }

    /// The flags in nvcc's order, with only these of the user's macros.
    fn command_with(&self, macros: &[BString]) -> Command {
        let kept = HashSet::from_iter(macros);
        let (mut args, mut words) = (Vec::new(), self.step.command.args[..self.step.command.args.len() - 3].iter());
        while let Some(word) = words.next() {
            if word != "-D" {
                args.push(word.clone());
            } else if let Some(definition) = words.next().filter(|definition| kept.contains(definition)) {
                args.extend([word.clone(), definition.clone()]);
            }
        }
        Command { args, ..self.step.command.clone() }
    }

    /// Fails if there is no stored start, or the tail needs more than it holds.
    pub fn run_on_tail(&self) -> Result<Finished, Obstacle> {
        if self.source.tail_includes() {
            return Err(Obstacle::TailIncludes);
        }
        let hit = self.call.results(self).find().ok().ok_or(Obstacle::StartNotPrepared)?;
        let details = postcard::from_bytes(&hit.manifest.data).ok().ok_or(Obstacle::StartNotPrepared)?;
        if self.may_redefine_operator_macro() {
            return Err(Obstacle::TailNeedsWhole);
        }
        let (finished, text) = self.splice(&details).ok_or(Obstacle::TailNeedsWhole)?;
        std::fs::write(self.output(), text).ok().ok_or(Obstacle::TailNeedsWhole)?;
        Ok(finished)
    }

    /// The stored macros have lost their blanks around `#` and `##`, by which a redefinition can differ and be warned about.
    fn may_redefine_operator_macro(&self) -> bool {
        let tail = normalize(bstr::join("\n", self.source.files.iter().map(|file| file.tail())));
        let names =
            HashSet::from_iter(definitions(&tail).filter(|(_, body)| body.contains(&b'#')).map(|(name, _)| name));
        let defines_any = |macros: Vec<u8>| definitions(&macros).any(|(name, _)| names.contains(name));
        !names.is_empty() && std::fs::read(self.folder.join(MACROS)).map_or(true, defines_any)
    }

    fn splice(&self, details: &Details) -> Option<(Finished, Vec<u8>)> {
        let (finished, tail) = self.preprocess_tail(details)?;
        let marker_for =
            |file: &[u8]| markers(&tail).find(|(_, line)| LineMarker::parse(line).is_some_and(|it| it.file == file));
        let (resumes, line) = marker_for(&self.source.innermost().name)?;
        let body = &tail[resumes + line.len()..];
        let enters_file = markers(body).filter_map(|(_, line)| LineMarker::parse(line)).any(|it| it.enters_file());
        if enters_file || macros::needs_lost_state(body) {
            return None;
        }
        let start = std::fs::read(self.folder.join(TEXT)).ok()?;
        // The first lines name the source and, with `-g`, the working directory.
        let mut text = tail[..marker_for(b"<built-in>")?.0].replace(self.path(TAIL), self.name());
        let mut copied = 0;
        for &offset in &details.name_offsets {
            text.extend(start.get(copied..offset)?);
            text.extend(self.name());
            copied = offset;
        }
        text.extend(&start[copied..]);
        text.extend(body);
        Some((finished, text))
    }

    fn preprocess_tail(&self, details: &Details) -> Option<(Finished, Vec<u8>)> {
        let (args, _) = take_values(&self.command_with(&self.macros).args, "-include");
        let forces = |word: &BString| {
            ["-include", "--include", "-imacros", "--imacros"].iter().any(|it| word.starts_with_str(it))
        };
        if args.iter().any(forces) || self.source.files.iter().any(|file| macros::needs_lost_state(file.tail())) {
            return None;
        }
        self.write_tails(details).ok()?;
        // `__has_include` must still look beside the source.
        let command =
            Command { args: vec!["-iquote".into(), join(split_path(self.name()).0, b".")], ..self.flags.clone() };
        let command = command.args(args).args(["-imacros".into(), self.path(MACROS), self.path(TAIL)]);
        let mut finished =
            self.call.run_step(&command).ok().filter(|it| it.status.success() && it.stderr.is_empty())?;
        let text = std::mem::take(&mut finished.stdout);
        Some((finished, text))
    }

    /// Writes a stand-in for each file that is open at the cut. Each includes the next, as the real one does.
    fn write_tails(&self, details: &Details) -> io::Result<()> {
        let last_token = if details.ends_in_system_token { "#pragma GCC system_header\n;\n" } else { ";\n" };
        std::fs::write(self.folder.join(LAST_TOKEN), last_token)?;
        let stand_in = |depth: usize| if depth == 0 { TAIL.to_owned() } else { format!("{depth}-{TAIL}") };
        for (depth, file) in self.source.files.iter().enumerate() {
            let on_line = |line: usize| concat(&[format!("#line {line} \"").as_bytes(), &file.name, b"\"\n"]);
            let include = |name: &str| format!("#include \"{name}\"\n").into_bytes();
            let start = if depth < self.source.way.len() {
                concat(&[&on_line(file.start_lines), &include(&stand_in(depth + 1))])
            } else {
                concat(&[&include(LAST_TOKEN), &on_line(details.next_line), &file.blank_from(details.next_line)])
            };
            let conditionals = file.open_conditionals();
            std::fs::write(self.folder.join(stand_in(depth)), concat(&[&conditionals, &start, file.tail()]))?;
        }
        Ok(())
    }

    /// Counts a pass that has run without this start. Returns the macros to prepare the start with, if that is due.
    pub fn count_demand(&self) -> Option<Vec<BString>> {
        let whole = std::fs::read(self.output()).ok()?;
        demand::count(self.call, self.demand_key(&self.cut(&whole)?.0), &self.macros)
    }

    /// While a header of the start is being edited, each compile has another text, and nothing gets due.
    fn demand_key(&self, start: &[u8]) -> Digest {
        Hasher::new("start").add(self.key()).add(start).finish()
    }

    /// The start's text without the source's name, and what else can be read from the whole text.
    fn cut(&self, whole: &[u8]) -> Option<(Vec<u8>, Details)> {
        let all: Vec<_> = markers(whole).filter_map(|(at, line)| Some((at, line, LineMarker::parse(line)?))).collect();
        let first = all.iter().position(|(.., marker)| marker.file == b"<built-in>")?;
        let last = last_marker_of_start(self.source, &Vec::from_iter(all.iter().map(|(.., marker)| marker)))?;
        let (mut text, mut name_offsets, mut copied) = (Vec::new(), Vec::new(), all[first].0);
        for (at, line, _) in all.get(first..=last)?.iter().filter(|(.., marker)| marker.file == self.name()) {
            let name_starts = at + line.find_byte(b'"')? + 1;
            text.extend(&whole[copied..name_starts]);
            name_offsets.push(text.len());
            copied = name_starts + self.name().len();
        }
        let (at, line, marker) = &all[last];
        text.extend(&whole[copied..at + line.len()]);
        let next_line = marker.number as usize;
        Some((text, Details { macros: self.macros.clone(), name_offsets, next_line, ends_in_system_token: false }))
    }

    /// Preprocesses the source. With `common_macros`, it also stores the start, unless that is stored already.
    pub fn prepare(&self, common_macros: Option<&[BString]>, started: Moment) -> anyhow::Result<()> {
        if self.run_on_tail().is_ok() {
            return Ok(());
        }
        ensure!(is_clean(&self.call.run_step(&self.step.command)?), "the preprocessor prints or fails");
        let Some(common_macros) = common_macros else { return Ok(()) };
        let whole = std::fs::read(self.output())?;
        let (text, mut details) = self.cut(&whole).context("it has no marker where its start ends")?;
        let starts = || self.source.files.iter().map(CutFile::start);
        let innermost = self.source.innermost();
        ensure!(innermost.has_no_code_from(details.next_line), "there is code between its last header and its tail");
        ensure!(!starts().skip(1).any(|start| start.contains_str("system_header")), "it is cut in a system header");
        let NvccCall { invocation, toolchain, cache, .. } = self.call;
        ensure!(!toolchain.clock.may_show_in(&text), "it may hold the time of a file");
        let mut list = None;
        if common_macros != self.macros {
            let common = HashSet::from_iter(common_macros);
            let further: Vec<_> = self.macros.iter().filter(|flag| !common.contains(flag)).collect();
            list = names::store(self.call, self.command_with(common_macros), &self.folder).ok();
            list.take_if(|list| !names::lack(self.call, *list, &further));
            details.macros.retain(|flag| list.is_none() || common.contains(flag));
        }
        let traces = macros::Traces::take(self.call, self.command_with(&details.macros))?;
        let files = listing::files(self.name(), std::slice::from_ref(&whole), true)?;
        let listing = Listing { files: &files, complete: true };
        let inputs = inputs::scan(&invocation.reading(toolchain), listing, &cache.stamps, started).ok();
        let mut inputs = inputs.context("its headers cannot be followed, or have changed")?;
        let is_cut = |path: &BString| self.source.files.iter().any(|file| file.name == *path);
        let whole_files = inputs.files.iter().filter(|file| !is_cut(&file.path));
        let texts = whole_files.map(|file| file.text()).chain(starts());
        let is_in_tail = |name: &[u8], line| self.source.is_in_tail(name, line);
        std::fs::write(self.folder.join(MACROS), traces.header(&is_in_tail, self.source.is_cut_in_header(), texts)?)?;
        std::fs::write(self.folder.join(TEXT), &text)?;
        let mut gives_whole = |ends_in_system_token| {
            details.ends_in_system_token = ends_in_system_token;
            self.splice(&details).is_some_and(|(_, text)| text == whole)
        };
        let tried = [gives_whole(false), gives_whole(true)];
        ensure!(tried[0] != tried[1], "the start and the tail do not give the whole text");
        details.ends_in_system_token = tried[1];
        inputs.facts.retain(|fact| fact.file_read().is_none_or(|path| !is_cut(path)));
        let manifest = Manifest {
            outputs: [TEXT, MACROS].map(Output::named).into(),
            plain_entries: list.into_iter().collect(),
            condition: Some(Hasher::new("macros").add_all(&details.macros).finish()),
            facts: inputs.facts,
            techniques: Techniques::of([Technique::NvccStart]),
            data: postcard::to_stdvec(&details)?.into(),
            ..Manifest::default()
        };
        self.call.results(self).store(manifest, &Finished::default()).ok().context("it cannot be stored")?;
        demand::restart(self.call, self.demand_key(&text));
        log::debug!("a preprocessed start is stored");
        Ok(())
    }
}

/// The position of the marker after which the preprocessor enters no other header.
fn last_marker_of_start(source: &Source, markers: &[&LineMarker]) -> Option<usize> {
    let name = &source.innermost().name;
    if !source.is_cut_in_header() {
        let returns = markers.iter().rposition(|marker| marker.returns_to_file())?;
        return Some(returns + markers[returns..].iter().position(|marker| marker.file == *name)?);
    }
    // A header that is entered twice has its tail in the start too.
    let entries = |file: &CutFile| markers.iter().filter(|it| it.enters_file() && it.file == file.name).count();
    if source.files[1..].iter().any(|header| entries(header) != 1) {
        return None;
    }
    markers.iter().rposition(|marker| marker.file == *name && (marker.enters_file() || marker.returns_to_file()))
}

/// The words without each `flag VALUE`, and those values.
fn take_values(words: &[BString], flag: &str) -> (Vec<BString>, Vec<BString>) {
    let (mut others, mut values, mut words) = (Vec::new(), Vec::new(), words.iter().cloned());
    while let Some(word) = words.next() {
        if word == flag { values.extend(words.next()) } else { others.push(word) }
    }
    (others, values)
}
