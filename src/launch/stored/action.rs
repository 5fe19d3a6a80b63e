//! A compile as an action of the cache: its outputs by name, and the conditions of a hit.

use super::{checkouts, upgrade};
use crate::action::{Action, Hit, Manifest, Place, Results};
use crate::bytes::as_path;
use crate::compiler::{Family, objects, presentation};
use crate::config::Relocate;
use crate::depfile;
use crate::digest::{Digest, Hasher};
use crate::journal::{Cause, Via};
use crate::launch::plan::portable::note_recipe;
use crate::launch::plan::{Compile, Plan};
use crate::launch::remote::{self, Remotes};
use crate::store::{Entry, Remote, Upload};
use crate::technique::Technique;
use bstr::{BString, ByteSlice};
use std::cell::OnceCell;

pub struct Stored<'a> {
    pub compile: Compile<'a>,
    /// The digest of the compile's key, or another one under which results for it are filed.
    filed_under: Digest,
    /// Whether the code hides the checkout's path, which takes a preprocessor run to find out.
    code_hides_path: OnceCell<bool>,
}

impl<'a> Stored<'a> {
    pub fn new(compile: Compile<'a>) -> Self {
        Self { compile, filed_under: compile.key.digest(), code_hides_path: OnceCell::new() }
    }

    /// The same compile, with the results that are filed under another key.
    pub fn under(&self, filed_under: Digest) -> Self {
        Self { filed_under, ..Self::new(self.compile) }
    }

    fn plan(&self) -> &'a Plan {
        self.compile.plan
    }

    pub fn results(&self) -> Results<'_> {
        Results { action: self, cache: self.compile.cache, config: &self.plan().config }
    }

    /// Looks in the local cache. On a miss, says what was wrong with the closest manifest, if the key has any.
    pub fn look_up(&self) -> Result<Hit, Option<Cause>> {
        let found = match self.results().find() {
            Err(cause) if !self.plan().config.recache => self.find_under_old_key().ok_or(cause),
            found => found,
        };
        found.inspect(|hit| self.note_if_pch(&hit.manifest))
    }

    /// Lets the compiles that load this PCH hit in another checkout, which has built its own.
    pub fn note_if_pch(&self, manifest: &Manifest) {
        let Compile { plan, key, cache } = self.compile;
        let is_fully_known = !manifest.techniques.has(Technique::Upgrade);
        if plan.invocation.makes_pch()
            && plan.config.relocate != Relocate::Off
            && !plan.config.read_only
            && is_fully_known
        {
            note_recipe(&plan.invocation.output, key.digest(), manifest, &plan.place, cache);
        }
    }

    fn find_under_old_key(&self) -> Option<Hit> {
        let hit = self.under(upgrade::old_key(self.compile)?).results().find().ok()?;
        let _ = self.results().save(&hit.manifest);
        Some(hit)
    }

    /// Those that may be asked about this compile.
    pub fn remotes(&self) -> Option<Remotes> {
        let config = &self.plan().config;
        if config.remote.is_none() || config.recache || self.key_may_hold_secret() {
            return None;
        }
        Some(Remotes::open(self.results()))
    }

    /// Whoever sees such a key could test guesses at the value of a variable.
    fn key_may_hold_secret(&self) -> bool {
        let Some((name, _)) = self.plan().identity.toolchain.variables.first() else { return false };
        log::debug!("no remote is used, as the key rests on {name}");
        true
    }

    /// The results of this checkout.
    pub fn candidates(&self) -> Vec<Manifest> {
        let place = &self.plan().place;
        let is_usable = |manifest: &Manifest| manifest.anchors == place.anchors && !manifest.techniques.is_empty();
        self.results().manifests().iter(place).filter(is_usable).collect()
    }

    /// Serves a result that `techniques` have found under another key, here or on `remote`, and stores it for a direct
    /// hit next time. It is not uploaded, since any other machine can find it in the same way.
    pub fn refile(&self, mut manifest: Manifest, techniques: &[Technique], remote: Option<&mut Remote>) -> Option<Hit> {
        techniques.iter().for_each(|&technique| manifest.techniques.add(technique));
        if let Some(remote) = remote {
            let fetch = |bundle| remote.fetch_bundle(bundle, &self.compile.cache.store);
            return remote::serve(fetch, self.results(), |fetch| self.results().serve(manifest, fetch).map_err(Some));
        }
        let hit = self.results().serve(manifest, |_| {}).ok()?;
        let _ = self.results().save(&hit.manifest);
        Some(Hit { via: Via::Preprocessed, ..hit })
    }

    /// `other_record` is a second one in which the result is filed.
    pub fn share(&self, manifest: &Manifest, other_record: Option<Entry>) {
        self.upload(manifest, other_record, false);
    }

    /// The same for a new manifest of a result that has been shared.
    pub fn share_update(&self, manifest: &Manifest, other_record: Option<Entry>) {
        self.upload(manifest, other_record, true);
    }

    fn upload(&self, manifest: &Manifest, other_record: Option<Entry>, is_update: bool) {
        if !self.key_may_hold_secret() {
            let upload = Upload { record: self.results().entry(), bundle: manifest.bundle, other_record, is_update };
            remote::queue(upload, manifest, self.results());
        }
    }

    /// The condition of a result that may depend on the output's name and the working directory, or on whether
    /// there is a depfile. The key lacks these.
    pub fn output_condition(&self) -> Digest {
        let Plan { place, invocation, .. } = self.plan();
        let kind =
            if invocation.depends_on_depfile(true) && invocation.depfile.is_none() { "no depfile" } else { "output" };
        Hasher::new(kind).add(place.portable(&invocation.output)).add(place.portable(&place.cwd)).finish()
    }
}

impl Action for Stored<'_> {
    fn key(&self) -> Digest {
        self.filed_under
    }

    /// Outputs are named by their place in the list.
    fn path_of(&self, output: &[u8]) -> Option<BString> {
        self.plan().invocation.outputs().into_iter().nth(output.to_str().ok()?.parse().ok()?)
    }

    fn place(&self) -> &Place {
        &self.plan().place
    }

    fn adapt(&self, manifest: &mut Manifest) -> Result<(), Cause> {
        checkouts::adapt(manifest, self.compile)
    }

    fn upgrade(&self, manifest: &mut Manifest) -> Result<(), Cause> {
        upgrade::complete(manifest, self.compile)
    }

    fn accepts(&self, manifest: &Manifest) -> Result<(), Cause> {
        let has_automatic_pch = manifest.techniques.has(Technique::Pch) || manifest.techniques.has(Technique::BroadPch);
        if has_automatic_pch && !crate::pch::automatic_is_allowed(&self.plan().config) {
            Err(Cause::MadeWithPch)
        } else if manifest.presentation.is_some_and(|stored| stored != presentation()) {
            Err(Cause::Presentation)
        } else if manifest.condition.is_some_and(|stored| stored != self.output_condition())
            || self.plan().empties_header(&manifest.facts)
        {
            Err(Cause::OutputPath)
        } else if manifest.code != 0 || !manifest.prerequisites.iter().all(|name| depfile::is_only_a_name(name)) {
            Err(Cause::Damaged)
        } else {
            Ok(())
        }
    }

    fn accepts_from_elsewhere(&self, manifest: &Manifest) -> bool {
        checkouts::may_share(manifest, self.compile, &self.code_hides_path)
    }

    fn writes_into(&self, path: &[u8]) -> bool {
        self.plan().writes_into(path, crate::inputs::Stamp::of(as_path(path)))
    }

    fn renew_output(&self, file: &std::fs::File) -> std::io::Result<()> {
        if self.plan().invocation.family == Family::Clang { objects::renew_time(file) } else { Ok(()) }
    }

    fn prepare_restore(&self, manifest: &Manifest) -> std::io::Result<()> {
        if let Some(path) = self.plan().invocation.removed_file() {
            let _ = std::fs::remove_file(as_path(&path));
        }
        self.plan().invocation.write_depfile(&manifest.prerequisites)
    }
}
