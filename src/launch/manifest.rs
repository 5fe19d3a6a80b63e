//! A manifest: one result for a key, with the facts and conditions under which it is right.

use super::place::Place;
use crate::digest::Digest;
use crate::inputs::Fact;
use crate::store::{Entry, Store};
use bstr::BString;
use serde::{Deserialize, Serialize};

/// The oldest manifests of a key are dropped past this many, or past this size if there are four.
const MAX_MANIFESTS: usize = 32;
const MAX_BYTES: usize = 640 << 10;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Its parts are the output, each side output that was written, stdout and stderr.
    pub bundle: Digest,
    /// Which of the invocation's side outputs were written.
    pub side_outputs: Vec<bool>,
    /// What the bare compiler takes.
    pub compile_ms: u64,
    pub pch_kind: super::with_pch::PchKind,
    /// The terminal and locale, if anything was printed.
    pub presentation: Option<Digest>,
    /// Where it was made.
    pub anchors: Vec<BString>,
    pub reach: Reach,
    /// Paths are portable when stored, here and in `prerequisites`.
    pub facts: Vec<Fact>,
    pub prerequisites: Vec<BString>,
}

/// Which checkouts a result is right for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    ThisCheckout,
    /// The flags hide the path. Whether the code does is found out when another checkout asks.
    Unproven,
    AnyCheckout,
}

/// The record of a key: its manifests, newest first, each decoded only when its turn comes.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifests(Vec<BString>);

impl Manifests {
    pub fn load(store: &Store, entry: Entry) -> Self {
        store.read(entry).unwrap_or_default()
    }

    pub fn iter<'a>(&'a self, place: &'a Place) -> impl Iterator<Item = Manifest> + 'a {
        self.0.iter().filter_map(|bytes| postcard::from_bytes::<Manifest>(bytes).ok()).map(|mut manifest| {
            manifest.paths_mut().for_each(|path| place.localize(path));
            manifest
        })
    }

    /// Puts `manifest` first, in place of any that would match the same compiles.
    pub fn insert(&mut self, mut manifest: Manifest, place: &Place) {
        manifest.paths_mut().for_each(|path| *path = place.portable(path));
        self.0.retain(|bytes| postcard::from_bytes::<Manifest>(bytes).is_ok_and(|old| !manifest.replaces(&old)));
        self.0.splice(..0, postcard::to_stdvec(&manifest).map(BString::from));
        self.0.truncate(MAX_MANIFESTS);
        while self.0.len() > 4 && self.0.iter().map(|bytes| bytes.len()).sum::<usize>() > MAX_BYTES {
            self.0.pop();
        }
    }
}

impl Manifest {
    /// Two processes that do this at once may lose one manifest, which costs a miss.
    pub fn save(&self, store: &Store, entry: Entry, place: &Place) -> std::io::Result<()> {
        let mut manifests = Manifests::load(store, entry);
        manifests.insert(self.clone(), place);
        store.write(entry, &manifests)
    }

    fn replaces(&self, old: &Self) -> bool {
        let covers_place = self.reach == Reach::AnyCheckout || self.anchors == old.anchors;
        covers_place
            && self.presentation == old.presentation
            && (self.pch_kind == old.pch_kind || self.pch_kind == super::with_pch::PchKind::NONE)
            && self.facts == old.facts
    }

    fn paths_mut(&mut self) -> impl Iterator<Item = &mut BString> {
        self.facts.iter_mut().flat_map(Fact::paths_mut).chain(&mut self.prerequisites)
    }
}
