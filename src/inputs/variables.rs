//! The environment variables that a program may have read. Reading one is no system call, so they are
//! found by the names that the program's text mentions.

use super::Change;
use super::text::is_word;
use crate::bytes::as_bytes;
use crate::digest::Digest;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;

/// Shells and the launcher set these anew for each command.
const NEVER: [&str; 4] = ["_", "SHLVL", "OLDPWD", "SDFG_LAUNCH_"];

/// Names, and the values that variables of those names had. Only digests are kept, as a value may be secret.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Variables {
    /// A name that ends in `_` stands for all that start so.
    names: BTreeSet<BString>,
    values: BTreeMap<BString, Digest>,
}

impl Variables {
    pub fn new(names: BTreeSet<BString>) -> Self {
        Self { values: values_of(&names, std::env::vars_os()), names }
    }

    pub(super) fn check(&self, environment: impl Iterator<Item = (OsString, OsString)>) -> Result<(), Change> {
        let now = values_of(&self.names, environment);
        let changed = now.keys().chain(self.values.keys()).find(|name| now.get(*name) != self.values.get(*name));
        changed.map_or(Ok(()), |name| Err(Change::Variable(name.clone())))
    }
}

/// Every word of a script or program that may name a variable: those in capitals, and those after a `$`.
pub fn mentioned_variables(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_part = |byte: u8| byte.is_ascii() && byte != b'$' && is_word(byte);
    let starts =
        (0..text.len()).filter(move |&at| is_part(text[at]) && !text[..at].last().is_some_and(|&byte| is_part(byte)));
    starts.filter_map(move |at| {
        let word = &text[at..at + text[at..].iter().take_while(|&&byte| is_part(byte)).count()];
        let is_expanded = text[..at].ends_with(b"$") || text[..at].ends_with(b"${");
        let is_capitals = word.len() > 1 && !word.iter().any(u8::is_ascii_lowercase);
        (word[0].is_ascii_alphabetic() && (is_expanded || is_capitals)).then_some(word)
    })
}

fn values_of(
    names: &BTreeSet<BString>,
    environment: impl Iterator<Item = (OsString, OsString)>,
) -> BTreeMap<BString, Digest> {
    let is_named = |name: &[u8], is_listed: &dyn Fn(&[u8]) -> bool| {
        is_listed(name) || name.find_iter("_").any(|at| at > 0 && is_listed(&name[..=at]))
    };
    let counted = |name: &[u8], value: &[u8]| {
        let counts = is_named(name, &|name| names.contains(name.as_bstr()))
            && !is_named(name, &|name| NEVER.iter().any(|never| never.as_bytes() == name));
        counts.then(|| (name.into(), Digest::of(value)))
    };
    environment.filter_map(|(name, value)| counted(as_bytes(&name), as_bytes(&value))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_depends_on_the_names_that_it_spells_or_builds() {
        let script = b"eval \"flags=\\$SITE_${lang}FLAGS\"; exec $real ${Mode:-fast} -O2 \"$@\" # $_";
        let environment = |pairs: &[&str]| {
            Vec::from_iter(
                pairs.iter().filter_map(|pair| pair.split_once('=')).map(|(name, value)| (name.into(), value.into())),
            )
            .into_iter()
        };
        let names = mentioned_variables(script).map(Into::into).collect();
        let variables = Variables { values: values_of(&names, environment(&["real=gcc", "OTHER=1", "_=a"])), names };
        let check = |pairs: &[&str]| variables.check(environment(pairs));
        assert_eq!(check(&["real=gcc", "OTHER=2", "exec=1", "_=b"]), Ok(()));
        assert_eq!(check(&[]), Err(Change::Variable("real".into())));
        for name in ["SITE_CFLAGS", "Mode"] {
            assert_eq!(check(&["real=gcc", &format!("{name}=")]), Err(Change::Variable(name.into())));
        }
    }
}
