//! What becomes of each program that a build starts. A compiler or CMake is replaced by the launcher, a
//! program that may start one is followed, and any other is let go.

use super::inspect::{Traits, looks_for_debugger};
use super::names;
use crate::bytes::{as_bytes, as_path, concat, split_path};
use crate::cmake::arguments::{self, Request};
use crate::cmake::is_python_wrapper;
use crate::compiler::{is_archiver, may_compile};
use crate::trace::tracee::{Exec, Next};
use bstr::{BString, ByteSlice};
use std::collections::{HashMap, HashSet};
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

/// The launcher's `argv[0]` when it takes a compiler's place. `launch/call.rs` reads it.
const CAUGHT: &[u8] = b"via-sdfg-launch";
/// Any other script is followed, so that the compiler behind it is caught with the flags that it really gets.
/// The launcher knows these two: it repairs hipcc's depfiles, and spares a hit the wrapper's `nvcc -M`.
const KNOWN_SCRIPTS: [&[u8]; 2] = [b"hipcc", b"nvcc_wrapper"];

/// What a program turned out to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// The launcher has the call, by our doing or by the build's.
    Launcher,
    BuildTool,
    Followed,
    /// It is let go, and is no compile: a query, a link, a configure or a background job.
    Idle,
    /// It is let go, and whatever it compiles is missed.
    Unknown,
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

pub struct Catcher {
    launcher: PathBuf,
    /// More names to follow, from the command line.
    also_followed: Vec<BString>,
    traits: HashMap<FileId, Traits>,
    /// The processes that have been the `cmake` shim, by id and start time. The shim may become CMake again.
    shims: HashSet<(i32, BString)>,
}

impl Catcher {
    pub fn new(also_followed: Vec<BString>) -> Self {
        let launcher = std::env::current_exe().unwrap_or_default();
        Self { launcher, also_followed, traits: HashMap::new(), shims: HashSet::new() }
    }

    pub fn judge(&mut self, exec: &Exec) -> io::Result<Verdict> {
        let (name, program) = (split_path(&exec.path).1, split_path(&exec.program).1);
        if program == b"sdfg-launch" || exec.program == as_bytes(&self.launcher) {
            return self.judge_launcher(exec);
        }
        let is_followed =
            names::is_followed(program) || self.also_followed.iter().any(|more| more == program || more == name);
        // `llvm-ranlib` is a link to `llvm-ar`, which acts by its name.
        let is_driver = names::is_driver(name)
            || names::is_driver(program) && !is_archiver(program)
            || KNOWN_SCRIPTS.contains(&name);
        let is_cmake = name == b"cmake" && !exec.args.is_empty();
        if !is_followed && !is_driver && !is_cmake && !exec.is_root {
            return Ok(Verdict::Unknown);
        }
        let traits = self.traits_of(exec)?;
        if traits.is_sanitized || preloads_sanitizer(exec)? {
            return Ok(Verdict::Unknown);
        }
        if is_cmake && let Some(verdict) = self.catch_cmake(exec)? {
            return Ok(verdict);
        }
        if is_driver && can_be_replaced(exec, is_followed)? {
            return self.catch_driver(exec);
        }
        // The user says that the command is a build, which is believed unless its file says otherwise.
        let is_plausible = || {
            traits.may_start_programs
                && !crate::process::is_other_cache(as_path(&exec.program))
                && File::open(exec.tracee.file("exe")).is_ok_and(|file| !looks_for_debugger(file))
        };
        Ok(match () {
            () if traits.calls_ptrace => Verdict::Unknown,
            () if names::is_build_tool(program) => Verdict::BuildTool,
            () if is_followed || exec.is_root && is_plausible() => Verdict::Followed,
            () => Verdict::Unknown,
        })
    }

    /// The launcher traces compilers and configures itself. Only the shim's builds need us.
    fn judge_launcher(&mut self, exec: &Exec) -> io::Result<Verdict> {
        let cmake_at = exec.args.iter().take(2).position(|word| split_path(word).1 == b"cmake");
        let Some(request) = cmake_at.map(|at| arguments::parse(&exec.args[at + 1..])) else {
            let is_background_job = exec.args.get(1).is_some_and(|word| word == "--background");
            return Ok(if is_background_job { Verdict::Idle } else { Verdict::Launcher });
        };
        self.shims.insert(process_id(exec)?);
        Ok(verdict_on_shim(&request))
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
        exec.exec_instead(as_bytes(&self.launcher), &[&path_of(exec)])?;
        Ok(Some(verdict_on_shim(&request)))
    }

    fn catch_driver(&self, exec: &Exec) -> io::Result<Verdict> {
        let args = &exec.args[1..];
        let compiles = may_compile(args).is_ok();
        // A call with no file to work on, such as `--version`, is cheapest left alone.
        if !compiles && args.iter().all(|arg| arg.starts_with(b"-")) {
            return Ok(Verdict::Idle);
        }
        exec.exec_instead(as_bytes(&self.launcher), &[CAUGHT, &path_of(exec), &exec.args[0]])?;
        Ok(if compiles { Verdict::Launcher } else { Verdict::Idle })
    }

    fn traits_of(&mut self, exec: &Exec) -> io::Result<Traits> {
        let file = File::open(exec.tracee.file("exe"))?;
        Ok(*self.traits.entry(file_id(&file.metadata()?)).or_insert_with(|| Traits::of(file)))
    }
}

fn verdict_on_shim(request: &Request) -> Verdict {
    match request {
        Request::Configure(_) => Verdict::Idle,
        Request::Build(_) => Verdict::BuildTool,
        Request::Bare(_) | Request::Other => Verdict::Followed,
    }
}

/// Whether the launcher, given the path and the arguments, would start just what has been started.
fn can_be_replaced(exec: &Exec, is_followed: bool) -> io::Result<bool> {
    let name = split_path(&exec.path).1;
    if exec.is_script() {
        return Ok(
            KNOWN_SCRIPTS.contains(&name) && !fs::read(exec.tracee.locate(&exec.path))?.contains_str("sdfg-launch")
        );
    }
    // Under an emulator or another `argv[0]`, the first argument is not the compiler's name.
    let has_own_name = exec.args.first().is_some_and(|first| split_path(first).1 == name);
    Ok(has_own_name && !is_followed && !exec.path.starts_with(b"/proc/") && !exec.path.starts_with(b"/dev/fd/"))
}

/// With a slash, so that nobody looks for it on PATH.
fn path_of(exec: &Exec) -> BString {
    if exec.path.contains(&b'/') { exec.path.clone() } else { concat(&[b"./", &exec.path]) }
}

fn preloads_sanitizer(exec: &Exec) -> io::Result<bool> {
    let environment = fs::read(exec.tracee.file("environ"))?;
    let mut preloaded = environment.split_str("\0").filter_map(|variable| variable.strip_prefix(b"LD_PRELOAD="));
    Ok(preloaded.any(|libraries| ["san.so", "libclang_rt."].iter().any(|part| libraries.contains_str(part))))
}

/// An id comes round again, but not with the same start time, which is field 22 of `stat`.
fn process_id(exec: &Exec) -> io::Result<(i32, BString)> {
    let status = fs::read(exec.tracee.file("stat"))?;
    let after_name = status.rsplit_str(") ").next().unwrap_or_default();
    Ok((exec.tracee.0, after_name.split_str(" ").nth(22 - 3).unwrap_or_default().into()))
}
