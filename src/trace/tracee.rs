//! A process that is stopped under ptrace, and what can be done to it.

use crate::bytes::as_bytes;
use bstr::BString;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;

#[cfg(target_arch = "x86_64")]
pub const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
pub const ARCHITECTURE: u32 = 0xc000_00b7;

const GET_SYSCALL_INFO: i64 = 0x420e;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tracee(pub libc::pid_t);

/// Why a tracee came to our attention.
pub enum Stop {
    Ended(ExitStatus),
    /// It has loaded a program, and run none of it.
    Exec,
    /// It is about to make a call that the seccomp filter picked.
    Call,
    /// Anything else. The number is the signal to deliver, or 0.
    Other(i32),
}

/// The kernel's `ptrace_syscall_info`, as it is filled at a seccomp stop.
#[derive(Default)]
#[repr(C)]
pub struct Registers {
    kind: u32,
    pub architecture: u32,
    instruction: u64,
    pub stack: u64,
    pub call: u64,
    pub args: [u64; 6],
    filter_data: u64,
}

/// Makes the parent our tracer. Safe between fork and exec.
pub fn trace_me() -> io::Result<()> {
    Tracee(0).request(libc::PTRACE_TRACEME as _, 0, 0)
}

/// The next stop among the tracees of this thread alone, so that two tracers can work side by side.
pub fn next_stop() -> io::Result<(Tracee, Stop)> {
    let mut status = 0;
    let pid = loop {
        // SAFETY: the pointer is to a live local.
        match unsafe { libc::waitpid(-1, &mut status, libc::__WALL | libc::__WNOTHREAD) } {
            -1 if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            -1 => return Err(io::Error::last_os_error()),
            pid => break pid,
        }
    };
    let stop = match (libc::WIFSTOPPED(status), status >> 16, libc::WSTOPSIG(status)) {
        (false, ..) => Stop::Ended(ExitStatus::from_raw(status)),
        (_, libc::PTRACE_EVENT_EXEC, _) => Stop::Exec,
        (_, libc::PTRACE_EVENT_SECCOMP, _) => Stop::Call,
        // Each new tracee starts with a SIGSTOP that is not meant for it.
        (_, 0, signal) if signal != libc::SIGSTOP => Stop::Other(signal),
        _ => Stop::Other(0),
    };
    Ok((Tracee(pid), stop))
}

impl Tracee {
    fn request(self, request: i64, address: u64, data: u64) -> io::Result<()> {
        // SAFETY: only `registers` passes a pointer to our memory, along with its size.
        match unsafe { libc::syscall(libc::SYS_ptrace, request, i64::from(self.0), address, data) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    /// Its children are traced too, and all of them die with us.
    pub fn follow(self, more_options: i32) -> io::Result<()> {
        let always =
            libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK | libc::PTRACE_O_TRACEEXEC | libc::PTRACE_O_EXITKILL;
        self.request(libc::PTRACE_SETOPTIONS as _, 0, (always | more_options) as u64)
    }

    /// This and `release` fail only if the process was killed, which the next stop tells.
    pub fn resume(self, signal: i32) {
        let _ = self.request(libc::PTRACE_CONT as _, 0, signal as u64);
    }

    pub fn release(self) {
        let _ = self.request(libc::PTRACE_DETACH as _, 0, 0);
    }

    pub fn kill(self) {
        // SAFETY: kill has no memory effects.
        unsafe { libc::kill(self.0, libc::SIGKILL) };
    }

    pub fn registers(self) -> io::Result<Registers> {
        let mut registers = Registers::default();
        self.request(GET_SYSCALL_INFO, size_of::<Registers>() as u64, &raw mut registers as u64)?;
        Ok(registers)
    }

    /// A file of its folder in /proc.
    pub fn file(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    pub fn link(self, name: &str) -> io::Result<BString> {
        Ok(as_bytes(&self.file(name).read_link()?).into())
    }

    /// `cmdline` or `environ`.
    pub fn strings(self, name: &str) -> io::Result<Vec<BString>> {
        let bytes = std::fs::read(self.file(name))?;
        Ok(bytes.split_inclusive(|&byte| byte == 0).map(|string| string[..string.len() - 1].into()).collect())
    }

    /// Returns how much of `buffer` lay in mapped memory.
    pub fn read(self, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let ours = libc::iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
        let theirs = libc::iovec { iov_base: address as *mut _, iov_len: buffer.len() };
        // SAFETY: `ours` describes `buffer`, and the kernel checks `theirs`.
        usize::try_from(unsafe { libc::process_vm_readv(self.0, &ours, 1, &theirs, 1, 0) })
            .map_err(|_| io::Error::last_os_error())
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

    /// At `Stop::Exec`: the program will do nothing but exit with `code`.
    pub fn exit_instead(self, code: u8) -> io::Result<()> {
        self.run_instead(&machine_code(libc::SYS_exit_group, [code.into(), 0, 0]))
    }

    /// At `Stop::Exec`: the program will be loaded once more. A traced exec grants no privileges.
    pub fn exec_again(self) -> io::Result<()> {
        let vector = std::fs::read(self.file("auxv"))?;
        let words: Vec<u64> = vector.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect();
        let path = words.chunks_exact(2).find(|pair| pair[0] == libc::AT_EXECFN).ok_or(io::ErrorKind::NotFound)?[1];
        // The stack holds the count of arguments, the arguments, a null, and the environment.
        let arguments = self.registers()?.stack + 8;
        let environment = arguments + 8 * (self.strings("cmdline")?.len() as u64 + 1);
        let exec = machine_code(libc::SYS_execve, [path, arguments, environment]);
        self.run_instead(&[exec, machine_code(libc::SYS_exit_group, [127, 0, 0])].concat())
    }

    /// Overwrites the process's private copy of its first instructions.
    fn run_instead(self, code: &[u8]) -> io::Result<()> {
        let registers = self.registers()?;
        if registers.architecture != ARCHITECTURE {
            return Err(io::Error::other("a program is built for another processor"));
        }
        code.chunks(8).zip((registers.instruction..).step_by(8)).try_for_each(|(chunk, address)| {
            let mut word = [0; 8];
            word[..chunk.len()].copy_from_slice(chunk);
            self.request(libc::PTRACE_POKETEXT as _, address, u64::from_ne_bytes(word))
        })
    }
}

/// One system call: `movabs` into rdi, rsi, rdx and rax, then `syscall`.
#[cfg(target_arch = "x86_64")]
fn machine_code(call: i64, [first, second, third]: [u64; 3]) -> Vec<u8> {
    let moves = [(0xbf, first), (0xbe, second), (0xba, third), (0xb8, call as u64)];
    let moves = moves.into_iter().flat_map(|(opcode, value)| [0x48, opcode].into_iter().chain(value.to_le_bytes()));
    moves.chain([0x0f, 0x05]).collect()
}

/// One system call: four `movk` each into x0, x1, x2 and x8, then `svc 0`.
#[cfg(target_arch = "aarch64")]
fn machine_code(call: i64, [first, second, third]: [u64; 3]) -> Vec<u8> {
    let moves = [(0, first), (1, second), (2, third), (8, call as u64)].into_iter().flat_map(|(register, value)| {
        (0..4).map(move |part: u32| 0xf280_0000 | part << 21 | u32::from((value >> (16 * part)) as u16) << 5 | register)
    });
    moves.chain([0xd400_0001]).flat_map(u32::to_le_bytes).collect()
}
