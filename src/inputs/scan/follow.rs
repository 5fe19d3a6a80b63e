//! Follows the includes that name their header, and gathers the facts.

use super::computed::Definitions;
use super::{Inputs, Listing, Reading, SourceFile, Unscanned};
use crate::bytes::{AnyOf, as_bytes, as_path, split_path};
use crate::digest::Digest;
use crate::inputs::assembler::has_unfollowed_directive;
use crate::inputs::directives::{Include, Operand};
use crate::inputs::search::{Found, Lookup, Searcher, Start};
use crate::inputs::stamp::FileId;
use crate::inputs::{Access, Fact, Moment, Stamp, Stamps, swapped_step};
use crate::reason::{Declined, Reason};
use bstr::BString;
use foldhash::{HashMap, HashSet};

/// The scan gives up after this many look-ups of one name in one folder, which take about half a second.
const MAX_LOOK_UPS: usize = 2_000_000;

pub(super) struct Scanner<'a> {
    pub reading: &'a Reading,
    pub complete: bool,
    pub stamps: &'a Stamps,
    started: Moment,
    pub searcher: Searcher<'a>,
    pub listed: HashMap<FileId, (&'a BString, Stamp)>,
    /// The listed files by size. Their digests are worked out only when an unlisted file has the same size.
    listed_by_size: HashMap<u64, Vec<&'a BString>>,
    listed_digests: HashSet<Digest>,
    pub inputs: Inputs,
    pub file_numbers: HashMap<FileId, usize>,
    /// Each path by which a file was reached, with the file's number.
    pub spellings: HashMap<BString, usize>,
    /// A file resolves its includes differently for each folder and position that it is found in.
    pub visited: HashSet<(usize, Option<FileId>, Option<usize>)>,
    pending: Vec<Site>,
    searched: HashSet<(BString, Start)>,
    pub computed: Vec<(Include, Site)>,
    pub definitions: Definitions,
    pub look_ups: usize,
}

/// A file as it was reached.
#[derive(Clone)]
pub(super) struct Site {
    file: usize,
    folder: BString,
    position: Option<usize>,
}

impl Site {
    pub fn start(&self, quoted: bool, next: bool) -> Start {
        match (next, self.position) {
            (true, Some(position)) => Start::After(position),
            // Compilers disagree on where #include_next goes on from such a file.
            (true, None) => Start::Everywhere(self.folder.clone()),
            _ if quoted => Start::Quoted(self.folder.clone()),
            _ => Start::Angled,
        }
    }
}

impl<'a> Scanner<'a> {
    pub fn new(
        reading: &'a Reading,
        listing: Listing<'a>,
        stamps: &'a Stamps,
        started: Moment,
    ) -> Result<Self, Declined> {
        let mut searcher = Searcher::new(&reading.search);
        let mut listed = HashMap::default();
        for path in listing.files {
            let stamp = searcher.file(path).ok_or_else(|| Reason::InputChanged.with(path))?;
            listed.entry(stamp.identity()).or_insert((path, stamp));
        }
        let mut listed_by_size: HashMap<u64, Vec<_>> = HashMap::default();
        listed.values().for_each(|(path, stamp)| listed_by_size.entry(stamp.size()).or_default().push(*path));
        Ok(Self {
            reading,
            complete: listing.complete,
            stamps,
            started,
            searcher,
            listed_by_size,
            listed_digests: HashSet::default(),
            listed,
            inputs: Inputs::default(),
            file_numbers: HashMap::default(),
            spellings: HashMap::default(),
            visited: HashSet::default(),
            pending: Vec::new(),
            searched: HashSet::default(),
            computed: Vec::new(),
            definitions: Definitions::default(),
            look_ups: 0,
        })
    }

    pub fn follow_source(&mut self) -> Result<(), Declined> {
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
        }
        Ok(())
    }

    pub fn drain(&mut self) -> Result<(), Declined> {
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
            Operand::Computed(_) | Operand::Opaque => {
                self.computed.push((include.clone(), site.clone()));
                Ok(())
            }
        }
    }

    /// A directive that leads to no file that was read cannot have been active, and needs no facts.
    pub fn include(&mut self, name: &[u8], start: Start) -> Result<(), Declined> {
        if !self.searched.insert((name.into(), start.clone())) {
            return self.spend(1);
        }
        let lookup = self.look_up(name, &start)?;
        let mut active = false;
        for found in lookup.found {
            if self.was_read(&found) {
                active = true;
                self.reach(found)?;
            } else {
                // It may have come too late to be read, as the compile's own output does.
                self.check_unchanged(&found.path, &found.stamp)?;
                self.inputs.unread.push(found.path);
            }
        }
        if active {
            self.note_search(name, &lookup.passed);
        }
        Ok(())
    }

    pub fn look_up<'s>(&mut self, name: &[u8], start: &'s Start) -> Result<Lookup<'s>, Declined>
    where
        'a: 's,
    {
        let lookup = self.searcher.look_up(name, start);
        self.spend(lookup.passed.len() + 1)?;
        Ok(lookup)
    }

    /// Counts work against the budget. All that can grow faster than the text goes through here.
    pub fn spend(&mut self, look_ups: usize) -> Result<(), Declined> {
        self.look_ups += look_ups;
        if self.look_ups > MAX_LOOK_UPS {
            return Err(Reason::Budget.with(format_args!("its headers take more than {MAX_LOOK_UPS} look-ups")));
        }
        Ok(())
    }

    pub fn note_search(&mut self, name: &[u8], passed: &[&[u8]]) {
        passed.iter().for_each(|folder| self.searcher.note_missing(folder, name));
        if name.starts_with(b"/") {
            self.inputs.absolute_names.push(name.into());
        }
    }

    fn was_read(&mut self, found: &Found) -> bool {
        !self.complete || self.listed.contains_key(&found.stamp.identity()) || self.is_copy_of_listed(found)
    }

    /// gcc skips, and does not list, a copy of a file that has `#pragma once`.
    fn is_copy_of_listed(&mut self, found: &Found) -> bool {
        let digest = |path: &[u8]| self.stamps.digest(as_path(path)).ok();
        let Some(alike) = self.listed_by_size.get_mut(&found.stamp.size()) else { return false };
        self.listed_digests.extend(alike.drain(..).filter_map(|path| digest(path)));
        digest(&found.path).is_some_and(|digest| self.listed_digests.contains(&digest))
    }

    fn reach(&mut self, Found { path, stamp, position }: Found) -> Result<(), Declined> {
        let file = match self.file_numbers.get(&stamp.identity()) {
            Some(&file) => file,
            None => {
                let file = SourceFile::load(&path, stamp, self.stamps)?;
                self.check_unchanged(&path, &stamp)?;
                self.inputs.files.push(file);
                self.file_numbers.insert(stamp.identity(), self.inputs.files.len() - 1);
                self.inputs.files.len() - 1
            }
        };
        let folders = [Some(split_path(&path).0.into()), self.real_folder(&path, file)];
        for folder in folders.into_iter().flatten() {
            if self.visited.insert((file, self.searcher.folder(&folder).map(|stamp| stamp.identity()), position)) {
                self.pending.push(Site { file, folder, position });
            }
        }
        self.spellings.insert(path, file);
        Ok(())
    }

    /// gcc names a system header by its real path if that is shorter. If the header is a link, its quoted
    /// includes are then looked for beside the link's target.
    fn real_folder(&mut self, path: &BString, file: usize) -> Option<BString> {
        let looks_beside = |include: &Include| !matches!(include.operand, Operand::Angled(_));
        let is_new = file > 0 && !self.spellings.contains_key(path);
        if !self.reading.looks_for_gch || !is_new || !self.inputs.files[file].includes.iter().any(looks_beside) {
            return None;
        }
        if !as_path(path).is_symlink() {
            return None;
        }
        let real = as_path(path).canonicalize().ok()?;
        let real = Some(as_bytes(&real)).filter(|real| real.len() < path.len())?;
        self.inputs.facts.push(Fact::seen(path, Access::LookAtLink, self.stamps));
        Some(split_path(real).0.into())
    }

    pub fn check_unchanged(&self, path: &BString, stamp: &Stamp) -> Result<(), Declined> {
        if stamp.changed_since(self.started) { Err(Reason::InputChanged.with(path)) } else { Ok(()) }
    }

    /// No depfile lists what generated code includes, so every header that can be reached from it counts.
    pub fn follow_generated_code(&mut self) -> Result<(), Declined> {
        self.complete = false;
        // A name that the source's passes left unread may be read now.
        self.searched.clear();
        let known = self.inputs.files.len();
        for name in self.reading.in_generated_code {
            self.include(name.as_bytes(), Start::Angled)?;
        }
        self.drain()?;
        self.inputs.read_by_generated_code = self.inputs.files.len() - known;
        Ok(())
    }

    /// Says whether there were any.
    pub fn take_unreached(&mut self) -> Result<bool, Declined> {
        let mut unreached = Vec::new();
        for (identity, &(path, stamp)) in &self.listed {
            let is_expected = path.ends_with_any(self.reading.unreached_endings) && !self.reading.named.contains(path);
            if is_expected && !self.file_numbers.contains_key(identity) {
                unreached.push(Found { path: path.clone(), stamp, position: None });
            }
        }
        unreached.sort_by(|a, b| a.path.cmp(&b.path));
        let has_any = !unreached.is_empty();
        unreached.into_iter().try_for_each(|found| self.reach(found))?;
        Ok(has_any)
    }

    pub fn finish(mut self) -> Result<Inputs, Unscanned> {
        if has_unfollowed_directive(&self.reading.macros) {
            return Err(Reason::AssemblerInput.with("a macro on the command line").into());
        }
        if let Some(error) = &self.searcher.unknown {
            return Err(Reason::UnexplainedInput.with(error).into());
        }
        let named: Vec<_> = self.reading.named.iter().filter_map(|path| Stamp::identity_of(path)).collect();
        for (identity, (path, _)) in &self.listed {
            match self.file_numbers.get(identity).map(|&file| &self.inputs.files[file].path) {
                Some(spelled) if spelled != *path => self.inputs.respelled.push(((*path).clone(), spelled.clone())),
                None if !named.contains(identity) => return Err(Reason::UnexplainedInput.with(path).into()),
                _ => {}
            }
        }
        // They are sorted, so that files of one folder are checked together.
        let mut spellings: Vec<_> =
            self.spellings.iter().map(|(path, &file)| (path, &self.inputs.files[file])).collect();
        spellings.sort_by_key(|(path, _)| split_path(path));
        let mut once: HashMap<Digest, &BString> = HashMap::default();
        for (path, file) in spellings {
            self.inputs.facts.push(Fact::Content { path: path.clone(), digest: file.digest });
            let first = if file.findings.pragma_once { *once.entry(file.digest).or_insert(path) } else { path };
            if first != path {
                self.inputs.facts.extend(Fact::twins([first.clone(), path.clone()]));
            }
        }
        self.inputs.facts.extend(self.searcher.missing_facts());
        let paths = self.inputs.facts.iter().flat_map(Fact::paths).map(|path| path.as_slice());
        if let Some(step) = swapped_step(paths, self.started) {
            return Err(Reason::InputChanged.with(step).into());
        }
        Ok(self.inputs)
    }
}
