//! A result's stored outputs, of which a few show more of a source than its tokens.

use crate::action::Manifest;
use crate::compiler::{Family, objects};
use crate::digest::Digest;
use crate::launch::plan::Compile;
use crate::store::{Entry, Kind, Remote};
use bstr::ByteSlice;

/// The outputs and then the messages.
pub fn read_parts(bundle: Digest, remote: Option<&mut Remote>, compile: Compile) -> Option<Vec<Vec<u8>>> {
    let store = &compile.cache.store;
    if let Some(remote) = remote.filter(|_| !store.path(Entry { kind: Kind::Bundle, key: bundle }).exists()) {
        remote.fetch_bundle(bundle, store);
    }
    let mut bundle = store.open_bundle(bundle).ok()?;
    Some(Vec::from_iter(std::iter::from_fn(|| bundle.read_part().ok())))
}

/// Whether the result has a symbol that is named after an offset in the text, or a warning that may suggest any macro.
/// gcc prints that for an undeclared name in a template, if it is told to accept such code.
pub fn shows_more_than_tokens(manifest: &Manifest, remote: Option<&mut Remote>, compile: Compile) -> bool {
    let invocation = &compile.plan.invocation;
    let may_suggest = invocation.family != Family::Clang && manifest.presentation.is_some();
    let shows = |part: &Vec<u8>| objects::names_offset(part) || part.contains_str("template-body");
    (invocation.may_name_offsets() || may_suggest)
        && read_parts(manifest.bundle, remote, compile).is_none_or(|parts| parts.iter().any(shows))
}
