//! The `cmake` shim: a configure with its probes served from the cache, and a first build
//! without Make in between. Everything else, and whatever is in doubt, is the real CMake's.

pub mod arguments;
mod configure;
mod direct;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hook;
mod locate;
mod presets;
#[cfg(has_tracer)]
mod probes;

pub use configure::Catcher;
pub use direct::ahead::CompileAhead;
pub use locate::{is_python_wrapper, real_cmake};

use crate::bytes::as_path;
use crate::cache::Cache;
use crate::config::Config;
use crate::journal::{Event, Outcome};
use crate::process::{self, Command};
use anyhow::{Result, anyhow};
use arguments::Request;
use bstr::BString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::time::SystemTime;

/// The settings for a project, and their cache.
struct Shim {
    config: Config,
    cache: Cache,
}

/// How a call ended that the shim did not leave to CMake.
struct Done {
    status: ExitStatus,
    sentence: String,
    saved_ms: u64,
}

/// Does what `cmake` would do, and returns its exit code.
pub fn run(mut cmake: Command, catcher: Catcher) -> u8 {
    let started = SystemTime::now();
    let request = arguments::parse(&cmake.args);
    let project = match &request {
        Request::Other => return cmake.exec(),
        Request::Configure(configure) => absolute(configure.source.as_ref()),
        Request::Build(build) => absolute(Some(&build.folder)),
        Request::Bare(_) => absolute(None),
    };
    let Some(mut shim) = Shim::open(&project) else { return cmake.exec() };
    let is_configure = matches!(request, Request::Configure(_));
    let (tree, done) = match request {
        Request::Configure(request) => {
            let tree = configure::prepare(&shim, &request, &project);
            let done = configure::run(&cmake, &mut shim, catcher);
            // After an error, CMake has yet to run.
            tree.as_deref().filter(|_| done.is_ok()).and_then(hook::remove_traces);
            (tree.unwrap_or(project), done)
        }
        Request::Build(build) => (project.clone(), direct::run(&shim, &mut cmake, &project, build.jobs)),
        Request::Bare(reason) => (project, Err(anyhow!(reason))),
        Request::Other => unreachable!("it has become CMake"),
    };
    process::die_if_interrupted();
    shim.finish(started, &tree, &done);
    drop(shim);
    match done {
        Ok(done) => process::exit_code(done.status),
        Err(_) if is_configure => configure_bare(&cmake, &tree),
        Err(_) => cmake.exec(),
    }
}

/// CMake runs as our child, so that the hook can be removed from a tree whose configure ends early.
fn configure_bare(cmake: &Command, tree: &Path) -> u8 {
    let Ok(child) = cmake.start() else { return cmake.exec() };
    let ended = process::wait(child);
    hook::remove_traces(tree);
    process::die_if_interrupted();
    ended.map_or(1, |(status, _)| process::exit_code(status))
}

fn absolute(folder: Option<&BString>) -> PathBuf {
    let folder = folder.map_or(Path::new("."), |folder| as_path(folder));
    std::path::absolute(folder).unwrap_or_default().components().collect()
}

impl Shim {
    /// `None` if the launcher is switched off or cannot work; the compiles then say why.
    fn open(project: &Path) -> Option<Self> {
        let config = Config::load(project).inspect_err(|error| log::warn!("{error:#}")).ok()?;
        if config.disable {
            return None;
        }
        let cache = Cache::open(&config).inspect_err(|error| log::warn!("cannot use the cache: {error}")).ok()?;
        Some(Self { config, cache })
    }

    fn finish(&self, started: SystemTime, tree: &Path, done: &Result<Done>) {
        self.cache.settle();
        let sentence = match done {
            Ok(done) => done.sentence.clone(),
            Err(reason) => format!("ran CMake bare: {reason:#}"),
        };
        log::debug!("{sentence}");
        let mut event = Event::since(started, tree.display().to_string(), Outcome::Cmake(sentence));
        match done {
            Ok(done) => event.saved_ms = done.saved_ms,
            Err(_) => event.wall_ms = 0,
        }
        self.cache.journal().append(&event);
    }
}
