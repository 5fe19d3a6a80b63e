//! The last step, which compiles the host's code: not at all where it is as before, with a PCH where there is one,
//! and early where a core is idle.

use super::early_host::{self, Included};
use super::host_pch::{self, Split};
use super::kept_host::{Assembly, KeptHost};
use super::pipeline::{MODULE_ID, NvccStep, Pipeline, Tool};
use super::shortcuts::Obstacle;
use super::source::{Inclusion, Source};
use super::{NvccCall, demand, is_clean};
use crate::bytes::{as_bytes, as_path, join, split_path};
use crate::digest::Digest;
use crate::pch::StartPch;
use crate::process::{Command, Finished};
use crate::reason::pch::NoPch;
use crate::store::{Entry, Kind};
use crate::technique::{Technique, Techniques};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::Path;
use std::sync::OnceLock;

/// Stands for the part of a temporary name that differs from one compile to the next.
const STEM: &[u8] = b"tmpxft_????????_????????";

/// What the latest compile of a source with these flags has shown.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct LastCompile {
    stubs: Option<BString>,
    /// A compile to assembly that prints is wasted, since its messages would name other files.
    printed: bool,
    /// A PCH with which the source had to be compiled again.
    avoided_pch: Option<Digest>,
}

pub struct HostCompile<'a> {
    call: &'a NvccCall<'a>,
    pipeline: &'a Pipeline,
    step: &'a NvccStep,
    cuts: &'a [Source],
    /// The files that cudafe++ writes, and those that the code includes.
    code: &'a BString,
    module_id: &'a [u8],
    stubs: BString,
    fatbin: &'a BString,
    stem: BString,
    last: LastCompile,
    /// The fatbin's wrapper, as this toolkit wrote it for any source.
    known_wrapper: Option<BString>,
    text: OnceLock<Vec<u8>>,
    pch: OnceLock<Pch<'a>>,
    /// What the early compile took the included files to be, and what came of it.
    early: OnceLock<(Included, Option<Assembly>)>,
    ended: OnceLock<Ended>,
}

struct Ended {
    used_pch: bool,
    note: LastCompile,
}

/// A PCH, and the part of the host's code that it leaves to compile.
struct WithPch<'a> {
    source: &'a Source,
    start: StartPch,
    tail: Vec<u8>,
}

#[derive(Default)]
struct Pch<'a> {
    found: Option<WithPch<'a>>,
    /// The cuts for which building one would not help.
    settled: Vec<&'a [Inclusion]>,
}

/// Compiles with no shortcut. nvcc itself is of no use behind a `prefix` such as distcc, but this step is.
pub fn run_as_nvcc_does(call: &NvccCall, step: &NvccStep) -> io::Result<Finished> {
    let Some(command) = call.elsewhere.behind_prefix(&step.command) else { return call.run_step(&step.command) };
    call.shortcuts.take_one(Technique::Prefix);
    call.run_step(&command)
}

impl<'a> HostCompile<'a> {
    pub fn new(call: &'a NvccCall<'a>, pipeline: &'a Pipeline, cuts: &'a [Source]) -> Option<Self> {
        let (step, cudafe) =
            (pipeline.with_tool(Tool::HostCompiler).next()?.1, pipeline.with_tool(Tool::Cudafe).next()?.1);
        let code = &cudafe.writes[0];
        if cuts.is_empty() || !step.command.args.ends_with(&[code.clone(), "-o".into(), step.writes[0].clone()]) {
            return None;
        }
        let mut host = Self {
            call,
            pipeline,
            step,
            cuts,
            code,
            module_id: cudafe.value(MODULE_ID)?,
            stubs: join(split_path(code).0, cudafe.value("--stub_file_name")?),
            fatbin: &pipeline.with_tool(Tool::Fatbinary).next()?.1.writes[0],
            stem: split_path(&pipeline.stem).1.into(),
            last: LastCompile::default(),
            known_wrapper: None,
            text: OnceLock::new(),
            pch: OnceLock::new(),
            early: OnceLock::new(),
            ended: OnceLock::new(),
        };
        host.last = call.cache.store.read(host.source_entry()).unwrap_or_default();
        host.known_wrapper = call.cache.store.read(host.wrapper_entry());
        Some(host)
    }

    fn source_entry(&self) -> Entry {
        // The depfile lies in a scratch folder, which has another name each time.
        let steps = self.pipeline.steps.iter().filter(|step| step.tool != Tool::DepfileFilter);
        let words = steps.flat_map(|step| &step.command.args).map(|word| word.replace(&self.stem, STEM));
        Entry {
            kind: Kind::Note,
            key: self.call.hasher("cuda last compile").add(self.call.cwd).add_all(words).finish(),
        }
    }

    fn wrapper_entry(&self) -> Entry {
        let is_relocatable = self.pipeline.with_tool(Tool::Fatbinary).any(|(_, step)| step.has("--device-c"));
        Entry { kind: Kind::Note, key: self.call.hasher("cuda wrapper").add([u8::from(is_relocatable)]).finish() }
    }

    /// The steps that an early compile waits for. For a new source, those include the cicc that writes the stubs.
    pub fn early_needs(&self) -> Option<Vec<usize>> {
        if !self.may_go_through_assembly(Technique::NvccEarlyHost) {
            return None;
        }
        self.known_wrapper.as_ref()?;
        let writer = |file: &BString| self.pipeline.steps.iter().position(|step| step.writes.contains(file));
        let code = writer(self.code)?;
        Some(if self.last.stubs.is_some() { vec![code] } else { vec![code, writer(&self.stubs)?] })
    }

    fn may_go_through_assembly(&self, technique: Technique) -> bool {
        if !self.call.may_use(technique) {
            return false;
        }
        // Debug information has the size of the fatbin, and the lines of the stubs.
        let obstacle = match (host_pch::has_debug_info(self.step), self.last.printed) {
            (true, _) => Obstacle::DebugInfo,
            (_, true) => Obstacle::HostPrints,
            _ => return true,
        };
        self.call.shortcuts.miss(technique, obstacle);
        false
    }

    /// Whether the assembly is looked up and stored. That pays only for a source that is compiled again and again, or
    /// whose result misses for the time of a file.
    fn is_kept(&self) -> bool {
        if !self.may_go_through_assembly(Technique::NvccKeptHost) {
            return false;
        }
        self.call.shortcuts.miss(Technique::NvccKeptHost, Obstacle::NewHostCode);
        self.last.stubs.is_some() || self.pipeline.records_times()
    }

    /// What cudafe++ has written.
    fn text(&self) -> &[u8] {
        self.text.get_or_init(|| std::fs::read(as_path(self.code)).unwrap_or_default())
    }

    fn split(&self, source: &Source) -> Option<Split<'a>> {
        Split::new(self.call, self.step, source, self.text(), &std::fs::read(as_path(self.module_id)).ok()?)
    }

    fn pch(&self) -> Option<&WithPch<'a>> {
        self.pch.get_or_init(|| self.find_pch()).found.as_ref()
    }

    fn find_pch(&self) -> Pch<'a> {
        let mut pch = Pch::default();
        for source in self.cuts.iter().filter(|_| self.call.may_use(Technique::NvccPch)) {
            let Some(split) = self.split(source) else { continue };
            let (obstacle, is_settled) = match split.find() {
                Ok(start) if Some(start.file()) == self.last.avoided_pch => (Obstacle::PchShowed, true),
                Ok(start) => {
                    pch.settled.push(&source.way);
                    return Pch { found: Some(WithPch { source, start, tail: split.tail }), ..pch };
                }
                Err(why) => (why.clone().into(), matches!(why.reason, NoPch::Concept | NoPch::EnablesWarning)),
            };
            self.call.shortcuts.miss(Technique::NvccPch, obstacle);
            if is_settled {
                pch.settled.push(&source.way);
            }
        }
        pch
    }

    /// The host compile without its input and output.
    fn bare_flags(&self) -> Command {
        let mut command = self.step.command.clone();
        command.args.truncate(command.args.len() - 3);
        command
    }

    /// The same, loading the PCH if there is one.
    fn flags(&self) -> Command {
        self.bare_flags().args(self.pch().into_iter().flat_map(|pch| &pch.start.flags))
    }

    fn real_stubs(&self) -> Option<BString> {
        Some(early_host::stubs(&std::fs::read(as_path(&self.stubs)).ok()?, &self.stem, STEM))
    }

    fn real_fatbin(&self) -> Option<(BString, Vec<u8>)> {
        early_host::split_fatbin(&std::fs::read(as_path(self.fatbin)).ok()?)
    }

    /// Whatever goes wrong here only leaves the work to `run`.
    pub fn run_early(&self) -> Option<()> {
        let stubs = self.last.stubs.clone().or_else(|| self.real_stubs())?;
        let guess = Included { stubs, wrapper: self.known_wrapper.clone()? };
        let assembly = self.assembly(&guess);
        self.early.set((guess, assembly)).ok()
    }

    /// Compiles the code with these included files, unless its assembly is stored.
    fn assembly(&self, included: &Included) -> Option<Assembly> {
        // The copies keep their names, since the object has that of the main file.
        let folder = self.call.scratch.join("early");
        let copy_of = |path: &[u8]| folder.join(as_path(split_path(path).1));
        std::fs::create_dir_all(&folder).ok()?;
        std::fs::write(copy_of(&self.stubs), included.stubs.replace(STEM, &self.stem)).ok()?;
        std::fs::write(copy_of(self.fatbin), &included.wrapper).ok()?;
        let compile = || self.compile_to_assembly(&copy_of(self.code));
        if self.is_kept()
            && let Some(kept) = KeptHost::new(self.call, self.bare_flags(), self.text(), &folder, &self.stem)
        {
            return kept.restore_or(compile);
        }
        compile()
    }

    /// `copy` is a path for the code, beside the files that it includes.
    fn compile_to_assembly(&self, copy: &Path) -> Option<Assembly> {
        std::fs::write(copy, self.pch().map_or(self.text(), |pch| &pch.tail)).ok()?;
        let command = self.flags().args([b"-S".as_slice(), as_bytes(copy), b"-o", b"-"]);
        let mut finished = self.call.run_step(&command).ok()?;
        let text = std::mem::take(&mut finished.stdout);
        if !is_clean(&finished) || self.pch().is_some_and(|pch| !self.call.cache.is_intact(pch.start.file())) {
            return None;
        }
        let techniques = Techniques::of(self.pch().map(|_| Technique::NvccPch));
        Some(Assembly { text, cpu: finished.cpu, techniques })
    }

    pub fn run(&self) -> io::Result<Finished> {
        let mut avoided_pch = self.last.avoided_pch;
        let (finished, techniques) = if let Some(assembled) = self.run_through_assembly() {
            assembled
        } else if let Some(finished) = self.run_with_pch() {
            (finished, Techniques::of([Technique::NvccPch]))
        } else {
            let finished = run_as_nvcc_does(self.call, self.step)?;
            if let Some(pch) = self.pch().filter(|_| finished.status.success()) {
                self.call.shortcuts.miss(Technique::NvccPch, Obstacle::PchShowed);
                avoided_pch = Some(pch.start.file());
            }
            (finished, Techniques::default())
        };
        self.call.shortcuts.take(&techniques);
        let used_pch = techniques.has(Technique::NvccPch) && !techniques.has(Technique::NvccKeptHost);
        let note = LastCompile { stubs: self.real_stubs(), printed: !finished.is_silent(), avoided_pch };
        let _ = self.ended.set(Ended { used_pch, note });
        Ok(finished)
    }

    /// Puts the device's code into the host's assembly, and assembles that.
    fn run_through_assembly(&self) -> Option<(Finished, Techniques)> {
        let (wrapper, quads) = self.real_fatbin()?;
        let real = Included { stubs: self.real_stubs()?, wrapper };
        let assembly = match self.early.get() {
            Some((guess, Some(assembly))) if *guess == real => {
                let mut assembly = assembly.clone();
                assembly.techniques.add(Technique::NvccEarlyHost);
                assembly
            }
            Some((guess, None)) if *guess == real => {
                self.call.shortcuts.miss(Technique::NvccEarlyHost, Obstacle::HostPrints);
                return None;
            }
            early => {
                let obstacle = if early.is_some() { Obstacle::StubsChanged } else { Obstacle::NoIdleCore };
                self.call.shortcuts.miss(Technique::NvccEarlyHost, obstacle);
                if !self.is_kept() {
                    return None;
                }
                self.assembly(&real)?
            }
        };
        let path = self.call.scratch.join("early.s");
        std::fs::write(&path, early_host::fill_hole(&assembly.text, &quads)?).ok()?;
        let mut command = self.step.replacing(self.code, as_bytes(&path));
        let input = command.args.len() - 3;
        command.args.splice(input..input, ["-x", "assembler"].map(BString::from));
        let mut finished = self.call.run_step(&command).ok().filter(is_clean)?;
        finished.cpu += assembly.cpu;
        Some((finished, assembly.techniques))
    }

    /// `None`, with the file as it was, if the compile might have printed something else without the PCH.
    fn run_with_pch(&self) -> Option<Finished> {
        let (pch, code) = (self.pch()?, as_path(self.code));
        let command = self.flags().args(self.step.command.args.last_chunk::<3>()?);
        let whole = code.with_extension("whole");
        std::fs::rename(code, &whole).ok()?;
        let finished = std::fs::write(code, &pch.tail).and_then(|()| self.call.run_step(&command));
        let _ = std::fs::remove_file(code);
        std::fs::rename(&whole, code).ok()?;
        let files = Vec::from_iter(pch.source.files.iter().map(|file| (file.name.as_slice(), file.start_lines)));
        let is_as_bare = |it: &Finished| {
            it.status.success()
                && host_pch::is_about_tail(&it.stderr, &files)
                && !pch.start.may_have_changed(&it.stderr)
        };
        finished.ok().filter(|it| is_as_bare(it) && self.call.cache.is_intact(pch.start.file()))
    }

    /// The PCH that the compile has used, and the milliseconds that it saved.
    pub fn used_pch(&self) -> Option<(Digest, u64)> {
        self.ended.get().filter(|ended| ended.used_pch)?;
        self.pch().map(|pch| (pch.start.file(), pch.start.gain_ms()))
    }

    /// Keeps what the next compile can guess from.
    pub fn learn(&self) {
        let (store, Some(ended)) = (&self.call.cache.store, self.ended.get()) else { return };
        if ended.note != self.last {
            let _ = store.write(self.source_entry(), &ended.note);
        }
        if let Some((wrapper, _)) = self.real_fatbin().filter(|(it, _)| Some(it) != self.known_wrapper.as_ref()) {
            let _ = store.write(self.wrapper_entry(), &wrapper);
        }
    }

    /// Counts a compile that had no PCH for this cut. Returns whether one is due.
    pub fn count_demand(&self, source: &Source) -> bool {
        if self.ended.get().is_none() || !self.call.may_use(Technique::NvccPch) {
            return false;
        }
        // Kept assembly needs no PCH, but the next edit may be one of the host's code.
        let is_settled = self.pch.get_or_init(|| self.find_pch()).settled.contains(&source.way.as_slice());
        !is_settled && self.split(source).is_some_and(|split| demand::count(self.call, split.key(), &[]).is_some())
    }
}
