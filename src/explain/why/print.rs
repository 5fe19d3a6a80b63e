//! The answers as text.

use super::History;
use crate::config::{Config, PchMode, Relocate};
use crate::explain::Build;
use crate::explain::causes::{self, Group, describe, label};
use crate::explain::text::{Base, FAINT, GOOD, Paint, STRONG, WARNING, ago, count, duration, printable};
use crate::journal::{Cause, Event, Outcome, PchUse};
use std::io::{Result, Write};

pub struct Printer<'a> {
    pub out: &'a mut dyn Write,
    pub paint: Paint,
    pub base: Base,
    /// Today's settings, which may have followed the advice since the build.
    pub config: &'a Config,
    /// Whether to print every cause and source, and not only the costliest.
    pub all: bool,
}

impl Printer<'_> {
    pub fn build(&mut self, title: &str, build: &Build) -> Result<()> {
        let title = self.paint.apply(STRONG, title);
        let took = duration(build.end_ms() - build.start_ms());
        writeln!(self.out, "{title} (ended {}, took {took}): {}", ago(build.end_ms()), build.summary())?;
        let groups = causes::by_cause(build.compiles(), &self.base);
        let limit = self.limit(12);
        for group in groups.iter().take(limit) {
            let cost = self.paint.apply(WARNING, &group.cost());
            writeln!(self.out, "\n{cost}: {}", self.cause(&group.text))?;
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
        if self.config.pch != PchMode::Broad
            && let Some(compiles) = causes::would_gain_from_broad_pch(build)
        {
            let advice = "pch=broad makes such builds faster; docs/pch.md says what it can change";
            writeln!(self.out, "    {compiles} compiles parsed their headers without a PCH. {advice}.")?;
        }
        self.links_and_probes(build)?;
        let techniques = build.techniques().into_iter().map(|(name, results)| format!("{name} {results}"));
        let techniques = Vec::from_iter(techniques).join(", ");
        self.section("Results by technique", Vec::from_iter(Some(techniques).filter(|line| !line.is_empty())))?;
        let passed_over = causes::passed_over(build);
        let passed_over =
            passed_over.iter().map(|group| format!("{} without {}", count(group.events.len(), "compile"), group.text));
        self.section("Techniques that were not used", passed_over.collect())?;
        let cmake = build.events.iter().rev().filter(|event| matches!(event.outcome, Outcome::Cmake(_)));
        let cmake = cmake
            .map(|event| format!("{}: {}", self.base.shorten(&event.source), describe(&event.outcome, &self.base)));
        self.section("CMake", cmake.collect())?;
        let others = causes::other_calls(build);
        let others = others.iter().map(|group| format!("{}: {}", count(group.events.len(), "call"), group.text));
        self.section("Other calls that were not cached", others.collect())
    }

    fn links_and_probes(&mut self, build: &Build) -> Result<()> {
        let tally = |hits: u64, misses: u64| {
            (hits + misses > 0).then(|| format!("{}, {}", count(hits, "hit"), count(misses, "miss")))
        };
        let line = |group: &Group| {
            let outputs = group.sources();
            let first = outputs.first().map(|output| self.base.shorten(output)).unwrap_or_default();
            let more = if outputs.len() > 1 { format!(" and {} more", outputs.len() - 1) } else { String::new() };
            format!("{}: {} ({first}{more})", group.cost(), group.text)
        };
        let totals = &build.totals;
        let causes = causes::by_cause(build.links(), &self.base);
        self.section(
            "Links",
            tally(totals.link_hits, totals.link_misses).into_iter().chain(causes.iter().map(line)).collect(),
        )?;
        self.section("Probes", Vec::from_iter(tally(totals.probe_hits, totals.probe_misses)))
    }

    pub fn histories(&mut self, histories: &[History]) -> Result<()> {
        let limit = self.limit(5);
        for history in histories.iter().take(limit) {
            writeln!(self.out, "{}", self.paint.apply(STRONG, &self.base.shorten(&history.source)))?;
            self.event(&history.latest)?;
            if let Some(miss) = &history.miss
                && *miss != history.latest
            {
                self.event(miss)?;
            }
        }
        match histories.len().saturating_sub(limit) {
            0 => Ok(()),
            more => writeln!(self.out, "{} of this name: see --all", count(more, "more source")),
        }
    }

    fn event(&mut self, event: &Event) -> Result<()> {
        let (style, time) = match event.outcome {
            Outcome::Hit(_) => (GOOD, format!(", saved {}", duration(event.saved_ms))),
            _ if event.wall_ms == 0 => (WARNING, String::new()),
            _ => (WARNING, format!(", took {}", duration(event.wall_ms))),
        };
        let (label, when) = (self.paint.apply(style, label(&event.outcome)), ago(event.end_ms()));
        writeln!(self.out, "  {label} ({when}{time}): {}", self.cause(&describe(&event.outcome, &self.base)))?;
        if !event.techniques.is_empty() {
            writeln!(self.out, "    made with: {}", printable(&event.techniques.join(", ")))?;
        }
        for passed in &event.passed_over {
            writeln!(self.out, "    without {}: {}", printable(&passed.technique), printable(&passed.reason))?;
        }
        match &event.pch {
            Some(PchUse::Used(name)) => {
                writeln!(self.out, "    PCH used: {}, which saved {}", printable(name), duration(event.saved_ms))
            }
            Some(PchUse::Unused(why)) => writeln!(self.out, "    no PCH: {}", printable(&why.to_string())),
            None => Ok(()),
        }
    }

    fn sources(&mut self, group: &Group) -> Result<()> {
        let sources = group.sources();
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

    fn cause(&self, text: &str) -> String {
        let is_advice_taken = self.config.relocate != Relocate::Off;
        printable(if is_advice_taken { text.trim_end_matches(Cause::RELOCATE_ADVICE) } else { text })
    }

    fn limit(&self, usual: usize) -> usize {
        if self.all { usize::MAX } else { usual }
    }
}
