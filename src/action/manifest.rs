//! A manifest: one result for a key, with the facts and conditions under which it is right.

use super::{Place, v1};
use crate::digest::Digest;
use crate::inputs::Fact;
use crate::technique::Techniques;
use bstr::BString;
use serde::{Deserialize, Serialize};

/// The oldest manifests of a key are dropped past this many, or past this size if there are four.
const MAX_MANIFESTS: usize = 32;
const MAX_BYTES: usize = 640 << 10;

/// Starts a stored manifest. A reader of the first format takes it for a digest and then a list with an
/// impossible `bool`, and so passes the manifest over.
const MARK: [u8; 34] = {
    let mut mark = [0; 34];
    (mark[32], mark[33]) = (1, 0xff);
    mark
};

/// A new field goes last, and its default must be stored as zero bytes, as 0, `false`, `None` and empty
/// lists are. An older manifest then reads as if it had the default. An older reader passes over just those
/// manifests that use the field.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// Its parts are each of `outputs`, then stdout and stderr, and then both in their order if that is known.
    pub bundle: Digest,
    pub outputs: Vec<Output>,
    /// Outputs that stay in the store as they are, for another program to open there.
    pub plain_entries: Vec<Digest>,
    /// The exit status.
    pub code: u8,
    /// How long the action takes without us.
    pub bare_ms: u64,
    /// The kind of PCH that an earlier release made it with, or 0.
    pub old_pch_kind: u8,
    /// The terminal and locale, if anything was printed.
    pub presentation: Option<Digest>,
    /// Whatever else the action requires to be the same.
    pub condition: Option<Digest>,
    /// The anchors of the checkout in which it was made.
    pub anchors: Vec<BString>,
    pub reach: Reach,
    /// Paths are portable when stored, here and in `prerequisites`.
    pub facts: Vec<Fact>,
    /// What a depfile lists.
    pub prerequisites: Vec<BString>,
    /// Anything that only the action reads.
    pub data: BString,
    /// It is empty in the results of earlier releases.
    pub techniques: Techniques,
    /// The numbers of the facts whose files may have other bytes in another checkout, each with a digest that may not.
    pub portable_files: Vec<(usize, Digest)>,
    /// It was stored in the first format.
    #[serde(skip)]
    pub is_v1: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Output {
    pub name: BString,
    pub is_executable: bool,
}

impl Output {
    pub fn named(name: impl Into<BString>) -> Self {
        Self { name: name.into(), is_executable: false }
    }
}

/// Which checkouts a result is right for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reach {
    #[default]
    ThisCheckout,
    /// The flags hide the path. Whether the code does is found out when another checkout asks.
    Unproven,
    AnyCheckout,
}

/// The record of a key: its manifests, newest first, each decoded only when its turn comes.
#[derive(Default, Serialize, Deserialize)]
pub struct Manifests(Vec<BString>);

impl Manifests {
    pub fn iter<'a>(&'a self, place: &'a Place) -> impl Iterator<Item = Manifest> + 'a {
        self.0.iter().filter_map(|bytes| Manifest::decode(bytes)).map(|mut manifest| {
            manifest.paths_mut().for_each(|path| place.localize(path));
            manifest
        })
    }

    /// Puts `manifest` first, in place of any that would match the same compiles.
    pub fn insert(&mut self, mut manifest: Manifest, place: &Place) {
        manifest.paths_mut().for_each(|path| *path = place.portable(path));
        self.insert_portable(&manifest);
    }

    #[must_use]
    pub fn without(mut self, other: &Self) -> Self {
        self.0.retain(|bytes| !other.0.contains(bytes));
        self
    }

    /// Takes over those of `other` whose result is in `bundle`.
    pub fn merge(&mut self, other: &Self, bundle: Digest) {
        let new = other.0.iter().rev().filter_map(|bytes| Manifest::decode(bytes));
        new.filter(|new| new.bundle == bundle && new.may_be_uploaded()).for_each(|new| self.insert_portable(&new));
    }

    fn insert_portable(&mut self, manifest: &Manifest) {
        // One that cannot be decoded may be a later version's.
        self.0.retain(|bytes| Manifest::decode(bytes).is_none_or(|old| !manifest.replaces(&old)));
        self.0.splice(..0, postcard::to_extend(manifest, MARK.to_vec()).map(BString::from));
        self.0.truncate(MAX_MANIFESTS);
        while self.0.len() > 4 && self.0.iter().map(|bytes| bytes.len()).sum::<usize>() > MAX_BYTES {
            self.0.pop();
        }
    }
}

impl Manifest {
    pub(super) fn decode(bytes: &[u8]) -> Option<Self> {
        let Some(fields) = bytes.strip_prefix(&MARK) else { return v1::decode(bytes) };
        let whole = |fields: &[u8]| {
            let (manifest, later_fields) = postcard::take_from_bytes::<Self>(fields).ok()?;
            later_fields.iter().all(|&byte| byte == 0).then_some(manifest)
        };
        whole(fields).or_else(|| whole(&[fields, &[0; 16]].concat()))
    }

    pub fn may_reach(&self, place: &Place) -> bool {
        self.reach != Reach::ThisCheckout || self.anchors == place.anchors
    }

    /// Nothing from which a password can be guessed leaves this machine. Earlier releases did not see to that.
    pub fn may_be_uploaded(&self) -> bool {
        let secret = self.facts.iter().find_map(|fact| match fact {
            Fact::Variables(variables) => variables.possible_secret(),
            _ => None,
        });
        if let Some(name) = secret {
            log::debug!("the result stays here, as it rests on {name}");
            return false;
        }
        !self.techniques.is_empty()
    }

    fn replaces(&self, old: &Self) -> bool {
        let covers_place = self.reach == Reach::AnyCheckout || self.anchors == old.anchors;
        // A result that needs more techniques than the old one is not served under every setting that the old one is.
        let is_as_good = self.techniques.is_subset(&old.techniques)
            || old.techniques.current().is_none_or(|techniques| techniques.is_empty());
        covers_place
            && (self.presentation, self.condition) == (old.presentation, old.condition)
            && is_as_good
            && self.facts == old.facts
    }

    fn paths_mut(&mut self) -> impl Iterator<Item = &mut BString> {
        self.facts.iter_mut().flat_map(Fact::paths_mut).chain(&mut self.prerequisites)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_format_can_gain_fields() {
        let manifest = Manifest { bare_ms: 7, ..Manifest::default() };
        let stored = postcard::to_extend(&manifest, MARK.to_vec()).unwrap();
        assert_eq!(Manifest::decode(&stored[..stored.len() - 1]).as_ref(), Some(&manifest), "an older one");
        assert_eq!(Manifest::decode(&[&stored[..], &[0]].concat()).as_ref(), Some(&manifest), "a new field, unused");
        assert_eq!(Manifest::decode(&[&stored[..], &[1]].concat()), None, "a new field in use");
        assert_eq!(v1::decode(&stored), None, "a reader of the first format");
    }
}
