//! Checks a new PCH on the source that asked for it: the same tokens and macros, the same object and messages.
//!
//! That is evidence and no proof, since the next edit may use something else. The witness text and the checks
//! after each compile are for that.

use super::debug_info::described;
use super::preprocessed::{self, Item, Line};
use super::rules::Flaw;
use super::stored::Details;
use super::{Prefix, Purpose, Unit, outline};
use crate::bytes::{as_bytes, paths_in};
use crate::compiler::Invocation;
use crate::inputs::Stamp;
use crate::inputs::text::{identifier, occurrences};
use crate::process::{Command, Finished, Stderr};
use crate::reason::pch::NoPch;
use anyhow::{Result, ensure};
use bstr::{BString, ByteSlice};
use std::path::{Path, PathBuf};

pub struct Trial<'a> {
    unit: &'a Unit<'a>,
    /// Reads the prefix, if the source does not start with it.
    forcing: Vec<BString>,
    /// A generated source lacks a part here, and so warns of unused code.
    is_generated: bool,
    folder: PathBuf,
    preprocessed: Vec<u8>,
    bare: Option<Outputs>,
}

struct Outputs {
    finished: Finished,
    files: Vec<(BString, Vec<u8>)>,
}

impl<'a> Trial<'a> {
    /// For `prefix`, and any other prefix of the same source.
    pub fn new(unit: &'a Unit<'a>, prefix: &Prefix, scratch: &Path) -> Result<Self> {
        let forced = prefix.directives.iter().filter(|_| prefix.purpose == Purpose::Forced);
        let forcing = forced.filter_map(|it| it.name.clone()).flat_map(|name| ["-include".into(), name]).collect();
        let mut trial = Self {
            unit,
            forcing,
            is_generated: prefix.purpose == Purpose::Generated,
            folder: scratch.join("trial"),
            preprocessed: Vec::new(),
            bare: None,
        };
        trial.preprocessed = trial.preprocess()?;
        Ok(trial)
    }

    fn preprocess(&self) -> Result<Vec<u8>> {
        let command = self.unit.invocation.show_macros_command().args(&self.forcing).args(["-w"]);
        let finished = with_fixed_clock(command).capture(Stderr::NoTerminal)?;
        ensure!(finished.status.success(), NoPch::SourceFails.with(""));
        Ok(finished.stdout)
    }

    /// Fails if a file was edited meanwhile, since a difference then says nothing about the PCH.
    pub fn check_unedited(&self) -> Result<()> {
        ensure!(self.preprocess()? == self.preprocessed, "it was edited while its PCH was checked");
        Ok(())
    }

    /// Compares the start of the source with `alone`, the preprocessed prefix. Returns the lines that come after it.
    pub fn lines_after(&self, prefix: &Prefix, alone: &[Line]) -> Result<Vec<Line<'_>>, Flaw> {
        let respelled = self.unit.respelled_folder();
        let mut guards = Vec::from_iter(prefix.guards());
        let mut is_guard = |line: &Line| {
            let at = guards.iter().position(|guard| matches!(line.item, Item::Macro(name, Some(_)) if name == *guard));
            at.map(|at| guards.swap_remove(at)).is_some()
        };
        let lines = preprocessed::read(&self.preprocessed).swap_remove(0).lines;
        let mut lines = lines.into_iter().filter(|line| line.item != Item::Opened && !is_guard(line));
        for expected in alone.iter().filter(|line| line.item != Item::Opened) {
            let is_same = |line: &Line| {
                line.item == expected.item && (line.is_system == expected.is_system || line.file.starts_with(b"<"))
            };
            let directive = expected.directive.min(prefix.last());
            let line = lines.next().filter(is_same).ok_or_else(|| Flaw::new(directive, NoPch::OtherTokens))?;
            if matches!(line.item, Item::Code(_)) && line.file != expected.bare_file(&respelled) {
                return Err(Flaw::new(directive, NoPch::OtherPath.with(line.file.as_bstr())));
            }
        }
        Ok(lines.collect())
    }

    /// Fails with the first directive that the source's own code has to see parsed.
    pub fn check_later_code(&self, details: &Details, alone: &[Line], later: &[Line]) -> Result<(), Flaw> {
        // Only the generator knows which part of its tail is the source's own, and it checks that at each use.
        if self.is_generated {
            return Ok(());
        }
        let by_file = later.chunk_by(|one, next| one.file == next.file);
        let code = preprocessed::code(by_file.filter(|lines| !self.unit.is_standard(lines[0].file)).flatten());
        let warns_of_fields = self.unit.invocation.warns_of_private_fields();
        super::confirm::check_declarations(details, &outline::tokens(&code), warns_of_fields).map_err(|why| {
            let name = identifier(why.detail.as_bytes()).0;
            let has_name =
                |line: &&Line| matches!(line.item, Item::Code(code) if occurrences(code, name).next().is_some());
            // Of a function, only the last directive is sure to hold the types that it is declared for.
            let first =
                alone.iter().filter(|line| !line.is_system && why.reason == NoPch::PrivateFields).find(has_name);
            Flaw::new(first.map_or(usize::MAX, |line| line.directive), why)
        })
    }

    /// Compiles the source without a PCH, unless that has been done.
    pub fn compile_bare(&mut self) -> Result<()> {
        if self.bare.is_none() {
            self.bare = Some(self.compile(self.unit.invocation, &self.forcing)?);
        }
        ensure!(self.bare.as_ref().is_some_and(|it| it.finished.status.success()), NoPch::SourceFails.with(""));
        Ok(())
    }

    pub fn bare_outputs(&self) -> impl Iterator<Item = &[u8]> {
        self.bare.iter().flat_map(|bare| &bare.files).map(|(_, bytes)| bytes.as_slice())
    }

    pub fn bare_cpu(&self) -> std::time::Duration {
        self.bare.as_ref().map(|bare| bare.finished.cpu).unwrap_or_default()
    }

    /// Whether `loading` gives what `compile_bare` gave. `as_bare` turns its messages into the bare compiler's,
    /// or says that such a compile would run again without the PCH.
    pub fn passes(&self, loading: &Invocation, as_bare: impl Fn(&[u8]) -> Option<Vec<u8>>) -> Result<bool> {
        let (Some(bare), loaded) = (&self.bare, self.compile(loading, &[])?) else { return Ok(false) };
        let has_same_messages = as_bare(&loaded.finished.stderr).is_none_or(|it| it == bare.finished.stderr);
        if !loaded.finished.status.success() || loaded.finished.stdout != bare.finished.stdout || !has_same_messages {
            return Ok(false);
        } else if !self.unit.invocation.pch_reorders_debug_info() {
            return Ok(loaded.files == bare.files);
        }
        let lines = preprocessed::read(&self.preprocessed).swap_remove(0).lines;
        let system = lines.iter().filter(|line| line.item == Item::Opened && line.is_system);
        let system: foldhash::HashSet<_> = system.filter_map(|line| Stamp::identity_of(line.file)).collect();
        let is_system = |path: &[u8]| Stamp::identity_of(path).is_some_and(|file| system.contains(&file));
        let describe = |it: &Outputs| Vec::from_iter(it.files.iter().flat_map(|file| described(&file.1, is_system)));
        Ok(have_same_lines(describe(bare), describe(&loaded)))
    }

    /// Both compiles write to the same path, since some outputs show it.
    fn compile(&self, invocation: &Invocation, flags: &[BString]) -> Result<Outputs> {
        std::fs::create_dir(&self.folder)?;
        let command =
            invocation.trial_command(&self.folder.join("trial.o")).args(flags).args(self.is_generated.then_some("-w"));
        let finished = with_fixed_clock(command).capture(Stderr::LikeOurs)?;
        let mut files = Vec::new();
        for path in paths_in(as_bytes(&self.folder)) {
            files.push((path.clone(), std::fs::read(crate::bytes::as_path(&path))?));
        }
        files.sort();
        std::fs::remove_dir_all(&self.folder)?;
        Ok(Outputs { finished, files })
    }
}

fn with_fixed_clock(command: Command) -> Command {
    command.env(crate::compiler::EPOCH, "0")
}

/// The first difference goes to the log.
pub fn have_same_lines<T: AsRef<[u8]> + PartialEq>(bare: Vec<T>, loaded: Vec<T>) -> bool {
    if let Some((bare, loaded)) = bare.iter().zip(&loaded).find(|(bare, loaded)| bare != loaded) {
        log::debug!("without the PCH: {}\nwith it: {}", bare.as_ref().as_bstr(), loaded.as_ref().as_bstr());
    }
    bare == loaded
}
