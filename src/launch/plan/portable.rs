//! Digests that are equal for files which differ only by the checkout that they are in. `relocate` needs them for what
//! CMake generates: a unity source and the header of a PCH include by absolute paths, and no two PCHs have the same bytes.

use crate::action::{Manifest, Place};
use crate::bytes::{AnyOf, as_path};
use crate::cache::Cache;
use crate::digest::{Digest, Hasher};
use crate::inputs::text::keyword;
use crate::inputs::{Fact, Stamp, State, check_all};
use crate::store::{Entry, Kind};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

/// A generated list of includes is no larger.
const MAX_BYTES: u64 = 256 << 10;

/// `None` unless the file is such a text, or a PCH that was built through the launcher.
pub fn portable_digest(path: &[u8], place: &Place, cache: &Cache) -> Option<Digest> {
    if path.ends_with(b".gch") || path.ends_with(b".pch") {
        let recipe: Recipe = cache.store.read(recipe_entry(cache.stamps.digest(as_path(path)).ok()?, place))?;
        return check_all(&recipe.times, &cache.stamps).ok().map(|()| recipe.digest);
    }
    let stamp = Stamp::of(as_path(path)).filter(|stamp| stamp.is_file() && stamp.size() <= MAX_BYTES)?;
    let question = [b"\0portable".as_slice(), &bstr::join("\0", &place.anchors)].concat();
    let answer = cache.stamps.recall(&stamp, &question).or_else(|| {
        let text = std::fs::read(as_path(path)).ok().filter(|_| Stamp::of(as_path(path)) == Some(stamp))?;
        let answer = digest_of_includes(&text, place).unwrap_or_default();
        cache.stamps.remember(&stamp, &question, answer);
        Some(answer)
    });
    answer.filter(|digest| *digest != Digest::default())
}

/// `None` unless the text has only directives and comments, and names the checkout in plain `#include` lines alone.
fn digest_of_includes(text: &[u8], place: &Place) -> Option<Digest> {
    if !place.is_named_in(text) || text.contains(&b'\\') || text.contains_str("R\"") {
        return None;
    }
    let mut hasher = Hasher::new("includes");
    for line in text.lines_with_terminator() {
        match keyword(line) {
            (b"include", [b'"', path @ .., b'"'] | [b'<', path @ .., b'>'])
                if line.starts_with(b"#") && place.is_anchored(path) =>
            {
                hasher.add("path").add_all(line.split_str(path)).add(place.portable(path))
            }
            _ if place.is_named_in(line) || !line.starts_with_any(&["#", "/*", "//", "\n"]) => return None,
            _ => hasher.add(line),
        };
    }
    Some(hasher.finish())
}

/// What a PCH was made from.
#[derive(Serialize, Deserialize)]
struct Recipe {
    digest: Digest,
    /// clang refuses a PCH once the time of one of its headers has changed.
    times: Vec<Fact>,
}

fn recipe_entry(pch: Digest, place: &Place) -> Entry {
    Entry { kind: Kind::Note, key: Hasher::new("recipe of a PCH").add(pch).add_all(&place.anchors).finish() }
}

/// Notes that the PCH at `path` is the result in `manifest`, which is filed under `key`.
pub fn note_recipe(path: &[u8], key: Digest, manifest: &Manifest, place: &Place, cache: &Cache) -> Option<()> {
    let mut files: Vec<(BString, Digest)> = Vec::new();
    for (number, fact) in manifest.facts.iter().enumerate() {
        if let Fact::Content { path, digest } | Fact::Seen { path, state: State::Content { digest, .. }, .. } = fact {
            let portable = manifest.portable_files.iter().find(|(fact, _)| *fact == number);
            files.push((place.portable(path), portable.map_or(*digest, |(_, digest)| *digest)));
        }
    }
    files.sort();
    let files = files.iter().flat_map(|(path, digest)| [path.as_slice(), digest.as_ref()]);
    let times = manifest.facts.iter().filter(|fact| matches!(fact, Fact::Modified { .. })).cloned().collect();
    let recipe = Recipe { digest: Hasher::new("recipe").add(key).add_all(files).finish(), times };
    cache.store.write(recipe_entry(cache.stamps.digest(as_path(path)).ok()?, place), &recipe).ok()
}
