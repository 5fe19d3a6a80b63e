//! Running a probe's command while noting every path that it or its children touch.

use super::calls::{self, Use};
use super::sighting::{Access, State};
use super::tracee::{Stop, Tracee, next_stop, trace_me};
use crate::bytes::as_path;
use crate::inputs::Stamps;
use crate::process::anonymous_file;
use bstr::{BString, ByteSlice};
use std::collections::{HashMap, HashSet};
use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::fd::AsRawFd;

/// A process as CMake started it.
pub struct Launch {
    /// With links resolved; for a script, its interpreter.
    pub program: BString,
    pub args: Vec<BString>,
    /// Each `NAME=value`.
    pub environment: Vec<BString>,
    pub folder: BString,
    /// Whether stdout and stderr are one pipe.
    pub merged: bool,
}

#[derive(Default)]
pub struct Trace {
    pub code: u8,
    /// Stdout and stderr.
    pub printed: [Vec<u8>; 2],
    /// What was there at first sight.
    pub inputs: HashMap<(BString, Access), State>,
    /// Each with whether something was there before.
    pub written: HashMap<BString, bool>,
    /// Why the trace is not the whole story.
    pub doubt: Option<String>,
}

/// These wrap compilers, and would bring their own stores and servers into the trace.
const CACHES_OFF: [&str; 2] = ["SDFG_LAUNCH_RUNNING=cmake", "CCACHE_DISABLE=1"];

/// After an error, the probe has to run again by itself.
pub fn run(launch: &Launch, stamps: &Stamps) -> io::Result<Trace> {
    // A thread of its own keeps these tracees apart from CMake's.
    std::thread::scope(|scope| {
        let tracer = std::thread::Builder::new().spawn_scoped(scope, move || {
            let mut outputs = [anonymous_file()?, anonymous_file()?];
            let root = start(launch, [&outputs[0], &outputs[usize::from(!launch.merged)]])?;
            let mut trace = Trace::default();
            trace.follow(root, stamps)?;
            for (file, bytes) in outputs.iter_mut().zip(&mut trace.printed) {
                file.rewind()?;
                file.read_to_end(bytes)?;
            }
            Ok(trace)
        })?;
        tracer.join().unwrap_or_else(|_| Err(io::Error::other("the tracer failed")))
    })
}

impl Trace {
    fn follow(&mut self, root: Tracee, stamps: &Stamps) -> io::Result<()> {
        if let (_, Stop::Ended(_)) = next_stop()? {
            return Err(io::Error::other("ptrace is not permitted"));
        }
        root.follow(libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACESECCOMP).inspect_err(|_| root.kill())?;
        root.resume(0);
        let (mut alive, mut started) = (HashSet::new(), false);
        let status = loop {
            let (tracee, stop) = next_stop()?;
            let (paths, signal) = match stop {
                Stop::Ended(status) if tracee == root => break status,
                Stop::Ended(status) => {
                    alive.remove(&tracee);
                    if status.code().is_none() {
                        self.doubt = Some(format!("one of its programs ended with {status}"));
                    }
                    continue;
                }
                Stop::Exec => {
                    started = true;
                    (loaded_by_kernel(tracee), 0)
                }
                Stop::Call => (calls::paths_used(tracee), 0),
                Stop::Other(signal) => (Ok(Vec::new()), signal),
            };
            alive.insert(tracee);
            match paths {
                Ok(paths) => paths
                    .into_iter()
                    .filter(|(path, _)| !is_about_this_process(path))
                    .for_each(|used| self.note(used, stamps)),
                Err(error) => self.doubt = Some(error.to_string()),
            }
            tracee.resume(signal);
        };
        // With the filter on and no tracer, a server that it started could open no file.
        for straggler in alive.into_iter().filter(|&tracee| tracee != root) {
            self.doubt = Some("it leaves a program running".into());
            straggler.kill();
        }
        match status.code() {
            _ if !started => return Err(io::Error::other("seccomp filters are not permitted")),
            // Being traced may be what made it fail.
            Some(1..) if self.doubt.is_some() => return Err(io::Error::other(self.doubt.take().unwrap_or_default())),
            Some(code) => self.code = code as u8,
            None => return Err(io::Error::other(format!("it ended with {status}"))),
        }
        Ok(())
    }

    fn note(&mut self, (path, usage): (BString, Use), stamps: &Stamps) {
        match usage {
            Use::Append => {}
            Use::Write => {
                let existed = |path: &BString| State::of(path, Access::LookAtLink, stamps) != State::Absent;
                self.written.entry(path).or_insert_with_key(existed);
            }
            Use::Input(_) if self.written.get(&path) == Some(&false) => {}
            Use::Input(access) => {
                self.inputs.entry((path, access)).or_insert_with_key(|(path, _)| State::of(path, access, stamps));
            }
        }
    }
}

/// Paths that tell a program about itself, its terminal or the load of the machine. A GPU's
/// driver is not among them.
fn is_about_this_process(path: &[u8]) -> bool {
    #[rustfmt::skip]
    const OWN: [&str; 12] = [
        "/proc", "/sys/devices/system", "/sys/fs", "/sys/kernel", "/dev/null", "/dev/zero", "/dev/urandom",
        "/dev/random", "/dev/tty", "/dev/fd", "/dev/stdout", "/dev/stderr",
    ];
    let is_below = |folder: &str| path.starts_with_str(folder) && as_path(path).starts_with(folder);
    OWN.into_iter().any(is_below) && !is_below("/proc/driver")
}

/// The program and its dynamic linker, which no call of the process names.
fn loaded_by_kernel(tracee: Tracee) -> io::Result<Vec<(BString, Use)>> {
    if tracee.wants_privileges() {
        return Err(io::Error::other("it runs a program with privileges of its own"));
    }
    let maps = std::fs::read(tracee.file("maps"))?;
    let files = maps.lines().filter_map(|line| Some(&line[line.find_byte(b'/')?..]));
    Ok(files.map(|file| (file.into(), Use::Input(Access::Read))).collect())
}

/// The child stops before it installs the filter, whose calls fail until the tracer asks for them.
/// `std::process::Command` would wait for the exec instead.
fn start(launch: &Launch, [stdout, stderr]: [&File; 2]) -> io::Result<Tracee> {
    let c_string = |text: &[u8]| CString::new(text).map_err(io::Error::other);
    let (program, folder) = (c_string(&launch.program)?, c_string(&launch.folder)?);
    let args: Vec<_> = launch.args.iter().map(|arg| c_string(arg)).collect::<Result<_, _>>()?;
    let variables = launch.environment.iter().map(|variable| variable.as_slice());
    let variables = variables.filter(|variable| !variable.starts_with(b"SDFG_LAUNCH_LOG="));
    let environment: Vec<_> = variables.chain(CACHES_OFF.map(str::as_bytes)).map(c_string).collect::<Result<_, _>>()?;
    let [args, environment] =
        [&args, &environment].map(|list| Vec::from_iter(list.iter().map(|s| s.as_ptr()).chain([std::ptr::null()])));
    let mut instructions = calls::filter();
    let filter = libc::sock_fprog { len: instructions.len() as u16, filter: instructions.as_mut_ptr() };
    let stdin = File::open("/dev/null")?;
    // SAFETY: the child makes only async-signal-safe calls, on memory that was prepared above.
    unsafe {
        match libc::fork() {
            -1 => Err(io::Error::last_os_error()),
            0 => {
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                let ready =
                    [&stdin, stdout, stderr].iter().zip(0..).all(|(file, to)| libc::dup2(file.as_raw_fd(), to) >= 0)
                        && libc::chdir(folder.as_ptr()) == 0
                        && trace_me().is_ok()
                        && libc::kill(libc::getpid(), libc::SIGSTOP) == 0
                        && libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1u64, 0u64, 0u64, 0u64) == 0
                        && libc::prctl(libc::PR_SET_SECCOMP, u64::from(libc::SECCOMP_MODE_FILTER), &filter) == 0;
                if ready {
                    libc::execve(program.as_ptr(), args.as_ptr(), environment.as_ptr());
                }
                libc::_exit(127)
            }
            child => Ok(Tracee(child)),
        }
    }
}
