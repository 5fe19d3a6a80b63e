//! The last step, which compiles the host's code: with a PCH where there is one, and early where a core is idle.

use super::early_host::{self, Included};
use super::host_pch::{self, Split, WithPch};
use super::plan::{Plan, Step, Tool};
use super::source::Source;
use super::{Compile, demand, is_clean};
use crate::action::Action;
use crate::bytes::{as_bytes, as_path, join, split_path};
use crate::digest::Digest;
use crate::process::Finished;
use crate::store::{Entry, Kind};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::io;
use std::sync::OnceLock;

/// Stands for the part of a temporary name that differs from one compile to the next.
const STEM: &[u8] = b"tmpxft_????????_????????";

/// What the latest compile of a source with these flags has shown.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct LastCompile {
    stubs: Option<BString>,
    /// An early compile that prints is wasted, since its messages would name other files.
    printed: bool,
    /// With this PCH it had to be compiled again.
    avoided_pch: Option<Digest>,
}

pub struct HostCompile<'a> {
    compile: &'a Compile<'a>,
    plan: &'a Plan,
    step: &'a Step,
    source: &'a Source,
    /// The file that cudafe++ writes, and those that it includes.
    code: &'a BString,
    stubs: BString,
    fatbin: &'a BString,
    stem: BString,
    last: LastCompile,
    /// The fatbin's wrapper, as this toolkit wrote it for any source.
    known_wrapper: Option<BString>,
    pch: OnceLock<Pch>,
    /// What the early compile took the included files to be, and its assembly.
    early: OnceLock<(Included, Vec<u8>, Finished)>,
    ended: OnceLock<LastCompile>,
}

enum Pch {
    Found(WithPch),
    /// Holds the key that it would have.
    Missing(Digest),
    Unusable,
}

impl<'a> HostCompile<'a> {
    pub fn new(compile: &'a Compile<'a>, plan: &'a Plan, source: &'a Source) -> Option<Self> {
        let (step, cudafe) = (plan.with_tool(Tool::HostCompiler).next()?.1, plan.with_tool(Tool::Cudafe).next()?.1);
        let code = &cudafe.writes[0];
        step.command.args.ends_with(&[code.clone(), "-o".into(), step.writes[0].clone()]).then_some(())?;
        let mut host = Self {
            compile,
            plan,
            step,
            source,
            code,
            stubs: join(split_path(code).0, cudafe.value("--stub_file_name")?),
            fatbin: &plan.with_tool(Tool::Fatbinary).next()?.1.writes[0],
            stem: split_path(&plan.stem).1.into(),
            last: LastCompile::default(),
            known_wrapper: None,
            pch: OnceLock::new(),
            early: OnceLock::new(),
            ended: OnceLock::new(),
        };
        host.last = compile.cache.store.read(host.source_entry()).unwrap_or_default();
        host.known_wrapper = compile.cache.store.read(host.wrapper_entry());
        Some(host)
    }

    fn source_entry(&self) -> Entry {
        let words =
            self.plan.steps.iter().flat_map(|step| &step.command.args).map(|word| word.replace(&self.stem, STEM));
        Entry {
            kind: Kind::Note,
            key: self.compile.hasher("cuda last compile").add(self.compile.cwd).add_all(words).finish(),
        }
    }

    fn wrapper_entry(&self) -> Entry {
        let is_relocatable = self.plan.with_tool(Tool::Fatbinary).any(|(_, step)| step.has("--device-c"));
        Entry { kind: Kind::Note, key: self.compile.hasher("cuda wrapper").add([u8::from(is_relocatable)]).finish() }
    }

    /// The steps that an early compile waits for. For a new source, those include the cicc that writes the stubs.
    pub fn early_needs(&self) -> Option<Vec<usize>> {
        // Debug information has the size of the fatbin, and the lines of the stubs.
        if self.known_wrapper.is_none() || self.last.printed || host_pch::has_debug_info(self.step) {
            return None;
        }
        let writer = |file: &BString| self.plan.steps.iter().position(|step| step.writes.contains(file));
        [self.code].into_iter().chain(self.last.stubs.is_none().then_some(&self.stubs)).map(writer).collect()
    }

    fn pch(&self) -> Option<&WithPch> {
        let look_up = || {
            let text = std::fs::read(as_path(self.code)).unwrap_or_default();
            let Some(split) = Split::new(self.compile, self.step, self.source, &text) else { return Pch::Unusable };
            match split.find() {
                Some(found) if Some(found.file) == self.last.avoided_pch => Pch::Unusable,
                Some(found) => Pch::Found(found),
                None => Pch::Missing(split.key()),
            }
        };
        if let Pch::Found(found) = self.pch.get_or_init(look_up) { Some(found) } else { None }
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
        // The copies keep their names, since the object has that of the main file.
        let folder = self.compile.scratch.join("early");
        let copy_of = |path: &[u8]| folder.join(as_path(split_path(path).1));
        let code = self.pch().map(|pch| pch.text.to_vec()).or_else(|| std::fs::read(as_path(self.code)).ok())?;
        std::fs::create_dir(&folder).ok()?;
        std::fs::write(copy_of(self.code), code).ok()?;
        std::fs::write(copy_of(&self.stubs), guess.stubs.replace(STEM, &self.stem)).ok()?;
        std::fs::write(copy_of(self.fatbin), &guess.wrapper).ok()?;
        let mut command = self.step.command.clone();
        command.args.truncate(command.args.len() - 3);
        let command = command.args([b"-S".as_slice(), as_bytes(&copy_of(self.code)), b"-o", b"-"]);
        let mut finished = self.compile.run_step(&command).ok()?;
        let assembly = std::mem::take(&mut finished.stdout);
        let is_sound = is_clean(&finished) && self.pch().is_none_or(|pch| host_pch::is_intact(self.compile, pch.file));
        is_sound.then(|| drop(self.early.set((guess, assembly, finished))))
    }

    pub fn run(&self) -> io::Result<Finished> {
        let mut avoided_pch = self.last.avoided_pch;
        let finished = match self.assemble_early().or_else(|| self.run_with_pch()) {
            Some(finished) => finished,
            None => {
                let finished = self.compile.run_step(&self.step.command)?;
                avoided_pch = self.pch().filter(|_| finished.status.success()).map(|pch| pch.file).or(avoided_pch);
                finished
            }
        };
        let _ = self.ended.set(LastCompile { stubs: self.real_stubs(), printed: !finished.is_silent(), avoided_pch });
        Ok(finished)
    }

    fn assemble_early(&self) -> Option<Finished> {
        let (guess, assembly, compiled) = self.early.get()?;
        let (wrapper, quads) = self.real_fatbin()?;
        (*guess == Included { stubs: self.real_stubs()?, wrapper }).then_some(())?;
        let path = self.compile.scratch.join("early.s");
        std::fs::write(&path, early_host::fill_hole(assembly, &quads)?).ok()?;
        let mut command = self.step.replacing(self.code, as_bytes(&path));
        let input = command.args.len() - 3;
        command.args.splice(input..input, ["-x", "assembler"].map(BString::from));
        let mut finished = self.compile.run_step(&command).ok().filter(is_clean)?;
        finished.cpu += compiled.cpu;
        log::debug!("the host's code was compiled early{}", if self.pch().is_some() { ", with a PCH" } else { "" });
        Some(finished)
    }

    /// `None`, with the file as it was, if the compile might have printed something else without the PCH.
    fn run_with_pch(&self) -> Option<Finished> {
        let (pch, code) = (self.pch()?, as_path(self.code));
        let whole = code.with_extension("whole");
        std::fs::rename(code, &whole).ok()?;
        let finished = std::fs::write(code, &pch.text).and_then(|()| self.compile.run_step(&self.step.command));
        let _ = std::fs::remove_file(code);
        std::fs::rename(&whole, code).ok()?;
        let (name, start_lines) = (&self.compile.invocation.source, self.source.start_lines);
        let is_as_bare = |it: &Finished| it.status.success() && host_pch::is_about_tail(&it.stderr, name, start_lines);
        let finished = finished.ok().filter(|it| is_as_bare(it) && host_pch::is_intact(self.compile, pch.file))?;
        log::debug!("the host's code was compiled with a PCH");
        Some(finished)
    }

    /// Keeps what the next compile can guess from. Returns whether a PCH is due.
    pub fn learn(&self) -> bool {
        let (store, Some(ended)) = (&self.compile.cache.store, self.ended.get()) else { return false };
        if *ended != self.last {
            let _ = store.write(self.source_entry(), ended);
        }
        if let Some((wrapper, _)) = self.real_fatbin().filter(|(it, _)| Some(it) != self.known_wrapper.as_ref()) {
            let _ = store.write(self.wrapper_entry(), &wrapper);
        }
        self.pch();
        matches!(self.pch.get(), Some(&Pch::Missing(key)) if demand::count(self.compile, key, &[]).is_some())
    }
}
