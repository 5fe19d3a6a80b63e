//! Turns a finished compile into facts, by following its includes again without a preprocessor.
//!
//! The depfile says which files were read, but not how they were spelled or where else the compiler
//! looked. So every directive in those files is resolved here, and each listed file must be reached.

use super::directives::{self, Include, Operand, Probe};
use super::search::{Found, SearchPath, Searcher, Start};
use super::stamps::FileId;
use super::{Fact, Moment, Stamp, Stamps};
use crate::bytes::{as_bytes, as_path, concat, split_path};
use crate::digest::Digest;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

/// A larger file is no source text that a person wrote, and is not worth holding in memory.
const MAX_FILE_BYTES: u64 = 512 << 20;

/// What the command line says about a compile's inputs.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub source: BString,
    pub search: SearchPath,
    /// `-include` and its kin.
    pub forced: Vec<BString>,
    /// The command line's macros, as `#define` lines.
    pub macros: BString,
    /// gcc takes `NAME.gch` in place of the first header.
    pub looks_for_gch: bool,
    /// Where the compile writes. If that is a `.gch`, it is not also an input.
    pub output: BString,
    /// Files named by flags, which a depfile may list.
    pub named: Vec<BString>,
    /// How the names end of other files that a depfile may list though no directive leads to them.
    pub unreached_endings: &'static [&'static str],
}

/// What the compiler said that it read.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub files: &'a [BString],
    /// Otherwise, as with `-MMD`, every header that can be reached is taken as read.
    pub complete: bool,
}

pub struct SourceFile {
    pub path: BString,
    pub stamp: Stamp,
    pub digest: Digest,
    /// Normalized.
    pub text: Vec<u8>,
    includes: Vec<Include>,
    pragma_once: bool,
}

#[derive(Default)]
pub struct Inputs {
    pub facts: Vec<Fact>,
    /// In the order first reached, starting with the source.
    pub files: Vec<SourceFile>,
    /// For each include of the source: how many of `files` had been reached when it was done.
    pub reached_by: Vec<(Operand, usize)>,
    /// Listed files with the path by which they were reached, where the two differ.
    pub respelled: Vec<(BString, BString)>,
    /// Includes by absolute path, which name the same file from every checkout.
    pub absolute_names: Vec<BString>,
    /// A `.gch` of the project's own was there to be used.
    pub found_gch: bool,
}

pub enum Untraced {
    /// A macro names a header, and only a complete listing can show which.
    NeedsCompleteListing,
    Declined(Declined),
}

impl From<Declined> for Untraced {
    fn from(declined: Declined) -> Self {
        Self::Declined(declined)
    }
}

pub fn trace(reading: &Reading, listing: Listing, stamps: &Stamps, started: Moment) -> Result<Inputs, Untraced> {
    let mut tracer = Tracer::new(reading, listing, stamps, started)?;
    tracer.follow_source()?;
    // Macros and wrappers of __has_include may be defined in files that only they lead to.
    loop {
        let known = tracer.visited.len();
        tracer.follow_macros()?;
        tracer.drain()?;
        if tracer.visited.len() == known {
            break;
        }
    }
    tracer.follow_probes()?;
    tracer.take_unreached()?;
    tracer.finish()
}

struct Tracer<'a> {
    reading: &'a Reading,
    complete: bool,
    stamps: &'a Stamps,
    started: Moment,
    searcher: Searcher<'a>,
    listed: HashMap<FileId, (&'a BString, Stamp)>,
    listed_sizes: HashSet<u64>,
    inputs: Inputs,
    file_numbers: HashMap<FileId, usize>,
    /// Each path by which a file was reached, with the file's number.
    spellings: HashMap<BString, usize>,
    /// A file resolves its includes differently for each folder and position that it is found in.
    visited: HashSet<(usize, Option<FileId>, Option<usize>)>,
    pending: Vec<Site>,
    searched: HashSet<(BString, Start)>,
    computed: Vec<(Include, Site)>,
}

/// A file as it was reached.
#[derive(Clone)]
struct Site {
    file: usize,
    folder: BString,
    position: Option<usize>,
}

impl Site {
    fn start(&self, quoted: bool, next: bool) -> Start {
        match (next, self.position) {
            (true, Some(position)) => Start::After(position),
            // Compilers disagree on where #include_next goes on from such a file.
            (true, None) => Start::Everywhere(self.folder.clone()),
            _ if quoted => Start::Quoted(self.folder.clone()),
            _ => Start::Angled,
        }
    }
}

impl<'a> Tracer<'a> {
    fn new(reading: &'a Reading, listing: Listing<'a>, stamps: &'a Stamps, started: Moment) -> Result<Self, Declined> {
        let mut searcher = Searcher::new(&reading.search, started);
        let mut listed = HashMap::default();
        for path in listing.files {
            let stamp = searcher.file(path).ok_or_else(|| Reason::InputChanged.with(path))?;
            listed.entry(stamp.identity()).or_insert((path, stamp));
        }
        Ok(Self {
            reading,
            complete: listing.complete,
            stamps,
            started,
            searcher,
            listed_sizes: listed.values().map(|(_, stamp)| stamp.size()).collect(),
            listed,
            inputs: Inputs::default(),
            file_numbers: HashMap::default(),
            spellings: HashMap::default(),
            visited: HashSet::default(),
            pending: Vec::new(),
            searched: HashSet::default(),
            computed: Vec::new(),
        })
    }

    fn follow_source(&mut self) -> Result<(), Declined> {
        let path = self.reading.source.clone();
        let stamp = self.searcher.file(&path).ok_or_else(|| Reason::InputChanged.with(&path))?;
        self.reach(Found { path, stamp, position: None })?;
        let source = self.pending.pop().expect("the source is the first file reached");
        let includes = self.inputs.files[0].includes.clone();
        if self.reading.looks_for_gch {
            self.look_for_gch(&source, &includes)?;
            self.include(b"stdc-predef.h", Start::Angled)?;
        }
        for name in &self.reading.forced {
            self.include(name, Start::Quoted(BString::default()))?;
        }
        self.drain()?;
        for include in includes {
            self.follow(&include, &source)?;
            self.drain()?;
            self.inputs.reached_by.push((include.operand, self.inputs.files.len()));
        }
        Ok(())
    }

    fn look_for_gch(&mut self, source: &Site, includes: &[Include]) -> Result<(), Declined> {
        let forced = self.reading.forced.iter().map(|name| (name, Start::Quoted(BString::default())));
        let included = includes.iter().filter_map(|include| match &include.operand {
            Operand::Quoted(name) => Some((name, source.start(true, false))),
            Operand::Angled(name) => Some((name, Start::Angled)),
            _ => None,
        });
        let output = Stamp::of(as_path(&self.reading.output)).map(|stamp| stamp.identity());
        for (name, start) in forced.chain(included) {
            let header = self.searcher.look_up(name, &start);
            let gch_name = concat(&[name, b".gch"]);
            let beside_header = header.found.iter().map(|found| concat(&[&found.path, b".gch"]));
            for gch in header.passed.iter().map(|folder| crate::bytes::join(folder, &gch_name)).chain(beside_header) {
                match self.searcher.file(&gch) {
                    Some(stamp) if Some(stamp.identity()) == output => {}
                    Some(stamp) => {
                        self.check_unchanged(&gch, &stamp)?;
                        let digest = self.stamps.digest(as_path(&gch))?;
                        self.inputs.facts.push(Fact::Content { path: gch, digest });
                        // The headers inside it are left out of the depfile.
                        (self.inputs.found_gch, self.complete) = (true, false);
                    }
                    None if self.searcher.folder(&gch).is_some() => return Err(Reason::UnexplainedInput.with(gch)),
                    None => self.searcher.note_missing(b"", &gch),
                }
            }
        }
        Ok(())
    }

    fn drain(&mut self) -> Result<(), Declined> {
        while let Some(site) = self.pending.pop() {
            for include in self.inputs.files[site.file].includes.clone() {
                self.follow(&include, &site)?;
            }
        }
        Ok(())
    }

    fn follow(&mut self, include: &Include, site: &Site) -> Result<(), Declined> {
        match &include.operand {
            Operand::Quoted(name) => self.include(name, site.start(true, include.next)),
            Operand::Angled(name) => self.include(name, site.start(false, include.next)),
            Operand::Macro { .. } | Operand::Opaque => {
                self.computed.push((include.clone(), site.clone()));
                Ok(())
            }
        }
    }

    /// A directive that leads to no file that was read cannot have been active, and needs no facts.
    fn include(&mut self, name: &[u8], start: Start) -> Result<(), Declined> {
        if !self.searched.insert((name.into(), start.clone())) {
            return Ok(());
        }
        let lookup = self.searcher.look_up(name, &start);
        let mut active = false;
        for found in lookup.found {
            if self.was_read(&found) {
                active = true;
                self.reach(found)?;
            }
        }
        if active {
            self.note_search(name, &lookup.passed);
        }
        Ok(())
    }

    fn note_search(&mut self, name: &[u8], passed: &[BString]) {
        passed.iter().for_each(|folder| self.searcher.note_missing(folder, name));
        if name.starts_with(b"/") {
            self.inputs.absolute_names.push(name.into());
        }
    }

    fn was_read(&self, found: &Found) -> bool {
        let digest = |path: &[u8]| self.stamps.digest(as_path(path)).ok();
        // gcc skips, and does not list, a copy of a file that has #pragma once.
        let is_copy = || {
            let mut alike = self.listed.values().filter(|(_, stamp)| stamp.size() == found.stamp.size());
            alike.any(|(path, _)| digest(path) == digest(&found.path))
        };
        !self.complete
            || self.listed.contains_key(&found.stamp.identity())
            || self.listed_sizes.contains(&found.stamp.size()) && is_copy()
    }

    fn reach(&mut self, Found { path, stamp, position }: Found) -> Result<(), Declined> {
        let file = match self.file_numbers.get(&stamp.identity()) {
            Some(&file) => file,
            None => {
                let file = self.load(&path, stamp)?;
                self.inputs.files.push(file);
                self.file_numbers.insert(stamp.identity(), self.inputs.files.len() - 1);
                self.inputs.files.len() - 1
            }
        };
        let folder = BString::from(split_path(&path).0);
        if self.visited.insert((file, self.searcher.folder(&folder).map(|stamp| stamp.identity()), position)) {
            self.pending.push(Site { file, folder, position });
        }
        self.spellings.insert(path, file);
        Ok(())
    }

    fn load(&self, path: &BString, stamp: Stamp) -> Result<SourceFile, Declined> {
        if stamp.size() > MAX_FILE_BYTES {
            return Err(Reason::UnexplainedInput.with(format_args!("{path} is larger than 512 MiB")));
        }
        let unreadable = |error| Reason::UnexplainedInput.with(format_args!("{path}: {error}"));
        let file = std::fs::File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(as_path(path))
            .map_err(unreadable)?;
        let mut bytes = vec![0; stamp.size() as usize];
        (&file).read_exact(&mut bytes).map_err(unreadable)?;
        let status = file.metadata().map_err(unreadable)?;
        if !status.is_file() {
            return Err(Reason::UnexplainedInput.with(format_args!("{path} is not a regular file")));
        }
        if Stamp::new(&status) != stamp {
            return Err(Reason::InputChanged.with(path));
        }
        self.check_unchanged(path, &stamp)?;
        let digest = self.stamps.digest_of_contents(&stamp, &bytes);
        let text = directives::normalize(bytes);
        let found = directives::scan(&text);
        if let Some(directive) = found.unsupported {
            return Err(Reason::UnexplainedInput.with(format_args!("{directive} in {path}")));
        }
        if directives::has_assembler_input(&text) {
            return Err(Reason::AssemblerInput.with(path));
        }
        Ok(SourceFile {
            path: path.clone(),
            stamp,
            digest,
            text,
            includes: found.includes,
            pragma_once: found.pragma_once,
        })
    }

    fn check_unchanged(&self, path: &BString, stamp: &Stamp) -> Result<(), Declined> {
        if stamp.changed_since(self.started) { Err(Reason::InputChanged.with(path)) } else { Ok(()) }
    }

    fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.inputs.files.iter().map(|file| file.text.as_slice()).chain([self.reading.macros.as_slice()])
    }

    /// Every name, and whether it is quoted, that an operand can stand for. `None` if that takes a
    /// preprocessor. A macro that nothing defines stands for no name: its directive was inactive.
    fn expand(&self, operand: &Operand) -> Option<Vec<(BString, bool)>> {
        let (mut names, mut seen, mut open) = (Vec::new(), HashSet::default(), vec![operand.clone()]);
        while let Some(next) = open.pop() {
            match &next {
                Operand::Quoted(name) => names.push((name.clone(), true)),
                // In a macro's body, the words between the brackets are expanded too.
                Operand::Angled(name) if next != *operand && self.has_macro_in(name) => return None,
                Operand::Angled(name) => names.push((name.clone(), false)),
                Operand::Macro { name, alone } if seen.insert(name.clone()) => {
                    let bodies: Vec<_> = self.texts().flat_map(|text| directives::definitions(text, name)).collect();
                    if !alone && !bodies.is_empty() {
                        return None;
                    }
                    open.extend(bodies);
                }
                Operand::Macro { .. } => {}
                Operand::Opaque => return None,
            }
        }
        Some(names)
    }

    fn has_macro_in(&self, name: &[u8]) -> bool {
        let mut words = name.split(|&byte| !directives::is_word(byte)).filter(|word| !word.is_empty());
        words.any(|word| self.texts().any(|text| !directives::definitions(text, word).is_empty()))
    }

    fn follow_macros(&mut self) -> Result<(), Untraced> {
        let mut expansions = HashMap::default();
        let mut opaque_folders = HashSet::default();
        for (include, site) in self.computed.clone() {
            match expansions.entry(include.operand).or_insert_with_key(|operand| self.expand(operand)) {
                Some(names) => {
                    names
                        .iter()
                        .try_for_each(|(name, quoted)| self.include(name, site.start(*quoted, include.next)))?;
                }
                None => drop(opaque_folders.insert(site.folder)),
            }
        }
        if !opaque_folders.is_empty() && !self.complete && !self.inputs.found_gch {
            return Err(Untraced::NeedsCompleteListing);
        }
        for folder in opaque_folders {
            self.include_whatever_was_listed(&folder)?;
        }
        Ok(())
    }

    /// The name is unknown, but it led to a listed file: try every name that would.
    fn include_whatever_was_listed(&mut self, includer_folder: &BString) -> Result<(), Declined> {
        let spelled = self.reading.search.folders.iter().chain([includer_folder]).cloned();
        // gcc lists system headers by their real paths.
        let real =
            spelled.clone().filter_map(|folder| Some(as_bytes(&as_path(&folder).canonicalize().ok()?).to_owned()));
        let folders: HashSet<BString> = spelled.chain(real).collect();
        let mut paths: Vec<&BString> = self.listed.values().map(|(path, _)| *path).collect();
        paths.sort();
        for path in paths {
            let names = folders.iter().filter_map(|folder| as_path(path).strip_prefix(as_path(folder)).ok());
            let unreached =
                self.searcher.file(path).is_some_and(|stamp| !self.file_numbers.contains_key(&stamp.identity()));
            for name in names.map(as_bytes).chain(unreached.then_some(path.as_bstr())) {
                if unreached || !name.starts_with(b"/") {
                    self.include(name, Start::Everywhere(includer_folder.clone()))?;
                }
            }
        }
        Ok(())
    }

    fn follow_probes(&mut self) -> Result<(), Declined> {
        let mut askers = vec![BString::from("__has_include"), BString::from("__has_include_next")];
        let mut asked = 0;
        while let Some(asker) = askers.get(asked).cloned() {
            asked += 1;
            let uses = self
                .texts()
                .enumerate()
                .flat_map(|(file, text)| directives::probes(text, &asker).into_iter().map(move |probe| (file, probe)));
            for (file, probe) in uses.collect::<Vec<_>>() {
                match probe {
                    Probe::Wrapper(name) if askers.contains(&name) => {}
                    Probe::Wrapper(name) => askers.push(name),
                    Probe::Of { operand, in_macro } => self.probe(&operand, (!in_macro).then_some(file), file)?,
                }
            }
        }
        Ok(())
    }

    /// Records the answer in every folder, which serves `__has_include_next` too.
    fn probe(&mut self, operand: &Operand, asked_from: Option<usize>, file: usize) -> Result<(), Declined> {
        let names = self.expand(operand).ok_or_else(|| {
            let path = self.inputs.files.get(file).map_or(&self.reading.source, |file| &file.path);
            Reason::UnexplainedInput.with(format_args!("a computed __has_include in {path}"))
        })?;
        for (name, quoted) in names {
            let askers =
                self.spellings.iter().filter(|(_, number)| quoted && asked_from.is_none_or(|file| file == **number));
            let mut folders: HashSet<BString> = askers.map(|(path, _)| split_path(path).0.into()).collect();
            folders.extend(self.reading.search.folders.first().cloned());
            for folder in folders {
                let lookup = self.searcher.look_up(&name, &Start::Everywhere(folder));
                self.note_search(&name, &lookup.passed);
                for Found { path, stamp, .. } in lookup.found {
                    if !self.spellings.contains_key(&path) {
                        self.check_unchanged(&path, &stamp)?;
                        // clang lists a file that it only asked about.
                        self.listed.remove(&stamp.identity());
                        self.inputs.facts.push(Fact::Exists { path });
                    }
                }
            }
        }
        Ok(())
    }

    fn take_unreached(&mut self) -> Result<(), Declined> {
        let is_expected =
            |path: &BString| self.reading.unreached_endings.iter().any(|ending| path.ends_with_str(ending));
        let unreached = self
            .listed
            .iter()
            .filter(|(identity, (path, _))| !self.file_numbers.contains_key(identity) && is_expected(path));
        let mut unreached: Vec<_> =
            unreached.map(|(_, &(path, stamp))| Found { path: path.clone(), stamp, position: None }).collect();
        unreached.retain(|found| !self.reading.named.contains(&found.path));
        unreached.sort_by(|a, b| a.path.cmp(&b.path));
        unreached.into_iter().try_for_each(|found| self.reach(found))
    }

    fn finish(mut self) -> Result<Inputs, Untraced> {
        if directives::has_assembler_input(&self.reading.macros) {
            return Err(Reason::AssemblerInput.with("a macro on the command line").into());
        }
        if let Some(link) = &self.searcher.fresh_link {
            return Err(Reason::InputChanged.with(link).into());
        }
        let named: Vec<_> =
            self.reading.named.iter().filter_map(|path| Some(Stamp::of(as_path(path))?.identity())).collect();
        for (identity, (path, _)) in &self.listed {
            match self.file_numbers.get(identity).map(|&file| &self.inputs.files[file].path) {
                Some(spelled) if spelled != *path => self.inputs.respelled.push(((*path).clone(), spelled.clone())),
                None if !named.contains(identity) => return Err(Reason::UnexplainedInput.with(path).into()),
                _ => {}
            }
        }
        // Sorted, so that files of one folder are checked together.
        let mut spellings: Vec<_> =
            self.spellings.iter().map(|(path, &file)| (path, &self.inputs.files[file])).collect();
        spellings.sort_by_key(|(path, _)| split_path(path));
        let mut once: HashMap<Digest, &BString> = HashMap::default();
        for (path, file) in spellings {
            self.inputs.facts.push(Fact::Content { path: path.clone(), digest: file.digest });
            let first = if file.pragma_once { *once.entry(file.digest).or_insert(path) } else { path };
            if first != path {
                self.inputs.facts.extend(Fact::twins([first.clone(), path.clone()]));
            }
        }
        self.inputs.facts.extend(self.searcher.missing_facts());
        Ok(self.inputs)
    }
}
