//! The answers of `why`, about a build or about one source, as text and as JSON.

use super::Build;
use super::causes::{self, Group, describe, kind, label};
use super::text::{Base, DOUBTFUL, FAINT, GOOD, Paint, STRONG, ago, count, duration, printable, seconds, tidy};
use crate::journal::{Event, Journal, Outcome, PchUse};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::io::{Result, Write};
use std::path::Path;

pub struct Printer<'a> {
    pub out: &'a mut dyn Write,
    pub paint: Paint,
    pub base: Base,
    /// Every cause and source, and not only the costliest.
    pub all: bool,
}

/// What is on record about one source.
pub struct History {
    source: String,
    latest: Event,
    /// The latest call that was not a hit.
    miss: Option<Event>,
}

/// That of the file at `path`, or else those of all sources whose paths end with it.
pub fn histories(journal: &Journal, path: &Path) -> Vec<History> {
    let absolute = tidy(&std::path::absolute(path).unwrap_or_default());
    let (real, ending) = (path.canonicalize().ok(), tidy(path));
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    let mut found: BTreeMap<_, History> = BTreeMap::new();
    for event in journal.search(&name).filter(|event| Path::new(&event.source).ends_with(&*name)) {
        let source = tidy(Path::new(&event.source));
        let new = || History { source: source.display().to_string(), latest: event.clone(), miss: None };
        let history = found.entry(source.clone()).or_insert_with(new);
        if history.miss.is_none() && !matches!(event.outcome, Outcome::Hit(_)) {
            history.miss = Some(event);
        }
    }
    // The journal's paths are lossy text.
    let [absolute, ending] = [absolute, ending].map(|path| path.display().to_string());
    let is_same =
        |source: &Path| source == Path::new(&absolute) || (real.is_some() && source.canonicalize().ok() == real);
    let has_same = found.keys().any(|source| is_same(source));
    found.retain(|source, _| if has_same { is_same(source) } else { source.ends_with(&ending) });
    let mut histories: Vec<History> = found.into_values().collect();
    histories.sort_by_key(|history| std::cmp::Reverse(history.latest.start_ms));
    histories
}

/// What to say when there is no history: people also ask about headers.
pub fn without_history(journal: &Journal, path: &Path) -> String {
    let events: Vec<Event> = journal.search(&path.file_name().unwrap_or_default().to_string_lossy()).collect();
    let headers = causes::by_header(events.iter(), &Base::default());
    match headers.iter().find(|header| Path::new(&header.text).ends_with(tidy(path))) {
        Some(header) => format!("{} is not a source, but its changes caused {}", path.display(), header.cost()),
        None => {
            // A call can be declined before its source is known, as one that compiles and links is.
            let hint = match journal.newest_first().next() {
                Some(Event { source, outcome: Outcome::Uncached(why), .. }) if source.is_empty() => {
                    format!("the latest call was not cached, as it {why}")
                }
                _ => "`sdfg-launch why` lists the last build".to_owned(),
            };
            format!("no compile of {} is on record; {hint}", path.display())
        }
    }
}

impl Printer<'_> {
    pub fn build(&mut self, title: &str, build: &Build) -> Result<()> {
        let title = self.paint.apply(STRONG, title);
        let took = duration(build.end_ms() - build.start_ms());
        writeln!(self.out, "{title} (ended {}, took {took}): {}", ago(build.end_ms()), build.summary())?;
        let groups = causes::by_cause(build, &self.base);
        let limit = self.limit(12);
        for group in groups.iter().take(limit) {
            let cost = self.paint.apply(DOUBTFUL, &group.cost());
            writeln!(self.out, "\n{cost}: {}", printable(&group.text))?;
            self.sources(group)?;
        }
        if let Some(rest) = groups.get(limit..).filter(|rest| !rest.is_empty()) {
            let lost = duration(rest.iter().fold(0, |sum, group| group.lost_ms.saturating_add(sum)));
            writeln!(self.out, "\n{}, {lost}: see --all", count(rest.len(), "more cause"))?;
        }

        let (used, saved) = (build.totals.pch_uses, duration(build.totals.saved_by_pch_ms));
        let used = (used > 0).then(|| format!("used by {}, which saved {saved}", count(used, "compile")));
        let unused = causes::without_pch(build);
        let unused = unused.iter().map(|group| format!("not used by {}: {}", group.events.len(), group.text));
        self.section("Precompiled headers", used.into_iter().chain(unused).collect())?;
        let cmake = build.events.iter().rev().filter(|event| matches!(event.outcome, Outcome::Cmake(_)));
        let cmake = cmake
            .map(|event| format!("{}: {}", self.base.shorten(&event.source), describe(&event.outcome, &self.base)));
        self.section("CMake", cmake.collect())?;
        let others = causes::other_calls(build);
        let others = others.iter().map(|group| format!("{}: {}", count(group.events.len(), "call"), group.text));
        self.section("Not compiles, so never cached", others.collect())
    }

    pub fn histories(&mut self, histories: &[History]) -> Result<()> {
        let limit = self.limit(5);
        for history in histories.iter().take(limit) {
            writeln!(self.out, "{}", self.paint.apply(STRONG, &self.base.shorten(&history.source)))?;
            self.event(&history.latest)?;
            history.miss.iter().filter(|miss| **miss != history.latest).try_for_each(|miss| self.event(miss))?;
        }
        match histories.len().saturating_sub(limit) {
            0 => Ok(()),
            more => writeln!(self.out, "{} of this name: see --all", count(more, "more source")),
        }
    }

    fn event(&mut self, event: &Event) -> Result<()> {
        let (style, time) = match event.outcome {
            Outcome::Hit(_) => (GOOD, format!(", saved {}", duration(event.saved_ms))),
            _ if event.wall_ms == 0 => (DOUBTFUL, String::new()),
            _ => (DOUBTFUL, format!(", took {}", duration(event.wall_ms))),
        };
        let (label, when) = (self.paint.apply(style, label(&event.outcome)), ago(event.end_ms()));
        writeln!(self.out, "  {label} ({when}{time}): {}", printable(&describe(&event.outcome, &self.base)))?;
        match &event.pch {
            Some(PchUse::Used(name)) => {
                writeln!(self.out, "    PCH used: {}, which saved {}", printable(name), duration(event.saved_ms))
            }
            Some(PchUse::Unused(why)) => writeln!(self.out, "    no PCH: {}", printable(why)),
            None => Ok(()),
        }
    }

    fn sources(&mut self, group: &Group) -> Result<()> {
        let sources = sources(group);
        let mut names: Vec<String> = sources.iter().take(self.limit(3)).map(|path| self.base.shorten(path)).collect();
        if names.len() < sources.len() {
            names.push(format!("and {} more", sources.len() - names.len()));
        }
        names.iter().try_for_each(|name| writeln!(self.out, "    {}", self.paint.apply(FAINT, name)))
    }

    fn section(&mut self, title: &str, lines: Vec<String>) -> Result<()> {
        if !lines.is_empty() {
            writeln!(self.out, "\n{}", self.paint.apply(STRONG, title))?;
        }
        let limit = self.limit(5);
        lines.iter().take(limit).try_for_each(|line| writeln!(self.out, "    {}", printable(line)))?;
        if lines.len() > limit { writeln!(self.out, "    and {} more", lines.len() - limit) } else { Ok(()) }
    }

    fn limit(&self, usual: usize) -> usize {
        if self.all { usize::MAX } else { usual }
    }
}

/// Each once, the slowest first.
fn sources<'a>(group: &Group<'a>) -> Vec<&'a str> {
    let mut seen = foldhash::HashSet::default();
    group
        .events
        .iter()
        .map(|event| &*event.source)
        .filter(|source| !source.is_empty() && seen.insert(*source))
        .collect()
}

pub fn build_json(build: &Build) -> Value {
    let cause = |group: &Group| {
        let outcome = &group.events[0].outcome;
        json!({
            "outcome": label(outcome),
            "kind": kind(outcome),
            "text": group.text,
            "count": group.events.len(),
            "seconds": seconds(group.lost_ms),
            "sources": sources(group),
        })
    };
    let counted = |group: &Group| json!({"text": group.text, "count": group.events.len()});
    let cmake = build.events.iter().filter(|event| matches!(event.outcome, Outcome::Cmake(_)));
    json!({
        "start_ms": build.start_ms(),
        "seconds": seconds(build.end_ms() - build.start_ms()),
        "hits": build.totals.hits,
        "misses": build.totals.misses,
        "uncached": build.totals.uncached,
        "saved_seconds": seconds(build.totals.saved_ms()),
        "causes": Value::from_iter(causes::by_cause(build, &Base::default()).iter().map(cause)),
        "pch_uses": build.totals.pch_uses,
        "without_pch": Value::from_iter(causes::without_pch(build).iter().map(counted)),
        "cmake": Value::from_iter(cmake.map(event_json)),
        "other_calls": Value::from_iter(causes::other_calls(build).iter().map(counted)),
    })
}

pub fn histories_json(histories: &[History]) -> Value {
    let one = |History { source, latest, miss }: &History| json!({"source": source, "latest": event_json(latest), "latest_miss": miss.as_ref().map(event_json)});
    json!({"sources": Value::from_iter(histories.iter().map(one))})
}

pub(super) fn event_json(event: &Event) -> Value {
    json!({
        "source": event.source,
        "start_ms": event.start_ms,
        "seconds": seconds(event.wall_ms),
        "saved_seconds": seconds(event.saved_ms),
        "outcome": label(&event.outcome),
        "kind": kind(&event.outcome),
        "text": describe(&event.outcome, &Base::default()),
        "pch": event.pch,
    })
}
