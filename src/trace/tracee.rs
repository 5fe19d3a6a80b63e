//! A process that is stopped under ptrace, and what can be done to it.

mod execs;
mod redirect;
mod stack;

pub use execs::{End, Exec, Next, attach, await_tracer, follow_execs};

use crate::bytes::as_bytes;
use bstr::BString;
use nix::errno::Errno;
use nix::sys::ptrace::{self, Options};
use nix::sys::signal::{Signal, kill};
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;
use rustix::process::{PidfdFlags, pidfd_open};
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::LazyLock;

#[cfg(target_arch = "x86_64")]
pub const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const ARCHITECTURE: u32 = 0xc000_00b7;

const GET_SYSCALL_INFO: i64 = 0x420e;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(pub libc::pid_t);

/// Why a tracee stopped.
#[derive(Clone, Copy)]
pub enum Stop {
    Ended(ExitStatus),
    /// It has loaded a program, and run none of it.
    Exec,
    /// It is about to make a call that the seccomp filter picked.
    Call,
    /// It has made a call, and was resumed with `resume_until_result`.
    Result,
    /// It has started a process or a thread.
    Fork,
    /// It is about to get this signal.
    Signal(i32),
    Other,
}

/// The kernel's `ptrace_syscall_info`, as it is filled at a seccomp stop.
#[derive(Default)]
#[repr(C)]
pub struct Registers {
    kind: u32,
    pub architecture: u32,
    pub instruction: u64,
    pub stack: u64,
    pub call: u64,
    pub args: [u64; 6],
    filter_data: u64,
}

impl Registers {
    #[cfg(target_arch = "x86_64")]
    pub fn of_call(call: u64, instruction: u64, args: [u64; 6]) -> Self {
        Self { architecture: ARCHITECTURE, instruction, call, args, ..Self::default() }
    }
}

/// Makes the parent our tracer. Safe between fork and exec.
pub fn trace_me() -> io::Result<()> {
    Ok(ptrace::traceme()?)
}

/// The raw status, because nix has no name for a real-time signal and would lose the stop. It is `None` only with
/// `WNOHANG`.
fn wait_for(tracee: Tracee, flags: i32) -> io::Result<Option<i32>> {
    let mut status = 0;
    loop {
        // SAFETY: the pointer is to a live local.
        match unsafe { libc::waitpid(tracee.0, &mut status, flags | libc::__WALL | libc::__WNOTHREAD) } {
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            -1 => return Err(io::Error::last_os_error()),
            0 => return Ok(None),
            _ => return Ok(Some(status)),
        }
    }
}

impl Stop {
    pub fn from_status(status: i32) -> Self {
        match (libc::WIFSTOPPED(status), status >> 16, libc::WSTOPSIG(status)) {
            (false, ..) => Self::Ended(ExitStatus::from_raw(status)),
            (_, libc::PTRACE_EVENT_EXEC, _) => Self::Exec,
            (_, libc::PTRACE_EVENT_SECCOMP, _) => Self::Call,
            (_, libc::PTRACE_EVENT_FORK | libc::PTRACE_EVENT_VFORK | libc::PTRACE_EVENT_CLONE, _) => Self::Fork,
            (_, 0, signal) if signal == libc::SIGTRAP | 0x80 => Self::Result,
            // Each new tracee starts with a SIGSTOP that is not meant for it.
            (_, 0, signal) if signal != libc::SIGSTOP => Self::Signal(signal),
            _ => Self::Other,
        }
    }
}

impl Tracee {
    pub(super) fn pid(self) -> Pid {
        Pid::from_raw(self.0)
    }

    /// For what nix lacks: real-time signals, `PTRACE_LISTEN`, and `GET_SYSCALL_INFO` without glibc.
    fn request(self, request: i64, address: u64, data: u64) -> io::Result<()> {
        // SAFETY: only `registers` passes a pointer to our memory, along with its size.
        match unsafe { libc::syscall(libc::SYS_ptrace, request, i64::from(self.0), address, data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Its children are traced too, and all of them die with us.
    pub fn follow(self, more_options: i32) -> io::Result<()> {
        let children = Options::PTRACE_O_TRACEFORK | Options::PTRACE_O_TRACEVFORK;
        let always = children | Options::PTRACE_O_TRACEEXEC | Options::PTRACE_O_EXITKILL;
        Ok(ptrace::setoptions(self.pid(), always | Options::from_bits_retain(more_options))?)
    }

    /// This and `release` fail only if the process was killed, which the next stop tells.
    pub fn resume(self, signal: i32) {
        let _ = self.request(libc::PTRACE_CONT as _, 0, signal as u64);
    }

    /// It is stopped before a call, and will stop again after it.
    pub fn resume_until_result(self) {
        let _ = self.request(libc::PTRACE_SYSCALL as _, 0, 0);
    }

    /// Waits for that second stop. If the tracee is killed instead, the next `wait` still tells.
    #[cfg(target_arch = "x86_64")]
    pub fn run_to_end_of_call(self) -> io::Result<()> {
        use nix::sys::wait::{Id, WaitPidFlag as Flag, waitid};
        self.resume_until_result();
        loop {
            match waitid(Id::Pid(self.pid()), Flag::WSTOPPED | Flag::WEXITED | Flag::WNOWAIT | Flag::__WALL) {
                Err(Errno::EINTR) => {}
                // nix has no name for the end by a real-time signal.
                Ok(_) | Err(Errno::EINVAL) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// At the stop for a fork.
    pub fn new_child(self) -> Option<Self> {
        ptrace::getevent(self.pid()).ok().map(|id| Self(id as libc::pid_t))
    }

    pub fn release(self) {
        let _ = ptrace::detach(self.pid(), None);
    }

    pub fn kill(self) {
        let _ = kill(self.pid(), Signal::SIGKILL);
    }

    pub fn registers(self) -> io::Result<Registers> {
        let mut registers = Registers::default();
        self.request(GET_SYSCALL_INFO, size_of::<Registers>() as u64, &raw mut registers as u64)?;
        Ok(registers)
    }

    /// A file of its folder in /proc.
    pub fn file(self, name: &str) -> PathBuf {
        static IS_OUR_PROC: LazyLock<bool> = LazyLock::new(|| {
            std::fs::read_link("/proc/self").is_ok_and(|id| id.as_os_str() == &*std::process::id().to_string())
        });
        let id = if *IS_OUR_PROC { self.0 } else { self.id_in_proc().unwrap_or(0) };
        format!("/proc/{id}/{name}").into()
    }

    /// After `unshare --pid`, /proc may still go by the ids of the outer namespace.
    fn id_in_proc(self) -> Option<libc::pid_t> {
        let handle = pidfd_open(rustix::process::Pid::from_raw(self.0)?, PidfdFlags::empty()).ok()?;
        let facts = std::fs::read_to_string(format!("/proc/self/fdinfo/{}", handle.as_raw_fd())).ok()?;
        facts.lines().find_map(|line| line.strip_prefix("Pid:\t"))?.parse().ok()
    }

    pub fn link(self, name: &str) -> io::Result<BString> {
        Ok(as_bytes(&self.file(name).read_link()?).into())
    }

    /// The contents of a file of its folder in /proc. Such a file has no size, so it would be read a few bytes at a time.
    pub fn read_file(self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(4096);
        io::Read::read_to_end(&mut io::Read::take(File::open(self.file(name))?, u64::MAX), &mut bytes)?;
        Ok(bytes)
    }

    /// Its arguments, from `argv[0]` on.
    pub fn arguments(self) -> io::Result<Vec<BString>> {
        let bytes = self.read_file("cmdline")?;
        Ok(bytes.split_inclusive(|&byte| byte == 0).map(|string| string[..string.len() - 1].into()).collect())
    }

    /// Returns how much of `buffer` lay in mapped memory.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let theirs = RemoteIoVec { base: address as usize, len: buffer.len() };
        match process_vm_readv(self.pid(), &mut [IoSliceMut::new(buffer)], &[theirs]) {
            // Docker up to 20.10 allows ptrace, and refuses this call.
            Err(Errno::EPERM | Errno::ENOSYS) => File::open(self.file("mem"))?.read_at(buffer, address),
            length => Ok(length?),
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn read_exactly(self, address: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        if length > 0 && self.read(address, &mut bytes)? < length {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(bytes)
    }

    /// The memory must be writable for the tracee too.
    #[cfg(target_arch = "x86_64")]
    pub fn write(self, address: u64, bytes: &[u8]) -> io::Result<()> {
        let theirs = RemoteIoVec { base: address as usize, len: bytes.len() };
        let written = nix::sys::uio::process_vm_writev(self.pid(), &[io::IoSlice::new(bytes)], &[theirs])?;
        if written == bytes.len() { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
    }

    pub fn read_string(self, address: u64) -> io::Result<BString> {
        let mut string = Vec::new();
        let mut chunk = [0; 256];
        while string.len() <= libc::PATH_MAX as usize {
            let length = self.read(address + string.len() as u64, &mut chunk)?;
            let end = memchr::memchr(0, &chunk[..length]);
            string.extend(&chunk[..end.unwrap_or(length)]);
            if end.is_some() || length == 0 {
                break;
            }
        }
        Ok(string.into())
    }

    /// Whether its program is `sudo` or the like.
    pub fn wants_privileges(self) -> bool {
        let program = self.file("exe");
        program.metadata().is_ok_and(|status| status.mode() & (libc::S_ISUID | libc::S_ISGID) != 0)
            || rustix::fs::getxattr(&program, "security.capability", &mut [0u8; 0]).is_ok()
    }
}
