//! Checks for what goes wrong silently, each with its fix.

mod cache;
mod ccache;
mod farm;
mod path;
mod pch;
mod record;
mod tree;

use crate::config::{self, Config};
use crate::explain::Build;
use crate::journal::Journal;
use crate::process::BUILD_VARIABLE;
use crate::store::Store;
use std::path::Path;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Fine,
    /// This may be what the user wants.
    Note,
    Problem,
}

pub struct Finding {
    pub level: Level,
    pub text: String,
    pub fix: Option<String>,
}

impl Finding {
    fn fine(text: impl Into<String>) -> Self {
        Self { level: Level::Fine, text: text.into(), fix: None }
    }

    fn note(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Note, text: text.into(), fix: Some(fix.into()) }
    }

    fn problem(text: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { level: Level::Problem, ..Self::note(text, fix) }
    }
}

/// Without `build_dir`, a build tree in `here` or in its `build` folder is checked.
pub fn examine(here: &Path, build_dir: Option<&Path>) -> Vec<Finding> {
    let config = Config::load(here);
    let mut findings = settings(&config);
    let store = config.as_ref().ok().map(Store::open);
    let nearby = [here.to_owned(), here.join("build")].into_iter().find(|folder| tree::is_generated(folder));
    let mut about_tree = Vec::new();
    if let Some(tree) = build_dir.or(nearby.as_deref()) {
        let build = match &store {
            Some(Ok(store)) => record::last_build_in(tree, &Journal(&store.folder)),
            _ => Build::new([]),
        };
        about_tree.extend(tree::examine(tree, &build).into_iter().chain(record::examine(tree, &build)));
    }
    findings.extend(path::shims(about_tree.is_empty() && !is_under_run()));
    findings.extend(path::other_caches(config.as_ref().ok()));
    findings.extend(about_tree);
    findings.push(tracing());
    let (Ok(config), Some(store)) = (config, store) else { return findings };
    findings.extend(ccache::examine(&config));
    match store {
        Ok(store) => findings.extend(cache::examine(&config, &store)),
        Err(error) => findings.push(Finding::problem(format!("the cache cannot be used: {error}"), cache::ELSEWHERE)),
    }
    findings.extend(pch::examine(&config));
    findings.extend(farm::examine(&config));
    findings
}

fn tracing() -> Finding {
    if crate::trace::is_permitted() {
        return Finding::fine("ptrace is permitted");
    }
    Finding::note(
        "ptrace is not permitted, so links, probes, Fortran, modules, wrappers and unknown flags are not cached",
        "leave any debugger or tracer; in a container, allow ptrace; see that kernel.yama.ptrace_scope is 0 or 1",
    )
}

fn is_under_run() -> bool {
    std::env::var_os(BUILD_VARIABLE).is_some_and(|name| !name.is_empty())
}

fn settings(config: &anyhow::Result<Config>) -> Vec<Finding> {
    let misspelled = config::misspelled_variables().into_iter();
    let mut findings: Vec<_> =
        misspelled.map(|text| Finding::problem(text, "rename the variable or unset it")).collect();
    let unset = |name| format!("unset {name}; `sdfg-launch config` shows where it is set");
    match config {
        Err(error) => findings.push(Finding::problem(format!("{error:#}"), "correct it; until then nothing is cached")),
        Ok(config) if config.disable => {
            findings.push(Finding::problem("disable is set, so nothing is cached", unset("disable")))
        }
        Ok(config) if config.recache => {
            findings.push(Finding::problem("recache is set, so nothing hits", unset("recache")))
        }
        Ok(config) if config.read_only => {
            findings.push(Finding::note("read_only is set, so nothing is stored", unset("read_only")))
        }
        Ok(_) if findings.is_empty() => findings.push(Finding::fine("the settings are valid")),
        Ok(_) => {}
    }
    findings
}
