//! The one cache behind compiles, links, probes, precompiled headers and header bundles.
//!
//! An action has a key. The key names some manifests, each a result with the facts that it rests on.
//! The first whose facts hold is restored. Otherwise the action runs, and its result is stored.
//! Nothing here knows of compilers, prints, or replaces the process.

mod claim;
mod failure;
mod find;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod manifest;
mod old_output;
mod place;
mod restore;
mod v1;

pub use claim::Turn;
pub use manifest::{Manifest, Manifests, Output, Reach};
pub use old_output::is_like_new_file;
pub use place::{Place, absolute, isolated_build_folder, working_directory};

use crate::bytes::as_path;
use crate::cache::Cache;
use crate::config::Config;
use crate::digest::Digest;
use crate::inputs::Stamp;
use crate::journal::{Cause, Via};
use crate::process::Finished;
use crate::reason::{Declined, Reason};
use crate::store::{Entry, Kind, Part};
use bstr::BString;
use std::io;

/// Something whose result can be stored.
pub trait Action {
    /// Covers all that is known before it runs. Start it with the name and the epoch of its kind, so that
    /// a fix can retire the results of that kind alone.
    fn key(&self) -> Digest;

    /// Where the output of this name goes. A manifest is data from outside, so it is not used if it names
    /// an output that the action does not know.
    fn path_of(&self, _output: &[u8]) -> Option<BString> {
        None
    }

    fn place(&self) -> &Place {
        &place::NOWHERE
    }

    /// Puts today's digests into the facts about the manifest's `portable_files`, if those are alike here.
    fn adapt(&self, _manifest: &mut Manifest) -> Result<(), Cause> {
        Ok(())
    }

    /// Judges and completes a result of an earlier release, which names no techniques or earlier epochs. Its facts hold.
    fn upgrade(&self, _manifest: &mut Manifest) -> Result<(), Cause> {
        Ok(())
    }

    /// The last word on a manifest whose facts hold.
    fn accepts(&self, _manifest: &Manifest) -> Result<(), Cause> {
        Ok(())
    }

    /// The same for a manifest from another checkout, once its bundle is at hand.
    fn accepts_from_elsewhere(&self, manifest: &Manifest) -> bool {
        manifest.reach == Reach::AnyCheckout
    }

    /// Whether the program leaves this output untouched if it would not change.
    fn keeps_unchanged(&self, _output: &[u8]) -> bool {
        false
    }

    /// Whether a file is at this path that the program would write into, and not replace.
    fn writes_into(&self, _path: &[u8]) -> bool {
        false
    }

    /// Whether the program makes the folder of this output.
    fn makes_folder_for(&self, _output: &[u8]) -> bool {
        false
    }

    /// Brings a restored output up to date, before it is put in its place.
    fn renew_output(&self, _file: &std::fs::File) -> io::Result<()> {
        Ok(())
    }

    /// Does what restoring takes before the outputs are written.
    fn prepare_restore(&self, _manifest: &Manifest) -> io::Result<()> {
        Ok(())
    }
}

/// A stored result whose outputs are in place.
pub struct Hit {
    pub manifest: Manifest,
    /// Its status and what it printed, for the caller to pass on.
    pub finished: Finished,
    pub via: Via,
}

/// An action that has run.
pub struct Run {
    pub finished: Finished,
    /// What to store, or why not. `Results::store` fills in the bundle, the status, the modes and the place.
    pub manifest: Result<Manifest, Declined>,
}

pub enum Outcome {
    Hit(Hit),
    Miss(Run),
}

/// Restores the action's result, or calls `run` and stores what comes of it. The `Run` that is returned
/// holds the manifest as it was stored, or the reason why it was not.
pub fn run_cached<E>(
    action: &dyn Action,
    cache: &Cache,
    config: &Config,
    run: impl FnOnce() -> Result<Run, E>,
) -> Result<Outcome, E> {
    let results = Results { action, cache, config };
    if let Ok(hit) = results.find() {
        return Ok(Outcome::Hit(hit));
    }
    let Run { finished, manifest } = run()?;
    let manifest = manifest.and_then(|manifest| results.store(manifest, &finished));
    Ok(Outcome::Miss(Run { finished, manifest }))
}

/// The stored results of one action, for a caller with more to do between finding and storing.
#[derive(Clone, Copy)]
pub struct Results<'a> {
    pub action: &'a dyn Action,
    pub cache: &'a Cache,
    pub config: &'a Config,
}

impl Results<'_> {
    pub fn entry(&self) -> Entry {
        Entry { kind: Kind::Manifests, key: self.action.key() }
    }

    pub fn manifests(&self) -> Manifests {
        self.cache.store.read(self.entry()).unwrap_or_default()
    }

    /// Stores the outputs that `manifest` names, and what was printed. A read-only cache stores nothing.
    pub fn store(&self, mut manifest: Manifest, finished: &Finished) -> Result<Manifest, Declined> {
        let code = finished.status.code().ok_or_else(|| Reason::CompileFailed.with(finished.status))?;
        let mut paths = Vec::new();
        for output in &mut manifest.outputs {
            let path = self.action.path_of(&output.name).ok_or_else(|| Reason::Output.with(&output.name))?;
            let stamp = Stamp::of(as_path(&path)).filter(Stamp::is_file).ok_or_else(|| Reason::Output.with(&path))?;
            output.is_executable = stamp.is_executable();
            paths.push(path);
        }
        (manifest.code, manifest.anchors) = (code as u8, self.action.place().anchors.clone());
        if !self.config.read_only {
            let files = paths.iter().map(|path| Part::File(as_path(path)));
            let texts = [&finished.stdout[..], &finished.stderr].into_iter().chain(finished.in_order());
            let parts: Vec<_> = files.chain(texts.map(Part::Bytes)).collect();
            manifest.bundle = self.cache.store.write_bundle(&parts)?;
            self.save(&manifest)?;
        }
        Ok(manifest)
    }

    /// Files a manifest whose bundle is stored already. Two processes that do this at once may lose one
    /// manifest, which costs a miss.
    pub fn save(&self, manifest: &Manifest) -> io::Result<()> {
        if self.config.read_only {
            return Ok(());
        }
        let mut manifests = self.manifests();
        manifests.insert(manifest.clone(), self.action.place());
        self.cache.store.write(self.entry(), &manifests)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::{as_bytes, join};
    use crate::inputs::Fact;
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::process::ExitStatusExt;

    /// Copies `in` to `out` as a program, and fails.
    struct Copy(BString);

    impl Action for Copy {
        fn key(&self) -> Digest {
            Digest::of(b"copy")
        }

        fn path_of(&self, output: &[u8]) -> Option<BString> {
            (output == b"out").then(|| join(&self.0, output))
        }
    }

    #[test]
    fn a_result_comes_back_while_its_facts_hold_and_never_chooses_a_path() {
        let folder = tempfile::tempdir().unwrap();
        let config = Config { dir: folder.path().join("cache"), ..Config::default() };
        let (cache, action) = (Cache::open(&config).unwrap(), Copy(as_bytes(folder.path()).into()));
        let [input, output] = ["in", "out"].map(|name| folder.path().join(name));
        let copy = || {
            let text = std::fs::read(&input)?;
            std::fs::write(&output, &text)?;
            std::fs::set_permissions(&output, PermissionsExt::from_mode(0o755))?;
            let facts = vec![Fact::Content { path: as_bytes(&input).into(), digest: Digest::of(&text) }];
            let finished = Finished { status: ExitStatusExt::from_raw(3 << 8), stderr: text, ..Finished::default() };
            let manifest = Manifest { outputs: vec![Output::named("out")], facts, ..Manifest::default() };
            io::Result::Ok(Run { finished, manifest: Ok(manifest) })
        };
        let hit = |text: &str| {
            std::fs::write(&input, text).unwrap();
            let _ = std::fs::remove_file(&output);
            let Outcome::Hit(hit) = run_cached(&action, &cache, &config, copy).unwrap() else { return None };
            assert_eq!((hit.finished.status.code(), &hit.finished.stderr[..]), (Some(3), text.as_bytes()));
            assert_eq!(std::fs::read(&output).unwrap(), text.as_bytes());
            assert!(Stamp::of(&output).unwrap().is_executable());
            Some(hit.manifest)
        };
        assert!(hit("one").is_none() && hit("two").is_none());
        let forged = Manifest { outputs: vec![Output::named("../elsewhere")], ..hit("one").unwrap() };
        Results { action: &action, cache: &cache, config: &config }.save(&forged).unwrap();
        assert!(hit("one").is_none());
    }
}
