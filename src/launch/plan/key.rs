//! The key: everything about a compile that is known before it runs. Its parts are kept, so that
//! `why` can name the one that changed.

use super::decide::Plan;
use super::portable::portable_digest;
use crate::action::Place;
use crate::bytes::{as_bytes, as_path, concat, split_path};
use crate::cache::Cache;
use crate::compiler::{Exposure, Invocation, Role};
use crate::digest::{Digest, Hasher};
use crate::reason::{Declined, Reason};
use crate::store::{Entry, Kind};
use bstr::BString;
use serde::{Deserialize, Serialize};

/// A plain compile whose key is known.
#[derive(Clone, Copy)]
pub struct Compile<'a> {
    pub plan: &'a Plan,
    pub key: &'a Key,
    pub cache: &'a Cache,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub compiler: Digest,
    /// Each argument, and whether it defines a macro. Paths in the checkout are portable.
    pub args: Vec<(BString, bool)>,
    pub variables: Vec<(String, BString)>,
    /// The working directory, where the outputs show it.
    pub folder: Vec<BString>,
    /// Files that flags name, and their digests where they exist.
    pub named: Vec<(BString, Option<Digest>)>,
    pub source: Digest,
}

impl Key {
    /// Starts the value of a variable of which only a digest is kept.
    pub const HIDDEN: &[u8] = b"\0";

    pub fn new(plan: &Plan, cache: &Cache) -> Result<Self, Declined> {
        let Plan { invocation, place, .. } = plan;
        let mut key = Self::with_exposure(plan, cache, plan.exposure())?;
        if let Some(digest) = plan.portable_source(cache) {
            key.source = digest;
        }
        if let Some((recipe, path)) = plan.pch_recipe.zip(invocation.included_pch()) {
            let portable = place.portable(path);
            for (text, _) in key.args.iter_mut().filter(|(text, _)| text.ends_with(path)) {
                *text = concat(&[&text[..text.len() - path.len()], &portable]);
            }
            // A PCH that is replaced during the compile must change the key.
            let today = portable_digest(path, place, cache).filter(|today| *today == recipe);
            key.named.iter_mut().filter(|(name, _)| *name == portable).for_each(|(_, it)| *it = today.or(*it));
        }
        Ok(key)
    }

    /// It has the files as they are, whatever `relocate` says.
    pub fn with_exposure(plan: &Plan, cache: &Cache, exposure: Exposure) -> Result<Self, Declined> {
        let Plan { invocation, place, .. } = plan;
        let source = cache.stamps.digest(as_path(&invocation.source));
        let mut folder = Vec::new();
        if exposure > Exposure::OnRequest {
            folder.push(place.portable(&place.cwd));
        }
        if exposure == Exposure::Everything {
            folder.push(place.portable(as_bytes(&std::env::current_dir()?)));
        }
        let named = invocation.named_inputs(&place.cwd)?;
        // A farm's columns and debug information are not the bare compiler's.
        let prefix = plan.config.prefix.first().map(|program| ("prefix".to_owned(), split_path(program).1.into()));
        let unlisted = plan.identity.toolchain.variables.iter();
        let unlisted = unlisted.map(|(name, digest)| (name.to_string(), concat(&[Self::HIDDEN, digest.as_ref()])));
        Ok(Self {
            compiler: Self::compiler_of(invocation, plan.identity.digest),
            args: Self::args_of(invocation, exposure, place),
            variables: invocation.variables().into_iter().chain(prefix).chain(unlisted).collect(),
            folder,
            named: named.iter().map(|path| (place.portable(path), cache.stamps.digest(as_path(path)).ok())).collect(),
            source: source.map_err(|error| Reason::NoSource.with(format_args!("{}: {error}", invocation.source)))?,
        })
    }

    /// The compiler's name picks the language, and starts each message of the driver.
    pub fn compiler_of(invocation: &Invocation, identity: Digest) -> Digest {
        Hasher::new("name").add(identity).add(split_path(&invocation.command.program).1).finish()
    }

    pub fn args_of(invocation: &Invocation, exposure: Exposure, place: &Place) -> Vec<(BString, bool)> {
        let args = invocation.key_args(exposure, |path| place.portable(path)).into_iter();
        args.map(|(role, text)| (text, matches!(role, Role::Define | Role::Undefine))).collect()
    }

    pub fn digest(&self) -> Digest {
        self.without_macros_or_source().add_all(self.macro_flags()).add(self.source).finish()
    }

    pub fn macro_flags(&self) -> impl Iterator<Item = &[u8]> {
        self.args.iter().filter(|(_, is_macro)| *is_macro).map(|(text, _)| text.as_slice())
    }

    /// Where the manifests for this key are.
    pub fn entry(&self) -> Entry {
        Entry { kind: Kind::Manifests, key: self.digest() }
    }

    /// What is left to compare once the preprocessor has run.
    pub fn without_macros_or_source(&self) -> Hasher {
        let mut hasher = Hasher::new("compile");
        hasher.add(self.compiler).add_all(&self.folder);
        hasher.add_all(self.args.iter().filter(|(_, is_macro)| !is_macro).map(|(text, _)| text));
        hasher.add_all(self.variables.iter().flat_map(|(name, value)| [name.as_bytes(), value]));
        hasher.add_all(
            self.named.iter().flat_map(|(path, digest)| [path.as_slice(), digest.as_ref().map_or(b"", AsRef::as_ref)]),
        );
        hasher
    }
}
