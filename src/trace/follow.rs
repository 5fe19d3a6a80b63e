//! Starts a program under ptrace, and follows it and its children to their end.

use super::log::{Caller, Use};
use super::tracee::{Stop, Tracee, trace_me};
use super::{Ended, Program, Tracer, calls};
use crate::bytes::{as_bytes, split_path};
use crate::inputs::Access;
use crate::process::{Streams, cpu_time, forward_to, interrupted};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::ffi::CString;
use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

/// A program that outlives the first by more than this is a daemon. mold, for one, cleans up in the background.
const STRAGGLER_TIME: Duration = Duration::from_millis(500);
/// The signal that marks the stop at the end of a call.
const CALL_ENDED: i32 = libc::SIGTRAP | 0x80;

/// It is not under a debugger or `strace -f`, in gVisor, or where a policy forbids it.
pub fn is_permitted() -> bool {
    let Ok(child) = fork_traced(&|| true, &|| {
        let _ = rustix::fs::statat(rustix::fs::CWD, c"/", rustix::fs::AtFlags::empty());
    }) else {
        return false;
    };
    let is_stopped_at_call = matches!(wait(child.0, 0), Ok(Some((_, Stop::Call, _))));
    let works = is_stopped_at_call && child.registers().is_ok();
    if is_stopped_at_call {
        child.kill();
        let _ = wait(child.0, 0);
    }
    works
}

pub fn run(tracer: &Tracer, program: &Program, streams: Streams) -> io::Result<Ended> {
    let home = if program.folder.is_none() { as_bytes(&std::env::current_dir()?).into() } else { BString::default() };
    let _pinned = tracer.shares_core.then(Pinned::to_this_core);
    let root = start(program, streams)?;
    let mut family =
        Family { tracer, home, alive: HashSet::from_iter([root]), images: HashMap::default(), has_started: false };
    let (status, cpu) = family.follow(root).inspect_err(|_| family.alive.iter().for_each(|tracee| tracee.kill()))?;
    family.outlast_stragglers();
    let trace = tracer.trace();
    match &trace.doubt {
        _ if !family.has_started => Err(io::Error::other("the program did not start")),
        // Being traced may be what made it fail.
        Some(doubt) if trace.was_disturbed || !status.success() => Err(io::Error::other(doubt.clone())),
        _ => Ok((status, cpu)),
    }
}

/// While this lives, our thread and the programs that it starts stay on one core. It holds the cores allowed before.
struct Pinned(CpuSet);

impl Pinned {
    fn to_this_core() -> Option<Self> {
        let (allowed, mut one) = (sched_getaffinity(None).ok()?, CpuSet::new());
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).ok().map(|()| Self(allowed))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.0);
    }
}

/// A program and all that it starts.
struct Family<'a> {
    tracer: &'a Tracer,
    /// Paths that are relative to this folder stay so.
    home: BString,
    alive: HashSet<Tracee>,
    images: HashMap<Tracee, Image>,
    has_started: bool,
}

/// What a process runs.
#[derive(Default)]
struct Image {
    program: BString,
    /// Where the dynamic loader lies in its memory.
    loader: Range<u64>,
    /// The program and its loader, if it has only just started. No call of the process names them.
    files: Vec<BString>,
}

impl Image {
    fn of(tracee: Tracee) -> Self {
        let mut image = Self { program: tracee.link("exe").unwrap_or_default(), ..Self::default() };
        for line in std::fs::read(tracee.file("maps")).unwrap_or_default().lines() {
            let Some(file) = line.find_byte(b'/').map(|start| &line[start..]) else { continue };
            let address =
                |n| u64::from_str_radix(line.split(|byte| b"- ".contains(byte)).nth(n)?.to_str().ok()?, 16).ok();
            if let (true, Some(start), Some(end)) =
                (split_path(file).1.starts_with(b"ld-") && file != image.program, address(0), address(1))
            {
                image.loader = if image.loader.is_empty() { start } else { image.loader.start }..end;
            }
            image.files.push(file.into());
        }
        image
    }
}

impl Family<'_> {
    fn follow(&mut self, root: Tracee) -> io::Result<Ended> {
        let mut has_forwarded = false;
        loop {
            if interrupted() && !std::mem::replace(&mut has_forwarded, true) {
                forward_to(root.0);
            }
            match wait(-1, 0)? {
                Some((tracee, Stop::Ended(status), cpu)) if tracee == root => {
                    self.alive.remove(&root);
                    return Ok((status, cpu));
                }
                Some((tracee, stop, _)) => self.handle(tracee, stop),
                None => has_forwarded = false,
            }
        }
    }

    /// With the filter on and no tracer, a program could open no file. So none may stay behind.
    fn outlast_stragglers(&mut self) {
        let deadline = Instant::now() + STRAGGLER_TIME;
        while !self.alive.is_empty() && Instant::now() < deadline {
            match wait(-1, libc::WNOHANG) {
                Ok(Some((tracee, stop, _))) => self.handle(tracee, stop),
                Ok(None) => std::thread::sleep(Duration::from_micros(200)),
                Err(_) => return,
            }
        }
        for straggler in self.alive.drain() {
            straggler.kill();
            let mut trace = self.tracer.trace();
            (trace.doubt, trace.was_disturbed) = (Some("it leaves a program running".into()), true);
        }
    }

    fn handle(&mut self, tracee: Tracee, stop: Stop) {
        let mut trace = self.tracer.trace();
        let mut instruction = None;
        let used = match stop {
            Stop::Ended(status) => {
                self.images.remove(&tracee);
                if self.alive.remove(&tracee) && status.code().is_none() {
                    trace.starved = Some(format!("one of its programs ended with {status}"));
                }
                return;
            }
            Stop::Exec => {
                self.has_started = true;
                let image = self.images.entry(tracee).insert_entry(Image::of(tracee)).into_mut();
                trace.runs.push((image.program.clone(), tracee.strings("cmdline").unwrap_or_default()));
                if tracee.wants_privileges() {
                    (trace.doubt, trace.was_disturbed) =
                        (Some("it runs a program with privileges of its own".into()), true);
                }
                Ok(image.files.drain(..).map(|file| (file, Use::Input(Access::Read))).collect())
            }
            Stop::Call => tracee.registers().and_then(|registers| {
                instruction = Some(registers.instruction);
                calls::paths_used(tracee, &registers, &self.home)
            }),
            Stop::Other(CALL_ENDED) => {
                trace.starved = trace.starved.take().or_else(|| lack_of_resources(tracee));
                return tracee.resume(0);
            }
            Stop::Other(signal) => {
                // A new child may not be seen until its parent has ended.
                self.alive.extend([tracee].into_iter().chain(new_child(tracee)));
                return tracee.resume(signal);
            }
        };
        let image = self.images.entry(tracee).or_insert_with(|| Image::of(tracee));
        let caller = Caller {
            home: &self.home,
            program: image.program.clone(),
            is_loader: instruction.is_none_or(|address| image.loader.contains(&address)),
        };
        match used {
            Ok(paths) => paths.into_iter().for_each(|(path, usage)| trace.note(path, usage, &caller)),
            // It was killed while it was stopped.
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => trace.doubt = Some(error.to_string()),
        }
        if self.tracer.checks_results && matches!(stop, Stop::Call) {
            let _ = nix::sys::ptrace::syscall(nix::unistd::Pid::from_raw(tracee.0), None);
        } else {
            tracee.resume(0);
        }
    }
}

/// At the stop for a fork, the child, unless that has come and gone already.
fn new_child(parent: Tracee) -> Option<Tracee> {
    let parent = nix::unistd::Pid::from_raw(parent.0);
    let event = nix::sys::ptrace::getsiginfo(parent).ok()?.si_code >> 8;
    let forks = [libc::PTRACE_EVENT_FORK, libc::PTRACE_EVENT_VFORK, libc::PTRACE_EVENT_CLONE].contains(&event);
    let child = Tracee(nix::sys::ptrace::getevent(parent).ok().filter(|_| forks)? as libc::pid_t);
    let status = std::fs::read(child.file("status")).ok()?;
    (!status.contains_str("TracerPid:\t0\n")).then_some(child)
}

/// At the end of a call, the place of its number holds its result.
fn lack_of_resources(tracee: Tracee) -> Option<String> {
    const LACKS: [i32; 7] =
        [libc::ENOSPC, libc::EDQUOT, libc::ENOMEM, libc::EMFILE, libc::ENFILE, libc::EAGAIN, libc::EIO];
    let result = tracee.registers().ok()?.call as i64;
    let error = LACKS.into_iter().find(|&error| result == -i64::from(error))?;
    Some(format!("a call failed with \"{}\"", io::Error::from_raw_os_error(error)))
}

/// The next stop among the children and tracees of this thread, with the CPU time of one that has ended.
/// `None` if a signal came first, or with `WNOHANG` if there is none yet.
fn wait(pid: libc::pid_t, flags: i32) -> io::Result<Option<(Tracee, Stop, Duration)>> {
    let mut status = 0;
    // SAFETY: rusage is plain data, for which zeroes are valid.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    // SAFETY: both pointers are to live locals.
    match unsafe { libc::wait4(pid, &mut status, flags | libc::__WALL | libc::__WNOTHREAD, &mut usage) } {
        -1 if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted => Err(io::Error::last_os_error()),
        -1 | 0 => Ok(None),
        pid => Ok(Some((Tracee(pid), Stop::from_status(status), cpu_time(&usage)))),
    }
}

fn start(program: &Program, Streams { stdin, stdout, stderr }: Streams) -> io::Result<Tracee> {
    let c_string = |text: &BString| CString::new(text.as_slice()).map_err(io::Error::other);
    let (path, folder) = (c_string(&program.path)?, program.folder.as_ref().map(c_string).transpose()?);
    let args: Vec<_> = program.args.iter().map(c_string).collect::<Result<_, _>>()?;
    let environment: Vec<_> = program.environment.iter().map(c_string).collect::<Result<_, _>>()?;
    let [args, environment] =
        [&args, &environment].map(|list| Vec::from_iter(list.iter().map(|s| s.as_ptr()).chain([std::ptr::null()])));
    let streams = [stdin.as_ref().map_or(0, AsRawFd::as_raw_fd), stdout.as_raw_fd(), stderr.as_raw_fd()];
    // SAFETY: these calls are async-signal-safe, and use only memory that was prepared above.
    let prepare = || unsafe {
        libc::signal(libc::SIGPIPE, libc::SIG_DFL);
        streams.iter().zip(0..).all(|(&from, to)| from == to || libc::dup2(from, to) >= 0)
            && folder.as_ref().is_none_or(|folder| libc::chdir(folder.as_ptr()) == 0)
    };
    // SAFETY: both lists end with a null pointer.
    fork_traced(&prepare, &|| _ = unsafe { libc::execve(path.as_ptr(), args.as_ptr(), environment.as_ptr()) })
}

/// The child stops before it installs the filter, whose calls fail until the tracer asks for them.
/// `std::process::Command` would wait for the exec instead. Both closures run in the child, and must be
/// async-signal-safe.
fn fork_traced(prepare: &dyn Fn() -> bool, work: &dyn Fn()) -> io::Result<Tracee> {
    let mut instructions = calls::filter();
    let filter = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    // SAFETY: the child makes only async-signal-safe calls, on memory that was prepared before.
    let child = unsafe {
        // With SIGCHLD ignored, there would be no status to wait for.
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        match libc::fork() {
            -1 => return Err(io::Error::last_os_error()),
            0 => {
                if prepare()
                    && trace_me().is_ok()
                    && libc::kill(libc::getpid(), libc::SIGSTOP) == 0
                    && libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) == 0
                    && libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &filter) == 0
                {
                    work();
                }
                libc::_exit(127)
            }
            child => Tracee(child),
        }
    };
    let first_stop = std::iter::repeat_with(|| wait(child.0, 0)).find_map(Result::transpose).transpose()?;
    if matches!(first_stop, Some((_, Stop::Ended(_), _))) {
        return Err(io::Error::other("ptrace is not permitted"));
    }
    let options = libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_TRACESYSGOOD;
    child.follow(options).inspect_err(|_| child.kill())?;
    child.resume(0);
    Ok(child)
}
