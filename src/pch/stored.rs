//! Precompiling as an action of the one cache: a PCH is its result, and a rejected prefix its failure.

use super::Unit;
use super::catalogue::Pch;
use crate::action::{Action, Manifest, Results};
use crate::digest::{Digest, Hasher};
use crate::inputs::Fact;
use crate::reason::pch::Refusal;
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::io;
use std::time::{Duration, SystemTime};

/// The exit status of a manifest whose data says why no PCH may hold a prefix.
const REJECTED: u8 = 1;
/// A prefix's first rejection holds only this long, since a killed compiler or a full disk may have caused it.
const FIRST_REJECTION: Duration = Duration::from_secs(600);

/// What a compile needs to know of a PCH.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Details {
    /// They are stored as the manifest's own.
    #[serde(skip)]
    pub facts: Vec<Fact>,
    /// What `-MD` lists for the prefix.
    pub listed: Vec<Listed>,
    /// A depfile also lists the module mapper.
    pub lists_mapper: bool,
    /// How the PCH's paths start for the headers that the bare compiler spells differently.
    pub respelled: Vec<BString>,
    /// One of those headers has a type that clang names by its path.
    pub respells_types: bool,
    /// What later code must not define, or clang would miss an unused private field.
    pub class_parts: Vec<BString>,
    /// What later code must not declare, or a concept could give another answer than the one that a PCH forgets.
    pub sought: Vec<BString>,
    /// The functions of those names that the prefix declares itself, and that later code may define.
    pub signatures: Vec<BString>,
    /// The qualified names that later code must not have, since the replay has given them more overloads.
    pub widened: Vec<BString>,
    pub renumbered: super::numbering::Renumbered,
    /// The warnings that a flag switches off for the PCH's code, and the replay on again.
    pub muted: Vec<BString>,
    /// The header that puts back what the PCH loses.
    pub replay: BString,
    /// For a broad PCH, the sorted hashes of the words that its headers read.
    pub words: Vec<u32>,
    /// What the compiler printed about the prefix, and for which terminal and locale.
    pub warnings: BString,
    pub presentation: Digest,
    /// The files that the replay includes.
    #[serde(deserialize_with = "crate::store::or_default")]
    pub import_files: Vec<super::debug_info::ImportFile>,
    /// What debug information must call the headers that the PCH spells differently.
    #[serde(deserialize_with = "crate::store::or_default")]
    pub bare_names: std::collections::BTreeMap<BString, BString>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Listed {
    /// `None` stands for the source.
    pub path: Option<BString>,
    /// How many of the prefix's directives had started when the file was read.
    pub position: usize,
    /// `-MMD` leaves it out.
    pub is_system: bool,
}

#[derive(Serialize, Deserialize)]
struct Rejection {
    why: Refusal,
    /// It is `None` once the prefix has been rejected twice.
    #[serde(deserialize_with = "crate::store::or_default")]
    expires: Option<SystemTime>,
}

struct Precompile {
    family: Digest,
    chain: Digest,
}

impl Action for Precompile {
    fn key(&self) -> Digest {
        Hasher::new("pch 1").add(self.family).add(self.chain).finish()
    }
}

impl Unit<'_> {
    /// The first manifest for `chain` that is `wanted` and whose facts hold.
    fn manifest(&self, chain: Digest, wanted: impl Fn(&Manifest) -> bool) -> Option<Manifest> {
        let action = Precompile { family: self.family(), chain };
        let results = Results { action: &action, cache: self.cache, config: self.config };
        results.manifests().iter(action.place()).find(|it| wanted(it) && results.check_facts(it).is_ok())
    }

    fn save(&self, chain: Digest, manifest: &Manifest) -> io::Result<()> {
        let action = Precompile { family: self.family(), chain };
        Results { action: &action, cache: self.cache, config: self.config }.save(manifest)
    }

    /// `None` if a header under the PCH has changed.
    pub(super) fn details(&self, pch: &Pch) -> Option<Details> {
        let Manifest { facts, data, .. } = self.manifest(pch.chain, |it| it.plain_entries == [pch.file, pch.header])?;
        Some(Details { facts, ..postcard::from_bytes(&data).ok()? })
    }

    pub(super) fn save_details(&self, pch: &Pch, details: Details) -> io::Result<()> {
        let manifest = Manifest {
            plain_entries: vec![pch.file, pch.header],
            bare_ms: pch.build_ms,
            // PCHs for other values of the macros do not replace each other.
            condition: Some(Digest::of(&postcard::to_stdvec(&pch.macros).map_err(io::Error::other)?)),
            data: postcard::to_stdvec(&details).map_err(io::Error::other)?.into(),
            facts: details.facts,
            ..Manifest::default()
        };
        self.save(pch.chain, &manifest)
    }

    /// Why no PCH may hold this chain or site, if the headers that were to blame are unchanged.
    pub(super) fn rejection(&self, chain: Digest) -> Option<Refusal> {
        let Rejection { why, expires } = self.latest_rejection(chain)?;
        expires.is_none_or(|time| SystemTime::now() < time).then_some(why)
    }

    fn latest_rejection(&self, chain: Digest) -> Option<Rejection> {
        postcard::from_bytes(&self.manifest(chain, |it| it.code == REJECTED)?.data).ok()
    }

    pub(super) fn save_rejection(&self, chain: Digest, facts: Vec<Fact>, why: Refusal) -> io::Result<()> {
        let expires = self.latest_rejection(chain).is_none().then(|| SystemTime::now() + FIRST_REJECTION);
        let data = postcard::to_stdvec(&Rejection { why, expires }).map_err(io::Error::other)?.into();
        self.save(chain, &Manifest { code: REJECTED, facts, data, ..Manifest::default() })
    }
}
