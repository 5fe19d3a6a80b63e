//! Predicts the headers of a compile before it has run, and checks afterwards that the worker saw what is here.

use super::stay::Stay;
use crate::bytes::{as_bytes, as_path, join};
use crate::compiler::Family;
use crate::farm::Tree;
use crate::inputs::{self, Fact, Inputs, Listing, Reading, State, Unscanned, split_names};
use crate::launch::history::History;
use crate::launch::plan::Compile;
use crate::launch::stored::Stored;
use crate::process::Stderr;
use crate::reason::{Declined, Reason};
use bstr::BString;

pub struct Prediction {
    inputs: Inputs,
    /// It rests on an earlier compile, and so may lack a header that an edit has added.
    pub is_recalled: bool,
}

impl Prediction {
    /// Usually the scan can tell alone, by taking every `#include` as active. Where macros put names together, the
    /// last manifest says what they came to. It also has the files under a project's own PCH, which clang looks at.
    pub fn new(compile: Compile, residue: &[Fact]) -> Result<Self, Stay> {
        let invocation = &compile.plan.invocation;
        let has_clang_pch = invocation.family == Family::Clang && invocation.has_own_pch();
        if !has_clang_pch && let Ok(inputs) = scan(compile, Listing { files: &[], complete: false }) {
            return Ok(Self { inputs, is_recalled: false });
        }
        let recalled = files_read_last_time(compile, residue);
        match recalled.and_then(|files| scan(compile, Listing { files: &files, complete: true }).ok()) {
            Some(inputs) => Ok(Self { inputs, is_recalled: true }),
            None => Self::by_preprocessor(compile),
        }
    }

    pub fn by_preprocessor(compile: Compile) -> Result<Self, Stay> {
        let (invocation, scratch) = (&compile.plan.invocation, compile.cache.store.folder.scratch()?);
        let depfile = scratch.path().join("listing");
        invocation.list_command(as_bytes(&depfile)).capture(Stderr::NoTerminal)?;
        let files = invocation.read_depfile(as_bytes(&depfile));
        let inputs = files.and_then(|files| scan(compile, Listing { files: &files, complete: true }));
        Ok(Self { inputs: inputs.map_err(Stay::Unpredictable)?, is_recalled: false })
    }

    pub fn add_to(mut self, tree: &mut Tree, compile: Compile) -> Result<(), Stay> {
        let invocation = &compile.plan.invocation;
        if invocation.records_source_times() {
            self.inputs.add_source_times(&compile.cache.stamps).map_err(Stay::Unpredictable)?;
        }
        for fact in &self.inputs.facts {
            match fact {
                Fact::NoFiles { .. } | Fact::Nothing { .. } => {}
                Fact::Modified { path, .. } => tree.keep_time(path),
                _ => fact.paths().iter().try_for_each(|path| tree.add(path))?,
            }
        }
        self.inputs.unread.iter().try_for_each(|path| tree.add(path))?;
        if invocation.depends_on_times() {
            self.inputs.files.iter().for_each(|file| tree.keep_time(&file.path));
        }
        Ok(())
    }
}

fn scan(Compile { plan, cache, .. }: Compile, listing: Listing) -> Result<Inputs, Declined> {
    let named = plan.invocation.named_inputs(&plan.place.cwd)?;
    let reading = Reading { named, ..plan.invocation.reading(&plan.identity.toolchain) };
    inputs::scan_lazily(&reading, listing, &cache.stamps, plan.started).map_err(|unscanned| match unscanned {
        Unscanned::Declined(declined) => declined,
        Unscanned::NeedsCompleteListing => Reason::UnexplainedInput.with("a macro names a header"),
    })
}

fn files_read_last_time(compile: Compile, residue: &[Fact]) -> Option<Vec<BString>> {
    let key = History::load(compile).closest(compile.plan)?.key.digest();
    let manifest = Stored::new(compile).under(key).candidates().into_iter().next()?;
    let headers = manifest.facts.iter().filter(|fact| !residue.contains(fact));
    Some(headers.filter_map(Fact::file_read).cloned().collect())
}

/// `inputs` are what the scan has made of the worker's listing, by the files that are here. So they describe the
/// worker's compile only if each of their look-ups has the same answer in the tree.
pub fn check(inputs: &Inputs, tree: &mut Tree, has_printed: bool) -> Result<(), Stay> {
    let require = |holds: bool, path: &[u8]| {
        if holds { Ok(()) } else { Err(Stay::Mispredicted(BString::from(path).to_string())) }
    };
    for file in &inputs.files {
        // The scan has seen to it that the file has not changed since before the tree was made.
        require(tree.file(&file.path).is_some_and(|sent| sent.identity() == file.stamp.identity()), &file.path)?;
    }
    // The scan takes the directive for inactive. Without the file, the worker might have found a later one by it.
    inputs.unread.iter().try_for_each(|path| require(tree.has(path), path))?;
    for fact in &inputs.facts {
        match fact {
            Fact::NoFiles { folder, names } | Fact::Nothing { folder, names } => {
                let mut paths = split_names(names).map(|name| join(folder, name));
                paths.try_for_each(|path| require(tree.file(&path).is_none(), &path))?;
            }
            Fact::Seen { path, state: State::Absent, .. } => require(!tree.has(path), path)?,
            Fact::Modified { path, .. } => require(tree.keeps_time(path), path)?,
            _ => fact.paths().iter().try_for_each(|path| require(tree.has(path), path))?,
        }
    }
    if has_printed {
        // gcc's diagnostics quote the file that a `#line` names.
        for name in inputs.renamed_files().map_err(|declined| Stay::Mispredicted(declined.detail))? {
            require(tree.has(&name) || !as_path(&name).is_file(), &name)?;
        }
    }
    Ok(())
}
