//! What the journal says about the last build in one tree.

use super::{Finding, Level};
use crate::explain::Build;
use crate::explain::causes::by_cause;
use crate::explain::text::{Base, count};
use crate::journal::{Event, Journal, Outcome};
use crate::reason::Reason;
use std::path::Path;

pub fn last_build_in(tree: &Path, journal: &Journal) -> Build {
    let tree = tree.canonicalize().unwrap_or_else(|_| tree.to_owned());
    // CMake's own probes run below CMakeFiles.
    let is_in_tree = |event: &Event| {
        Path::new(&event.folder).strip_prefix(&tree).is_ok_and(|below| !below.iter().any(|step| step == "CMakeFiles"))
    };
    Build::last_among(|| journal.search(&tree.to_string_lossy()).filter(is_in_tree))
}

/// Gives one finding for each reason that kept compiles from the cache. It is a problem if most were uncached.
pub fn examine(tree: &Path, build: &Build) -> Vec<Finding> {
    let compiles = build.compiles().count();
    let groups = by_cause(build.compiles(), &Base::here());
    let mut by_reason = std::collections::BTreeMap::new();
    for group in &groups {
        if let Outcome::Uncached(why) = &group.events[0].outcome
            && why.reason != Reason::CompileFailed
        {
            by_reason.entry(why.reason).or_insert((why, 0)).1 += group.events.len();
        }
    }
    let is_most = 2 * by_reason.values().map(|(_, calls)| calls).sum::<usize>() > compiles;
    let (name, compiles) = (tree.display(), count(compiles, "compile"));
    let finding = |(why, calls): (&crate::reason::Declined, usize)| Finding {
        level: if is_most { Level::Problem } else { Level::Note },
        text: format!("the last build in {name} did not cache {calls} of {compiles}; such a call {why}"),
        fix: Some(fix(why.reason).to_owned()),
    };
    let mut findings: Vec<Finding> = by_reason.into_values().map(finding).collect();
    if findings.is_empty() && build.compiles().next().is_some() {
        findings.push(Finding::fine(format!("the last build in {name} had {}", build.summary())));
    }
    findings
}

fn fix(reason: Reason) -> &'static str {
    match reason {
        Reason::Disabled => "unset disable; `sdfg-launch config`, run beside the sources, shows where it is set",
        Reason::BadSetting => "correct the setting, and build again",
        Reason::CacheUnusable => super::cache::ELSEWHERE,
        Reason::OuterCache => "take the other cache out of the build's commands",
        Reason::Flag | Reason::Timing => "leave that flag out of builds that should be cached",
        Reason::Variable => "unset that variable",
        Reason::Untraceable => "see whether ptrace is permitted where the build runs",
        Reason::Limit => "raise that ulimit",
        Reason::Panic => "please report it; docs/troubleshooting.md says what to include",
        Reason::Clock => "keep those macros to one source",
        _ => "`sdfg-launch why --all` lists the sources",
    }
}
