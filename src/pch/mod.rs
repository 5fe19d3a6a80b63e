//! Precompiled headers: which to build, when, and how to use one without it showing.
//!
//! An automatic PCH holds a prefix of the directives that a source starts with. The source then runs
//! them again, to no effect, so the compiler sees the same tokens in the same order.
//!
//! ```text
//! a miss:    choices ─▶ find ─▶ load ─▶ messages ─▶ confirm ─▶ demand
//! a builder: examine (with rules and replay) ─▶ build ─▶ witness and trial ─▶ stored, catalogue
//! ```

mod broad;
mod build;
mod catalogue;
mod choices;
mod confirm;
mod debug_info;
mod demand;
mod examine;
mod find;
mod forced;
mod forgotten;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
pub mod gcc_numbers;
pub use confirm::declarable_builtin;
mod generated;
mod graph;
mod hoisting;
mod load;
mod messages;
mod numbering;
mod outline;
mod prefix;
mod preprocessed;
mod queue;
mod replay;
mod rules;
mod stored;
mod suggest;
mod survey;
mod trial;
mod warnings;
mod witness;

pub use catalogue::{Catalogue, Pch};
pub use demand::Due;
pub use find::Match;
pub use forced::force_header;
pub use generated::{Generated, StartPch};
pub use load::Loaded;
pub use prefix::{Directive, Prefix, Purpose};
pub use queue::{Queue, Request, Urgency};
pub use survey::Survey;

use crate::bytes::{as_bytes, as_path, concat, join, tidy};
use crate::cache::Cache;
use crate::compiler::{Invocation, Toolchain};
use crate::config::Config;
use crate::digest::{Digest, Hasher};
use crate::inputs::Inputs;
use crate::reason::Declined;
use crate::reason::pch::{NoPch, Refusal};
use crate::technique::Technique;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::cell::OnceCell;
use std::path::Path;

/// Finds the facts of a compile from the files that it listed. The second argument names headers
/// that were forced in before the command line's own, as by `-include`.
pub type Scan<'a> = &'a dyn Fn(&[BString], &[BString]) -> Result<Inputs, Declined>;

/// Runs a command that loads a PCH. It is also given the files of the cache that the command needs.
pub type RunStep<'a> =
    &'a dyn Fn(&crate::process::Command, &[&std::path::Path]) -> std::io::Result<crate::process::Finished>;

/// A translation unit: one compile, as far as PCHs are concerned.
pub struct Unit<'a> {
    /// Without the `-include` of `pch_header`.
    pub invocation: &'a Invocation,
    pub toolchain: &'a Toolchain,
    /// The compiler's identity.
    pub compiler: Digest,
    pub config: &'a Config,
    pub cwd: &'a [u8],
    pub cache: &'a Cache,
    /// The compiler's own folders, in each spelling.
    pub built_in_folders: OnceCell<Vec<BString>>,
}

/// What the last compiles of one source say about using a PCH for it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PchHistory {
    /// The CPU time of its latest compile without one.
    bare_cpu_ms: Option<u64>,
    /// With this PCH it had to be compiled again, for this reason.
    avoid: Option<(Digest, Refusal)>,
    /// The chains that hold something which the source's own code has to see parsed, and what that is.
    too_long: Vec<(Digest, Refusal)>,
    printed: bool,
    /// The checks after its latest compile with a PCH had to preprocess it.
    #[serde(deserialize_with = "crate::store::or_default")]
    was_preprocessed: bool,
}

impl PchHistory {
    fn entry(unit: &Unit) -> crate::store::Entry {
        let Invocation { source, output, .. } = unit.invocation;
        catalogue::note(Hasher::new("pch history 4").add(unit.cwd).add(source).add(output).finish())
    }

    pub fn load(unit: &Unit) -> Self {
        unit.cache.store.read(Self::entry(unit)).unwrap_or_default()
    }

    pub fn save(&self, unit: &Unit) {
        let _ = unit.cache.store.write(Self::entry(unit), self);
    }

    fn note_too_long(&mut self, chain: Digest, why: Refusal) {
        const MAX_CHAINS: usize = 32;
        self.too_long.insert(0, (chain, why));
        self.too_long.truncate(MAX_CHAINS);
    }

    /// Why no PCH for this source may hold `prefix`, if that is so.
    fn why_too_long(&self, prefix: &Prefix) -> Option<&Refusal> {
        self.too_long.iter().find(|(chain, _)| prefix.chains.contains(chain)).map(|(_, why)| why)
    }

    pub fn has_compiled(&self) -> bool {
        self.bare_cpu_ms.is_some()
    }

    /// It is 0 for a source that has not been compiled here without a PCH.
    pub fn bare_cpu_ms(&self) -> u64 {
        self.bare_cpu_ms.unwrap_or(0)
    }

    pub fn is_worth_a_pch(&self) -> bool {
        self.bare_cpu_ms() >= demand::MIN_GAIN_MS
    }

    pub fn note_bare_compile(&mut self, finished: &crate::process::Finished) {
        if !finished.status.success() {
            return;
        }
        self.bare_cpu_ms = Some(finished.cpu.as_millis() as u64);
        // The warning that the PCH was avoided for has been mended.
        if std::mem::replace(&mut self.printed, !finished.is_silent()) && finished.is_silent() {
            self.avoid = None;
        }
    }
}

/// A reproducible build wants the bare compiler's debug information too.
pub fn automatic_is_allowed(config: &Config) -> bool {
    config.allows(Technique::Pch) && std::env::var_os("SOURCE_DATE_EPOCH").is_none()
}

impl Unit<'_> {
    /// Fails with what rules out a PCH that the user did not name.
    pub fn check_automatic(&self, absolute_source: &[u8]) -> Result<(), Refusal> {
        if !self.config.allows(Technique::Pch) {
            return Err(NoPch::Off.into());
        } else if !automatic_is_allowed(self.config) {
            return Err(NoPch::Reproducible.into());
        } else if self.invocation.is_build_system_probe(absolute_source) {
            return Err(NoPch::Probe.into());
        }
        self.check_possible()?;
        self.invocation.check_automatic_pch()
    }

    /// Fails with what rules out a PCH that has to give the bare compiler's bytes, though a broad one is allowed.
    pub fn check_exact(&self) -> Result<(), Refusal> {
        if self.invocation.tracks_variables() { Err(NoPch::TracksVariables.into()) } else { Ok(()) }
    }

    /// Fails with what rules out any PCH of ours.
    pub fn check_possible(&self) -> Result<(), Refusal> {
        self.invocation.check_pch()?;
        if self.config.prefix.is_empty() { Ok(()) } else { Err(NoPch::Prefix.into()) }
    }

    /// A header in the cache folder must name the others by absolute paths. It puts this before a relative
    /// one, and the dots tell such a path from any that a user would spell.
    fn respelled_folder(&self) -> BString {
        join(self.cwd, b"./././")
    }

    /// Gives `__FILE__` its relative path back, and with gcc the debug information too.
    fn spelling_flags(&self) -> Vec<BString> {
        let is_needed = !self.invocation.source.starts_with(b"/")
            || self.invocation.forced_includes().any(|it| !it.starts_with(b"/"))
            || self.searches_relative_folders();
        let can_map = !self.cwd.contains(&b'=') && self.invocation.prefix_maps().next().is_none();
        let flag =
            if self.invocation.pch_quirks().respells_paths { "-fmacro-prefix-map=" } else { "-ffile-prefix-map=" };
        if !is_needed || !can_map {
            return Vec::new();
        }
        let keeps_dots = self.toolchain.tidies_mapped_file_macro().then(|| "-fno-file-reproducible".into());
        [concat(&[flag.as_bytes(), &self.respelled_folder(), b"="])].into_iter().chain(keeps_dots).collect()
    }

    /// The flags that load `pch` and put back what it loses.
    fn loading_flags(&self, pch: &Path, details: &stored::Details, scratch: &Path) -> std::io::Result<Vec<BString>> {
        let mut flags = self.invocation.loading_flags(pch, &details.replay, scratch)?;
        for (number, file) in details.import_files.iter().enumerate() {
            let path = scratch.join(debug_info::ImportFile::name(number));
            std::fs::write(&path, &file.text)?;
            flags.push(self.invocation.renaming_flag(as_bytes(&path), &file.header)?);
        }
        for (path, bare) in &details.bare_names {
            flags.push(self.invocation.renaming_flag(path, bare)?);
        }
        flags.extend(details.muted.iter().map(|name| concat(&[b"-Wno-", &name[2..]])));
        flags.extend(self.spelling_flags().into_iter().filter(|_| !self.invocation.pch_quirks().respells_paths));
        Ok(flags)
    }

    /// Whether a header lies in one of the compiler's own folders.
    fn is_built_in(&self, path: &[u8]) -> bool {
        // gcc lists a system header by its shortest path.
        let spellings = |folder: &BString| [join(folder, b""), join(as_bytes(&tidy(as_path(folder))), b"")];
        let folders = self.built_in_folders.get_or_init(|| self.toolchain.folders.iter().flat_map(spellings).collect());
        folders.iter().any(|folder| path.starts_with(folder))
    }

    /// Whether a header belongs to the C++ library.
    fn is_standard(&self, path: &[u8]) -> bool {
        path.contains_str("/c++/") && self.is_built_in(path)
    }

    /// Equal for compiles that could share a PCH, macros aside.
    fn family(&self) -> Digest {
        let mut hasher = Hasher::new("pch 5");
        hasher.add(self.compiler).add(&self.invocation.command.program).add_all(self.invocation.pch_flags());
        hasher.add_all(self.invocation.variables().iter().flat_map(|(name, value)| [name.as_bytes(), value]));
        if self.searches_relative_folders() {
            hasher.add(self.cwd);
        }
        hasher.finish()
    }

    fn searches_relative_folders(&self) -> bool {
        self.invocation.reading(self.toolchain).search.folders.iter().any(|folder| !folder.starts_with(b"/"))
    }
}

/// The latest time of modification at which a project's header counts as stable, given the times of its
/// files. It must be two weeks old, or untouched since the checkout.
fn stable_until(modified: impl Iterator<Item = i64>) -> i64 {
    const STABLE_SECONDS: i64 = 14 * 24 * 3600;
    const CHECKOUT_SECONDS: i64 = 600;
    let now = std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_secs() as i64);
    (modified.min().unwrap_or(0) + CHECKOUT_SECONDS).max(now - STABLE_SECONDS)
}
