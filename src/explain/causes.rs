//! Compiles that were not hits, grouped by cause and ranked by the time that they took.

use super::Build;
use super::build::is_compile;
use super::text::{Base, count, duration};
use crate::journal::{Cause, Event, Outcome, PchUse, Via};
use crate::reason::pch::NoPch;
use foldhash::HashMap;
use std::cmp::Reverse;

pub struct Group<'a> {
    pub text: String,
    /// The calls with this cause, the slowest first.
    pub events: Vec<&'a Event>,
    pub lost_ms: u64,
}

impl<'a> Group<'a> {
    /// Lists each source once, the slowest first.
    pub fn sources(&self) -> Vec<&'a str> {
        let mut seen = foldhash::HashSet::default();
        let sources = self.events.iter().map(|event| &*event.source);
        sources.filter(|source| !source.is_empty() && seen.insert(*source)).collect()
    }

    /// Returns a text such as "212 misses, 34 s". A call that became the compiler was not timed.
    pub fn cost(&self) -> String {
        let calls = match self.events[0].outcome {
            Outcome::Miss(_) => count(self.events.len(), "miss"),
            _ => format!("{} uncached", self.events.len()),
        };
        if self.lost_ms == 0 { calls } else { format!("{calls}, {}", duration(self.lost_ms)) }
    }
}

pub fn by_cause<'a>(events: impl Iterator<Item = &'a Event>, base: &Base) -> Vec<Group<'a>> {
    let mut groups = group(events, |event| match &event.outcome {
        Outcome::Hit(_) => None,
        // These causes have other details for each compile but one fix, so each kind is one group.
        Outcome::Miss(Cause::Evicted { .. } | Cause::Folder(_) | Cause::FixedFolder(_)) => Some(kind(&event.outcome)),
        outcome => Some(describe(outcome, base)),
    });
    for group in &mut groups {
        let needed_size = |event: &&&Event| match event.outcome {
            Outcome::Miss(Cause::Evicted { needed_size }) => needed_size,
            _ => 0,
        };
        let example = group.events.iter().rev().max_by_key(needed_size).unwrap_or(&group.events[0]);
        group.text = describe(&example.outcome, base);
    }
    groups
}

pub fn without_pch(build: &Build) -> Vec<Group<'_>> {
    group(build.compiles(), |event| match &event.pch {
        Some(PchUse::Unused(why)) => Some(why.to_string()),
        _ => None,
    })
}

pub fn stayed_here(build: &Build) -> Vec<Group<'_>> {
    group(build.compiles(), |event| event.why_it_stayed().map(String::from))
}

/// A compile is in one group for each technique that passed it over.
pub fn passed_over(build: &Build) -> Vec<Group<'_>> {
    let all = build.compiles().flat_map(|event| &event.passed_over);
    let techniques = std::collections::BTreeSet::from_iter(all.map(|passed| &passed.technique));
    let by_reason = |technique: &String| {
        group(build.compiles(), |event| {
            let passed = event.passed_over.iter().find(|passed| passed.technique == *technique)?;
            Some(format!("{technique}: {}", passed.reason))
        })
    };
    techniques.into_iter().flat_map(by_reason).collect()
}

/// How many misses had no PCH to use yet, if they are many, slow, and most of the build's misses.
pub fn would_gain_from_broad_pch(build: &Build) -> Option<usize> {
    let waiting = without_pch(build)
        .into_iter()
        .find(|group| group.events[0].pch == Some(PchUse::Unused(NoPch::NotYet.into())))?;
    let compiles = waiting.events.len();
    (compiles >= 8 && 2 * compiles as u64 > build.totals.misses && waiting.lost_ms >= 5000).then_some(compiles)
}

pub fn other_calls(build: &Build) -> Vec<Group<'_>> {
    group(build.events.iter().filter(|event| !is_compile(event)), |event| match &event.outcome {
        Outcome::Uncached(why) => Some(why.reason.describe().to_owned()),
        _ => None,
    })
}

pub fn by_header<'a>(events: impl Iterator<Item = &'a Event>, base: &Base) -> Vec<Group<'a>> {
    group(events, |event| match &event.outcome {
        Outcome::Miss(Cause::HeaderChanged(path) | Cause::HeaderRemoved(path) | Cause::HeaderAppeared { path, .. }) => {
            Some(base.shorten(path))
        }
        _ => None,
    })
}

fn group<'a>(events: impl Iterator<Item = &'a Event>, text: impl Fn(&Event) -> Option<String>) -> Vec<Group<'a>> {
    let mut by_text: HashMap<String, Vec<&Event>> = HashMap::default();
    for (text, event) in events.filter_map(|event| Some((text(event)?, event))) {
        by_text.entry(text).or_default().push(event);
    }
    let groups = by_text.into_iter().map(|(text, mut events)| {
        events.sort_by_key(|event| Reverse(event.wall_ms));
        Group { text, lost_ms: events.iter().fold(0, |sum, event| event.wall_ms.saturating_add(sum)), events }
    });
    let mut groups: Vec<Group> = groups.collect();
    groups.sort_by(|a, b| (b.lost_ms, b.events.len(), &a.text).cmp(&(a.lost_ms, a.events.len(), &b.text)));
    groups
}

pub fn describe(outcome: &Outcome, base: &Base) -> String {
    match outcome {
        Outcome::Hit(Via::Direct) => "from the cache".to_owned(),
        Outcome::Hit(Via::OtherCheckout) => "from another checkout".to_owned(),
        Outcome::Hit(Via::Preprocessed) => "what changed does not reach the compiler".to_owned(),
        Outcome::Hit(Via::Remote) => "from the remote".to_owned(),
        Outcome::Miss(cause) => {
            let mut cause = cause.clone();
            cause.paths_mut().into_iter().for_each(|path| *path = base.shorten(path));
            cause.to_string()
        }
        Outcome::Uncached(why) => why.to_string(),
        Outcome::Cmake(sentence) => sentence.clone(),
        Outcome::Zeroed => "the statistics were zeroed".to_owned(),
    }
}

pub fn label(outcome: &Outcome) -> &'static str {
    match outcome {
        Outcome::Hit(_) => "hit",
        Outcome::Miss(_) => "miss",
        Outcome::Uncached(_) => "uncached",
        Outcome::Cmake(_) => "cmake",
        Outcome::Zeroed => "zeroed",
    }
}

/// A name for scripts, such as `header_changed`: the one that the journal uses.
pub fn kind(outcome: &Outcome) -> String {
    let value = match outcome {
        Outcome::Hit(via) => serde_json::json!(via),
        Outcome::Miss(cause) => serde_json::json!(cause),
        Outcome::Uncached(why) => serde_json::json!(why.reason),
        Outcome::Cmake(_) | Outcome::Zeroed => label(outcome).into(),
    };
    let tag = value.as_object().and_then(|variant| variant.keys().next().map(String::as_str));
    tag.or(value.as_str()).unwrap_or_default().to_owned()
}
