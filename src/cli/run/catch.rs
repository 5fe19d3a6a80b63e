//! What becomes of each program that a build starts. A compiler or CMake is replaced by the launcher, a
//! program that may start one is followed, and any other is let go.

use super::inspect::{Traits, looks_for_debugger};
use super::names;
use crate::bytes::{as_bytes, as_path, concat, split_path};
use crate::cmake::arguments::{self, Request};
use crate::cmake::is_python_wrapper;
use crate::compiler::{is_binutil, is_binutil_file, is_compiler_file, may_compile};
use crate::process::{carried, is_other_cache};
use crate::trace::tracee::{Exec, Next};
use bstr::{BString, ByteSlice};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The launcher's `argv[0]` when it takes a compiler's place. The launcher's `Call` reads it.
const CAUGHT: &[u8] = b"via-sdfg-launch";

/// What a program turned out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The launcher has the call, by our doing or by the build's.
    Launcher,
    BuildTool,
    Followed,
    /// It is let go, and is no compile: a query, a link, a configure or a background job.
    NoCompile,
    /// It is let go, and whatever it compiles is missed.
    Unknown,
    /// As `Unknown`, and it would notice a tracer even if that left its children alone.
    Untraceable,
    /// Another `run`, which needs ptrace for itself.
    NestedRun,
}

impl Verdict {
    pub fn next(self) -> Next {
        if matches!(self, Self::BuildTool | Self::Followed) { Next::Follow } else { Next::Release }
    }
}

/// Device, inode and time of change.
type FileId = (u64, u64, i64, i64);

fn file_id(status: &Metadata) -> FileId {
    (status.dev(), status.ino(), status.ctime(), status.ctime_nsec())
}

#[derive(Default)]
pub struct Catcher {
    launcher: PathBuf,
    /// More names to follow, from the command line.
    also_followed: Vec<BString>,
    is_for_wrapper: bool,
    /// Whether the launcher is what runs in the command's own process. It may become a wrapper or a bare compiler,
    /// and is not put in their place again.
    root_is_launcher: bool,
    traits: HashMap<FileId, Traits>,
    is_tool: HashMap<FileId, bool>,
    /// The processes that have been the `cmake` shim, by id and start time. The shim may become CMake again.
    shims: HashSet<(i32, BString)>,
}

impl Catcher {
    pub fn new(also_followed: Vec<BString>) -> Self {
        Self { launcher: std::env::current_exe().unwrap_or_default(), also_followed, ..Self::default() }
    }

    pub fn for_wrapper() -> Self {
        Self { is_for_wrapper: true, root_is_launcher: true, ..Self::new(Vec::new()) }
    }

    pub fn judge(&mut self, exec: &Exec) -> io::Result<Verdict> {
        let (name, program) = (split_path(&exec.path).1, split_path(&exec.program).1);
        let is_launcher = program == b"sdfg-launch" || exec.program == as_bytes(&self.launcher);
        let was_launcher = exec.is_root && std::mem::replace(&mut self.root_is_launcher, is_launcher);
        if is_launcher {
            return self.judge_launcher(exec, was_launcher);
        }
        let is_followed =
            names::is_followed(program) || self.also_followed.iter().any(|more| more == program || more == name);
        // `llvm-ranlib` is a link to `llvm-ar`, which acts by its name.
        let has_driver_name = names::is_driver(name) || names::is_driver(program) && !is_binutil(program);
        let is_cmake = name == b"cmake" && !exec.args.is_empty();
        if !is_followed && !has_driver_name && !is_cmake && !exec.is_root {
            return Ok(Verdict::Unknown);
        }
        let traits = self.traits_of(exec)?;
        if traits.is_sanitized || preloads_sanitizer(&exec.environment) {
            return Ok(Verdict::Untraceable);
        }
        if is_cmake && let Some(verdict) = self.catch_cmake(exec)? {
            return Ok(verdict);
        }
        if has_driver_name && !was_launcher && has_own_name(exec) && self.may_be_tool(exec)? {
            return self.catch_tool(exec);
        }
        if traits.calls_ptrace || !is_followed && looks_for_debugger(File::open(exec.tracee.file("exe"))?) {
            return Ok(Verdict::Untraceable);
        }
        if is_other_cache(as_path(&exec.program)) {
            return Ok(Verdict::Unknown);
        }
        Ok(if names::is_build_tool(program) { Verdict::BuildTool } else { Verdict::Followed })
    }

    /// The launcher traces compilers and configures itself. Only the shim's builds need us.
    fn judge_launcher(&mut self, exec: &Exec, was_launcher: bool) -> io::Result<Verdict> {
        let cmake_at = exec.args.iter().take(2).position(|word| split_path(word).1 == b"cmake");
        let was_shim = cmake_at.is_some() && !self.shims.insert(process_id(exec)?);
        let lost = lost_variables(exec)?;
        if !lost.is_empty() && !was_launcher && !was_shim {
            exec.exec_again(&lost)?;
        }
        if let Some(at) = cmake_at {
            return Ok(verdict_on_shim(&arguments::parse(&exec.args[at + 1..])));
        }
        Ok(match &exec.args[..] {
            [_, command, ..] if command == "run" => Verdict::NestedRun,
            [name, option, ..] if name == CAUGHT || option == "--background" => Verdict::NoCompile,
            _ => Verdict::Launcher,
        })
    }

    fn catch_cmake(&mut self, exec: &Exec) -> io::Result<Option<Verdict>> {
        let request = arguments::parse(&exec.args[1..]);
        // A script may do anything before it starts CMake, which is caught then. PyPI's only costs time.
        if request == Request::Other
            || exec.is_script() && !is_python_wrapper(&fs::read(exec.tracee.locate(&exec.path))?)
            || !self.shims.insert(process_id(exec)?)
        {
            return Ok(None);
        }
        exec.exec_instead(as_bytes(&self.launcher), &[&path_of(exec)], &lost_variables(exec)?)?;
        Ok(Some(verdict_on_shim(&request)))
    }

    fn catch_tool(&mut self, exec: &Exec) -> io::Result<Verdict> {
        let args = &exec.args[1..];
        let compiles = may_compile(args).is_ok();
        // A call with no file to work on, such as `--version`, is cheapest left alone.
        if !compiles && args.iter().all(|arg| arg.starts_with(b"-")) {
            return Ok(Verdict::NoCompile);
        }
        self.root_is_launcher |= exec.is_root;
        let first_args = [CAUGHT, &path_of(exec), &exec.args[0]];
        exec.exec_instead(as_bytes(&self.launcher), &first_args, &lost_variables(exec)?)?;
        Ok(if compiles { Verdict::Launcher } else { Verdict::NoCompile })
    }

    /// Whether the launcher should have a look at a program that is named like a compiler or an archiver.
    fn may_be_tool(&mut self, exec: &Exec) -> io::Result<bool> {
        // The launcher skips ccache. A wrapper's tracer is new for each compile, so it leaves the reading of files
        // to the launcher, which remembers them, and runs what is no compiler as another wrapper.
        if is_other_cache(as_path(&exec.program)) || self.is_for_wrapper && !exec.is_script() {
            return Ok(true);
        }
        let path = exec.tracee.locate(&exec.path);
        let check: fn(&Path) -> bool = if is_binutil(&exec.path) { is_binutil_file } else { is_compiler_file };
        Ok(*self.is_tool.entry(file_id(&path.metadata()?)).or_insert_with(|| check(&path)))
    }

    fn traits_of(&mut self, exec: &Exec) -> io::Result<Traits> {
        let file = File::open(exec.tracee.file("exe"))?;
        Ok(*self.traits.entry(file_id(&file.metadata()?)).or_insert_with(|| Traits::of(file)))
    }
}

fn verdict_on_shim(request: &Request) -> Verdict {
    match request {
        Request::Configure(_) => Verdict::NoCompile,
        Request::Build(_) => Verdict::BuildTool,
        Request::Bare(_) | Request::Other => Verdict::Followed,
    }
}

/// Whether the launcher, given the path and the arguments, would start just what has been started. Under an
/// emulator or another `argv[0]`, the first argument is not the compiler's name.
fn has_own_name(exec: &Exec) -> bool {
    exec.args.first().is_some_and(|first| split_path(first).1 == split_path(&exec.path).1)
        && !exec.path.starts_with(b"/proc/")
        && !exec.path.starts_with(b"/dev/fd/")
}

/// Another user gets none, as they may hold our passwords.
fn lost_variables(exec: &Exec) -> io::Result<Vec<BString>> {
    let lost = carried::lost_from(&exec.environment);
    if !lost.is_empty() && exec.tracee.file("").metadata()?.uid() != rustix::process::geteuid().as_raw() {
        return Ok(Vec::new());
    }
    Ok(lost)
}

/// With a slash, so that nobody looks for it on PATH.
fn path_of(exec: &Exec) -> BString {
    if exec.path.contains(&b'/') { exec.path.clone() } else { concat(&[b"./", &exec.path]) }
}

fn preloads_sanitizer(environment: &[BString]) -> bool {
    let mut preloaded = environment.iter().filter_map(|variable| variable.strip_prefix(b"LD_PRELOAD="));
    preloaded.any(|libraries| libraries.contains_str("san.so") || libraries.contains_str("libclang_rt."))
}

/// An id comes round again, but not with the same start time, which is field 22 of `stat`.
fn process_id(exec: &Exec) -> io::Result<(i32, BString)> {
    let status = fs::read(exec.tracee.file("stat"))?;
    let after_name = status.rsplit_str(") ").next().unwrap_or_default();
    Ok((exec.tracee.0, after_name.split_str(" ").nth(22 - 3).unwrap_or_default().into()))
}
