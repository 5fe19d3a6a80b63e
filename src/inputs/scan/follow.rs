//! Follows the includes that name their header, and gathers the facts.

use super::{Inputs, Listing, Reading, SourceFile, Unscanned};
use crate::bytes::{as_path, concat, split_path};
use crate::digest::Digest;
use crate::inputs::assembler::has_assembler_input;
use crate::inputs::directives::{self, Include, Operand};
use crate::inputs::search::{Found, Searcher, Start};
use crate::inputs::stamp::FileId;
use crate::inputs::text::{has_trigraph_splice, normalize};
use crate::inputs::{Fact, Moment, Stamp, Stamps};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use std::io::Read;
use std::os::unix::fs::OpenOptionsExt;

/// A larger file is no source text that a person wrote, and is not worth holding in memory.
const MAX_FILE_BYTES: u64 = 512 << 20;

pub(super) struct Scanner<'a> {
    pub reading: &'a Reading,
    pub complete: bool,
    stamps: &'a Stamps,
    started: Moment,
    pub searcher: Searcher<'a>,
    pub listed: HashMap<FileId, (&'a BString, Stamp)>,
    listed_sizes: HashSet<u64>,
    pub inputs: Inputs,
    pub file_numbers: HashMap<FileId, usize>,
    /// Each path by which a file was reached, with the file's number.
    pub spellings: HashMap<BString, usize>,
    /// A file resolves its includes differently for each folder and position that it is found in.
    pub visited: HashSet<(usize, Option<FileId>, Option<usize>)>,
    pending: Vec<Site>,
    searched: HashSet<(BString, Start)>,
    pub computed: Vec<(Include, Site)>,
}

/// A file as it was reached.
#[derive(Clone)]
pub(super) struct Site {
    file: usize,
    pub folder: BString,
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
        let output = Stamp::identity_of(&self.reading.output);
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
            Operand::Macro { .. } | Operand::Opaque => {
                self.computed.push((include.clone(), site.clone()));
                Ok(())
            }
        }
    }

    /// A directive that leads to no file that was read cannot have been active, and needs no facts.
    pub fn include(&mut self, name: &[u8], start: Start) -> Result<(), Declined> {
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

    pub fn note_search(&mut self, name: &[u8], passed: &[BString]) {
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
        if has_trigraph_splice(&bytes) {
            return Err(Reason::UnexplainedInput.with(format_args!("a line that ends in ??/ in {path}")));
        }
        let text = normalize(bytes);
        let found = directives::scan(&text);
        if let Some(directive) = found.unsupported {
            return Err(Reason::UnexplainedInput.with(format_args!("{directive} in {path}")));
        }
        if has_assembler_input(&text) {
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

    pub fn check_unchanged(&self, path: &BString, stamp: &Stamp) -> Result<(), Declined> {
        if stamp.changed_since(self.started) { Err(Reason::InputChanged.with(path)) } else { Ok(()) }
    }

    pub fn take_unreached(&mut self) -> Result<(), Declined> {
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

    pub fn finish(mut self) -> Result<Inputs, Unscanned> {
        if has_assembler_input(&self.reading.macros) {
            return Err(Reason::AssemblerInput.with("a macro on the command line").into());
        }
        if let Some(link) = &self.searcher.fresh_link {
            return Err(Reason::InputChanged.with(link).into());
        }
        let named: Vec<_> = self.reading.named.iter().filter_map(|path| Stamp::identity_of(path)).collect();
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
