//! The variables that the scripts in a trace may have read.

use super::Look;
use crate::bytes::as_path;
use crate::inputs::{Fact, Variables, mentioned_variables};
use crate::process::is_script;
use bstr::{BString, ByteSlice};
use std::collections::BTreeSet;

/// A larger file is no script, and no small program that wraps a compiler.
const MAX_BYTES: u64 = 4 << 20;

/// Whoever starts programs finds them by these.
const SEARCH_PATHS: [&str; 2] = ["PATH", "LD_LIBRARY_PATH"];

/// The names that the scripts among `looks` mention, or the files that they read in turn, or `wrapper`, which
/// may be a program of any kind. `None` if there is no script and no wrapper.
pub fn variables_read<'a>(
    looks: impl Iterator<Item = &'a Look<'a>>,
    wrapper: Option<&BString>,
) -> Option<BTreeSet<BString>> {
    // An interpreter's own library names every variable that there is.
    let is_library = |path: &[u8]| {
        ["/perl5/", "/perl/", "/perl-base/", "/lib/python3"].iter().any(|folder| path.contains_str(folder))
            && !is_script(as_path(path))
    };
    let is_small = |look: &&Look| look.reads_file() && look.stamp().is_some_and(|stamp| stamp.size() <= MAX_BYTES);
    let paths: Vec<&BString> = looks.filter(is_small).map(|look| look.path).filter(|path| !is_library(path)).collect();
    if wrapper.is_none() && !paths.iter().any(|path| is_script(as_path(path))) {
        return None;
    }
    let mut names = BTreeSet::from(SEARCH_PATHS.map(BString::from));
    for path in paths {
        let text = std::fs::read(as_path(path)).unwrap_or_default();
        if !text.contains(&0) {
            names.extend(mentioned_variables(&text).map(BString::from));
        } else if Some(path) == wrapper {
            // A program passes `getenv` a whole string.
            let strings = text.split(|&byte| byte == 0).filter(|string| string.len() > 3);
            names
                .extend(strings.filter(|string| mentioned_variables(string).next() == Some(string)).map(BString::from));
        }
    }
    Some(names)
}

pub fn variables_fact(names: BTreeSet<BString>) -> Fact {
    Fact::Variables(Variables::new(names))
}
