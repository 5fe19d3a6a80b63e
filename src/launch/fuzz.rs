//! This module's part in `crate::fuzz`.

use super::history::History;
use super::manifest::{Manifest, Manifests};
use super::place::Place;

/// A remote's entries have good checksums, whoever wrote them.
pub fn manifest(input: &[u8]) {
    let _ = postcard::from_bytes::<History>(input);
    let Ok(manifest) = postcard::from_bytes::<Manifest>(input) else { return };
    let place = Place { cwd: "/project/build".into(), anchors: vec!["/project".into()] };
    place.rename_in(input.into(), &manifest.anchors);
    let mut manifests = Manifests::default();
    manifests.insert(manifest.clone(), &place);
    manifests.insert(manifest, &place);
    assert_eq!(manifests.iter(&place).count(), 1);
}
