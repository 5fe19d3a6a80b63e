//! This module's part in `crate::fuzz`.

use super::{Manifest, Manifests, Place};

/// A remote's entries have good checksums, whoever wrote them.
pub fn manifest(input: &[u8]) {
    let Some(manifest) = Manifest::decode(input) else { return };
    let place = Place { cwd: "/project/build".into(), anchors: vec!["/project".into()] };
    place.rename_in(input.into(), &manifest.anchors);
    let mut manifests = Manifests::default();
    manifests.insert(manifest.clone(), &place);
    manifests.insert(manifest, &place);
    assert_eq!(manifests.iter(&place).count(), 1);
}
