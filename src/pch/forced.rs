//! `pch_header`: which compiles get the header.

use super::Directive;
use crate::bytes::{as_bytes, as_path, concat};
use crate::compiler::{Invocation, Toolchain};
use crate::config::Config;
use crate::inputs::{Searcher, Start};
use bstr::BString;
use std::path::Path;

/// Adds `-include` for `pch_header` where it applies, and returns the directive that stands for it.
pub fn force_header(
    invocation: &mut Invocation,
    toolchain: &Toolchain,
    config: &Config,
    source: &Path,
) -> Option<Directive> {
    let header = config.pch_header.as_ref()?;
    let is_for_it =
        invocation.is_host_cxx() && !invocation.has_own_pch() && !invocation.is_build_system_probe(as_bytes(source));
    if !is_for_it || !is_selected(source, &config.pch_sources) {
        return None;
    }
    // A target that cannot see the header is left alone: forcing it would break the build.
    let (name, text): (BString, _) = match header.as_slice() {
        [b'<', name @ .., b'>'] => {
            let search = invocation.reading(toolchain).search;
            let mut searcher = Searcher::new(&search);
            let mut find = |start| searcher.look_up(name, &start).found.into_iter().next().map(|found| found.path);
            let path = find(Start::Angled)?;
            // -include searches as "name" does. The name is better than the path: it keeps a system header one.
            let by_name = find(Start::Quoted(BString::default())).as_ref() == Some(&path);
            (if by_name { name.into() } else { path }, concat(&[b"#include ", header]))
        }
        path if as_path(path).is_file() => (path.into(), concat(&[b"#include \"", path, b"\""])),
        _ => {
            eprintln!("sdfg-launch: pch_header names {header}, which is not a file; compiling without it");
            return None;
        }
    };
    invocation.force_include(&name).ok()?;
    Some(Directive { text, trail: Vec::new(), name: Some(name) })
}

/// A relative glob may match from any folder on.
fn is_selected(source: &Path, globs: &[glob::Pattern]) -> bool {
    let endings = || source.ancestors().filter_map(|folder| source.strip_prefix(folder).ok()).chain([source]);
    globs.is_empty() || globs.iter().any(|glob| endings().any(|ending| glob.matches(&ending.to_string_lossy())))
}
