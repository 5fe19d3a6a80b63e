//! Makes compilers, the assembler and the linker faster, by preloading a library that gives them huge pages.
//!
//! Whether the library can work in a program is not predicted. The command runs with it, and runs again without it
//! if the loader complains or a front end does not end well.

// `build.rs` compiles this file. It is named here so that `cargo fmt` finds it.
#[cfg(false)]
mod library;
mod workers;

use crate::bytes::AnyOf;
use crate::process::{Command, Environment, Finished, Stderr, anonymous_file, may_refuse_memory, path_for_others};
use crate::trace::{Trace, Tracer};
use bstr::ByteSlice;
use std::fs::File;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use workers::{ENDED_WELL, LOG_VARIABLE, STARTED, WORKERS, WORST_ORDINARY_STATUS};

/// It is empty on a platform that it is not written for.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/allocator.so"));
const HUGE_PAGES: &str = "/sys/kernel/mm/transparent_hugepage";

/// Copies share the library and what is learned about it.
#[derive(Clone, Debug)]
pub struct Allocator(Arc<State>);

#[derive(Debug)]
struct State {
    /// It lies in memory, since others may be able to write to the cache, and its file system may forbid programs.
    library: File,
    was_used: AtomicBool,
    was_refused: AtomicBool,
}

/// What became of a command that had the library preloaded.
struct Ran {
    finished: Finished,
    has_workers: bool,
    /// It may have ended otherwise than without the library.
    is_spoiled: bool,
}

impl Allocator {
    /// `None` where the library could not work or would not help.
    pub fn new(environment: &Environment) -> Option<Self> {
        // The library reserves far more addresses than it uses, and limits count them.
        if LIBRARY.is_empty() || has_own_wishes(environment) || may_refuse_memory() || !has_huge_pages() {
            return None;
        }
        let mut library = anonymous_file().ok()?;
        library.write_all(LIBRARY).ok()?;
        Some(Self(Arc::new(State { library, was_used: false.into(), was_refused: false.into() })))
    }

    /// `capture` runs the command, once or twice.
    pub fn run(&self, command: &Command, capture: impl Fn(&Command) -> io::Result<Finished>) -> io::Result<Finished> {
        let Ok((log_path, mut log)) = anonymous_file().and_then(|log| Ok((path_for_others(&log)?, log))) else {
            return capture(command);
        };
        let counted = self.run_preloaded(command, |mut command| {
            command.environment.set(LOG_VARIABLE.to_bytes(), log_path);
            let (finished, mut marks) = (capture(&command)?, Vec::new());
            let _ = log.read_to_end(&mut marks);
            let [started, ended_well] = [STARTED, ENDED_WELL].map(|mark| marks.find_iter(&[mark]).count());
            let is_spoiled = !finished.status.success() && (started == 0 || started != ended_well);
            Ok(Ran { finished, has_workers: started > 0, is_spoiled })
        })?;
        counted.map_or_else(|| capture(command), Ok)
    }

    /// A script or a plugin could notice the library. The first never starts with it, and the second spoils the run.
    pub fn run_traced(&self, command: &Command, tracer: &Tracer) -> io::Result<Finished> {
        let counted = self.run_preloaded(command, |command| {
            let mut strict = tracer.clone();
            strict.refuses_other_programs = true;
            let finished = strict.capture(&command, Stderr::LikeOurs)?;
            let trace = tracer.trace();
            let may_have_crashed = trace.shortage.is_some() || trace.highest_exit_code > WORST_ORDINARY_STATUS;
            let is_spoiled = !trace.has_only_known_tools() || may_have_crashed && !finished.status.success();
            Ok(Ran { finished, has_workers: has_workers(&trace), is_spoiled })
        })?;
        if let Some(finished) = counted {
            return Ok(finished);
        }
        *tracer.trace() = Trace::default();
        tracer.capture(command, Stderr::LikeOurs)
    }

    /// `None` unless the command has ended as it would have without the library.
    fn run_preloaded(
        &self,
        command: &Command,
        run: impl FnOnce(Command) -> io::Result<Ran>,
    ) -> io::Result<Option<Finished>> {
        let (Ok(library_path), false) = (path_for_others(&self.0.library), self.was_refused()) else { return Ok(None) };
        let Ran { finished, has_workers, is_spoiled } = run(command.clone().env("LD_PRELOAD", &library_path))?;
        // Every loader names the library when it complains.
        self.0.was_refused.fetch_or(finished.stderr.contains_str(&library_path), Relaxed);
        if self.was_refused() || is_spoiled || !finished.status.success() && shows_crash(&finished) {
            log::debug!("the command runs again without the allocator");
            return Ok(None);
        }
        self.0.was_used.fetch_or(has_workers, Relaxed);
        Ok(Some(finished))
    }

    /// Whether a front end has made something with it.
    pub fn was_used(&self) -> bool {
        self.0.was_used.load(Relaxed)
    }

    /// Whether a program could not load it, as one for another processor or C library cannot.
    pub fn was_refused(&self) -> bool {
        self.0.was_refused.load(Relaxed)
    }
}

/// Whether the library acts in any of the programs that ran.
pub fn has_workers(trace: &Trace) -> bool {
    trace.runs.iter().any(|(program, _)| workers::is_among(&WORKERS, program))
}

/// clang's driver catches a crash in its own process, and an older one then exits as after any error.
fn shows_crash(finished: &Finished) -> bool {
    let is_crash = |line: &[u8]| {
        line.contains_str("command failed") && !line.contains_str("linker command failed with exit code 1 ")
    };
    finished.status.code().is_none() || finished.stderr.lines().any(is_crash)
}

/// Whether the user has a library of their own preloaded, or tunes or debugs the loader or glibc's allocator.
fn has_own_wishes(environment: &Environment) -> bool {
    let names = ["LD_PRELOAD", "LD_AUDIT", "LD_DEBUG", "LD_PROFILE", "LD_TRACE_", "MALLOC_", "GLIBC_TUNABLES"];
    environment.iter().any(|(name, value)| name.starts_with_any(&names) && !value.is_empty())
}

/// Larger ones than 2 MiB would waste memory.
pub fn has_huge_pages() -> bool {
    let setting = |name: &str| std::fs::read(format!("{HUGE_PAGES}/{name}")).unwrap_or_default();
    setting("hpage_pmd_size").trim_ascii() == b"2097152" && setting("enabled").contains_any(&["[always]", "[madvise]"])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::bytes::as_bytes;

    /// Runs a program of this name, which does `fault` if the library is preloaded. Says whether that run counted.
    fn counts(name: &str, fault: &str) -> Option<bool> {
        let folder = tempfile::tempdir().unwrap();
        let (source, program) = (folder.path().join("a.c"), folder.path().join(name));
        let text = format!("int main(void) {{ if (getenv(\"LD_PRELOAD\")) {{ puts(\"with\"); {fault} }} }}");
        std::fs::write(&source, text).unwrap();
        let headers = ["-include", "stdio.h", "-include", "stdlib.h", "-include", "signal.h"];
        let build = Command::new("gcc").args(headers).args([as_bytes(&source), "-o".into(), as_bytes(&program)]);
        assert!(build.capture(Stderr::NoTerminal).unwrap().status.success());
        let command = Command::new(as_bytes(&program));
        let allocator = Allocator::new(&command.environment)?;
        let finished = allocator.run(&command, |it| it.capture(Stderr::NoTerminal)).unwrap();
        assert!(finished.status.success() || !finished.stdout.is_empty());
        Some(!finished.stdout.is_empty())
    }

    #[test]
    fn a_front_end_that_crashes_or_is_killed_runs_again_without_it() {
        let Some(true) = counts("cc1", "exit(1);") else { return assert!(!has_huge_pages()) };
        for fault in ["raise(SIGTERM);", "raise(SIGKILL);", "exit(4);"] {
            assert_eq!(counts("cc1", fault), Some(false), "{fault}");
        }
    }

    #[test]
    fn it_acts_only_in_the_programs_that_it_names() {
        let fails_with_a_large_heap =
            "extern char *sbrk(long); char *block = malloc(1 << 16); if (sbrk(0) - block > 1 << 24) exit(4);";
        let Some(true) = counts("gcc-12", fails_with_a_large_heap) else { return assert!(!has_huge_pages()) };
        assert_eq!(counts("clang-offload-bundler", fails_with_a_large_heap), Some(true));
        for name in ["cc1plus", "f951", "x86_64-linux-gnu-as", "x86_64-linux-gnu-ld.bfd", "clang++-19"] {
            assert_eq!(counts(name, fails_with_a_large_heap), Some(false), "{name}");
        }
    }
}
