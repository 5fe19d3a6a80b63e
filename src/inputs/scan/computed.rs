//! Look-ups that a directive does not spell out: `#include MACRO`, and `__has_include` with its wrappers.

use super::Unscanned;
use super::follow::Scanner;
use crate::bytes::{as_bytes, as_path, split_path};
use crate::inputs::Fact;
use crate::inputs::directives::{self, Operand, Probe};
use crate::inputs::search::{Found, Start};
use crate::inputs::text::words;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};

impl Scanner<'_> {
    fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.inputs.files.iter().map(|file| file.text.as_slice()).chain([self.reading.macros.as_slice()])
    }

    /// Every name, and whether it is quoted, that an operand can stand for. `None` if that takes a
    /// preprocessor. A macro that nothing defines stands for no name: its directive was inactive.
    pub fn expand(&self, operand: &Operand) -> Option<Vec<(BString, bool)>> {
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
        words(name).any(|word| self.texts().any(|text| !directives::definitions(text, word).is_empty()))
    }

    pub fn follow_macros(&mut self) -> Result<(), Unscanned> {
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
            return Err(Unscanned::NeedsCompleteListing);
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

    pub fn follow_probes(&mut self) -> Result<(), Declined> {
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
                let start = Start::Everywhere(folder);
                let lookup = self.searcher.look_up(&name, &start);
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
}
