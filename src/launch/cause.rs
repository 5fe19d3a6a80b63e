//! What is remembered of each source's latest misses, and what sets a new miss apart from them.

use super::cache::Cache;
use super::key::Key;
use super::plan::Plan;
use super::same_tokens::Interest;
use crate::digest::{Digest, Hasher};
use crate::journal::Cause;
use crate::store::{Entry, Kind};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

/// One source is often compiled for several targets.
const MAX_OUTPUTS: usize = 6;

#[derive(Clone, Serialize, Deserialize)]
pub struct Seen {
    pub key: Key,
    /// Absolute.
    pub output: BString,
    pub cwd: BString,
    /// Of the output, if it was stored.
    pub fingerprint: Option<Digest>,
    /// The store's count of bytes written, at the time.
    pub written: u64,
    pub pch: crate::pch::Experience,
    pub tokens: Option<Interest>,
}

/// Newest first.
#[derive(Default, Serialize, Deserialize)]
pub struct History(Vec<Seen>);

impl History {
    pub fn load(plan: &Plan, cache: &Cache) -> Self {
        cache.store.read(entry(plan)).unwrap_or_default()
    }

    pub fn save(mut self, seen: Seen, plan: &Plan, cache: &Cache) -> std::io::Result<()> {
        self.0.retain(|old| old.output != seen.output);
        self.0.insert(0, seen);
        self.0.truncate(MAX_OUTPUTS);
        cache.store.write(entry(plan), &self)
    }

    pub fn closest(&self, plan: &Plan) -> Option<&Seen> {
        let output = absolute_output(plan);
        self.0.iter().find(|seen| seen.output == output).or(self.0.first())
    }

    /// `near_miss` is what was wrong with a manifest for this very key.
    pub fn explain(&self, near_miss: Option<Cause>, plan: &Plan, key: &Key, cache: &Cache) -> Cause {
        let closest = self.closest(plan);
        let evicted = || {
            let since = cache
                .store
                .usage()
                .map_or(0, |usage| usage.written.saturating_sub(closest.map_or(0, |seen| seen.written)));
            Cause::Evicted { needed_size: since.max(plan.config.max_size) }
        };
        match (near_miss, closest) {
            (Some(Cause::Evicted { .. }), _) => evicted(),
            (Some(cause), _) => cause,
            (None, None) => Cause::FirstSeen,
            (None, Some(seen)) => match difference(seen, plan, key) {
                Some(cause) => cause,
                None if seen.fingerprint.is_none() => Cause::NotStored,
                None if cache.store.path(key.entry()).exists() => Cause::Damaged,
                None => evicted(),
            },
        }
    }
}

pub fn absolute_output(plan: &Plan) -> BString {
    crate::bytes::join(&plan.place.cwd, &plan.invocation.output)
}

fn entry(plan: &Plan) -> Entry {
    Entry { kind: Kind::Note, key: Hasher::new("history").add(plan.source_bytes()).finish() }
}

fn difference(seen: &Seen, plan: &Plan, new: &Key) -> Option<Cause> {
    let old = &seen.key;
    let shown = |text: &BString| {
        // Portable paths start inside an argument, and its words are separated by NUL.
        let mut path = BString::from(&text[text.find(b"\0\0").or(text.find(b"\0\x01")).unwrap_or(text.len())..]);
        let flag = text[..text.len() - path.len()].replace("\0", " ");
        plan.place.localize(&mut path);
        format!("{}{path}", flag.as_bstr())
    };
    let only_in = |these: &Key, those: &Key| {
        let others: foldhash::HashSet<_> = those.args.iter().collect();
        these.args.iter().filter(|arg| !others.contains(arg)).map(|(text, _)| shown(text)).take(8).collect::<Vec<_>>()
    };
    let value =
        |key: &Key, name: &str| key.variables.iter().find(|(set, _)| set == name).map(|(_, value)| value.to_string());
    let variable = old
        .variables
        .iter()
        .chain(&new.variables)
        .map(|(name, _)| name)
        .find(|name| value(old, name) != value(new, name));
    let (removed, added) = (only_in(old, new), only_in(new, old));
    let is_output = |flags: &[String]| matches!(flags, [flag] if flag.starts_with("-o"));
    if is_output(&removed) && is_output(&added) {
        Some(Cause::OutputPath)
    } else if old.args != new.args {
        Some(Cause::Flags { removed, added })
    } else if let Some(name) = variable {
        Some(Cause::Variable { name: name.clone(), from: value(old, name), to: value(new, name) })
    } else if old.compiler != new.compiler {
        Some(Cause::Compiler)
    } else if old.source != new.source {
        Some(Cause::SourceChanged)
    } else if let Some((path, _)) =
        new.named.iter().chain(&old.named).find(|file| !old.named.contains(file) || !new.named.contains(file))
    {
        Some(Cause::HeaderChanged(shown(path)))
    } else {
        (old.folder != new.folder).then(|| Cause::Folder(seen.cwd.to_string()))
    }
}
