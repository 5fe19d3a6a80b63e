//! Look-ups that a directive does not spell out: `#include MACRO`, and `__has_include` with its wrappers.

use super::follow::Scanner;
use super::{MacroName, Unscanned, expand};
use crate::bytes::{as_bytes, as_path, concat, join, split_path};
use crate::depfile::without_leading_dots;
use crate::inputs::Fact;
use crate::inputs::directives::{self, ASKERS, Operand, Probe};
use crate::inputs::pasting::{can_paste, conditions_can_paste, pieces_in_directives};
use crate::inputs::search::Start;
use crate::inputs::text::occurrences;
use crate::reason::{Declined, Reason};
use bstr::BString;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeSet;
use std::path::PathBuf;
use std::rc::Rc;

/// Searching this much text takes about as long as a look-up.
const BYTES_PER_LOOK_UP: usize = 1024;

/// The definitions of the names that were asked for, each with the number of files that were searched for it.
pub type Definitions = HashMap<BString, (Rc<[BString]>, usize)>;

impl Scanner<'_> {
    fn definitions_of(&mut self, name: &[u8]) -> Rc<[BString]> {
        let in_text = |text| directives::definitions(text).filter(|(it, _)| *it == name).map(|(_, rest)| rest.into());
        let of_flags = || (in_text(&self.reading.macros).collect(), 0);
        let (known, searched) = self.definitions.entry(name.into()).or_insert_with(of_flags);
        let (new_files, bits) = (&self.inputs.files[*searched..], MacroName::new(name));
        *searched = self.inputs.files.len();
        let mut all = BTreeSet::from_iter(known.iter().cloned());
        for file in new_files.iter().filter(|file| file.may_define(&bits)) {
            self.look_ups += file.text().len() / BYTES_PER_LOOK_UP;
            all.extend(in_text(file.text()));
        }
        *known = all.into_iter().collect();
        known.clone()
    }

    /// Every name that an operand can stand for. `None` if that takes a preprocessor, or the budget is spent.
    pub fn expand(&mut self, operand: &Operand) -> Option<BTreeSet<expand::Name>> {
        match operand {
            Operand::Quoted(name) => Some([(name.clone(), true)].into()),
            Operand::Angled(name) => Some([(name.clone(), false)].into()),
            Operand::Computed(text) => {
                self.spend(1).ok()?;
                expand::names(text, &mut |name| {
                    self.look_ups += 1;
                    self.definitions_of(name)
                })
            }
            Operand::Opaque => None,
        }
    }

    /// Macros may be defined in files that only other macros lead to.
    pub fn follow_all_macros(&mut self) -> Result<(), Unscanned> {
        loop {
            let known = self.visited.len();
            self.follow_macros()?;
            self.drain()?;
            if self.visited.len() == known {
                return Ok(());
            }
        }
    }

    fn follow_macros(&mut self) -> Result<(), Unscanned> {
        let mut expansions = HashMap::default();
        let mut opaque_starts = HashSet::default();
        self.spend(self.computed.len())?;
        for (include, site) in self.computed.clone() {
            match expansions.entry(include.operand).or_insert_with_key(|operand| self.expand(operand)) {
                Some(names) => {
                    for (name, quoted) in &*names {
                        self.include(name, site.start(*quoted, include.next))?;
                    }
                }
                None => opaque_starts.extend([true, false].map(|quoted| site.start(quoted, include.next))),
            }
        }
        if !opaque_starts.is_empty() && !self.complete && !self.inputs.found_gch {
            return Err(Unscanned::NeedsCompleteListing);
        }
        for start in opaque_starts {
            for name in self.names_of_listed_files(&start) {
                self.include(&name, start.clone())?;
            }
        }
        Ok(())
    }

    /// The name in a directive is unknown, but it led to a listed file. These are all the names that would.
    fn names_of_listed_files(&self, start: &Start) -> BTreeSet<BString> {
        let beside = match start {
            Start::Quoted(folder) | Start::Everywhere(folder) => Some(folder),
            Start::Angled | Start::After(_) => None,
        };
        let mut folders = HashSet::<PathBuf>::default();
        for folder in self.reading.search.folders.iter().chain(beside) {
            // A depfile has no leading `./`, and gcc lists system headers by their real paths.
            folders.insert(as_path(folder).into());
            folders.insert(as_path(without_leading_dots(&join(folder, b""))).into());
            folders.extend(as_path(folder).canonicalize());
        }
        let mut names = BTreeSet::new();
        for (identity, (path, _)) in &self.listed {
            let above = as_path(path).ancestors().skip(1).filter(|folder| folders.contains(*folder));
            names.extend(
                above.filter_map(|folder| as_path(path).strip_prefix(folder).ok()).map(|it| as_bytes(it).into()),
            );
            // The directive may also have the whole path.
            if beside.is_some() && !self.file_numbers.contains_key(identity) {
                names.insert((*path).clone());
            }
        }
        names
    }

    pub fn follow_probes(&mut self) -> Result<(), Declined> {
        let mut folders_of_files = vec![HashSet::default(); self.inputs.files.len()];
        for (path, &file) in &self.spellings {
            folders_of_files[file].insert(BString::from(split_path(path).0));
        }
        let all_folders: HashSet<BString> = folders_of_files.iter().flatten().cloned().collect();
        let mut askers = Vec::from(ASKERS.map(BString::from));
        let mut asked = 0;
        while let Some(asker) = askers.get(asked).cloned() {
            asked += 1;
            if self.may_be_pasted(&asker) {
                return Err(Reason::UnexplainedInput.with(format_args!("a condition may paste the name {asker}")));
            }
            for (file, probe) in self.uses_of(&asker)? {
                match probe {
                    Probe::Wrapper(name) if askers.contains(&name) => {}
                    Probe::Wrapper(name) => askers.push(name),
                    Probe::Of { operand, in_macro } => {
                        // A macro asks from wherever it is used.
                        let folders = folders_of_files.get(file).filter(|_| !in_macro).unwrap_or(&all_folders);
                        self.probe(&operand, file, folders)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// The uses of such a name cannot be found. What each file remembers rules that out for nearly every source.
    fn may_be_pasted(&self, asker: &[u8]) -> bool {
        let (files, question) = (&self.inputs.files, concat(&[b"pieces of ", asker]));
        let mut pieces = pieces_in_directives(&self.reading.macros, asker);
        for file in files {
            if ASKERS.iter().any(|operator| operator.as_bytes() == asker) {
                pieces.extend(file.findings.pieces_of_askers.iter().cloned());
            } else {
                pieces.extend(file.pieces(&question, self.stamps, |text| pieces_in_directives(text, asker)));
            }
        }
        if !can_paste(asker, &pieces) {
            return false;
        }
        log::debug!("{} can be spelled from {pieces:?}", BString::from(asker));
        let texts = files.iter().map(|file| file.text()).chain([self.reading.macros.as_slice()]);
        conditions_can_paste(asker, &Vec::from_iter(texts))
    }

    /// Each comes with the number of its file. The command line has the number after the last file's.
    fn uses_of(&mut self, asker: &BString) -> Result<Vec<(usize, Probe)>, Declined> {
        let (files, mut bytes) = (&self.inputs.files, 0);
        let mut uses = Vec::from_iter(directives::probes(&self.reading.macros, asker).map(|it| (files.len(), it)));
        let question = concat(&[b"mentions ", asker]);
        for (number, file) in files.iter().enumerate() {
            if asker == ASKERS[0] {
                // These are the uses of both operators.
                uses.extend(file.findings.probes.iter().map(|probe| (number, probe.clone())));
            } else if asker != ASKERS[1] {
                bytes += BYTES_PER_LOOK_UP + file.stamp.size() as usize;
                if file.has(&question, self.stamps, |text| occurrences(text, asker).next().is_some()) {
                    uses.extend(directives::probes(file.text(), asker).map(|probe| (number, probe)));
                }
            }
        }
        self.spend(bytes / BYTES_PER_LOOK_UP)?;
        Ok(uses)
    }

    /// Records the answer in every folder, which serves `__has_include_next` too. A quoted name is also
    /// looked for in the folders of the files that ask.
    fn probe(&mut self, operand: &Operand, file: usize, askers: &HashSet<BString>) -> Result<(), Declined> {
        let names = self.expand(operand).ok_or_else(|| {
            let path = self.inputs.files.get(file).map_or(&self.reading.source, |file| &file.path);
            Reason::UnexplainedInput.with(format_args!("a computed __has_include in {path}"))
        })?;
        for (name, quoted) in names {
            let folders = self.reading.search.folders.iter().chain(askers.iter().filter(|_| quoted));
            for folder in folders {
                self.spend(1)?;
                let path = join(folder, &name);
                let Some(stamp) = self.searcher.file(&path) else {
                    self.searcher.note_missing(folder, &name);
                    continue;
                };
                if !self.spellings.contains_key(&path) {
                    self.check_unchanged(&path, &stamp)?;
                    // clang lists a file that it only asked about.
                    self.listed.remove(&stamp.identity());
                    self.inputs.facts.push(Fact::Exists { path });
                }
                if name.starts_with(b"/") {
                    break;
                }
            }
            self.note_search(&name, &[]);
        }
        Ok(())
    }
}
