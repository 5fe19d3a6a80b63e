//! Making a process that has just loaded a program do something else: exit, or load another one.
//!
//! A few instructions are written over the process's private copy of its next ones.

use super::{ARCHITECTURE, Exec, Tracee, wait_for};
use bstr::BString;
use nix::sys::ptrace;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

const WORD: u64 = 8;

impl Exec {
    /// The process will load `program`, with `first_args` in the place of its `argv[0]`, and with `variables` before
    /// its own. If that fails, it loads its own program again, with the last of `first_args` as its name.
    pub fn exec_instead(&self, program: &[u8], first_args: &[&[u8]], variables: &[BString]) -> io::Result<()> {
        let memory = File::options().read(true).write(true).open(self.tracee.file("mem"))?;
        // The stack holds the count of arguments, their pointers, a null, the environment's pointers, and a null.
        let name_slot = self.stack + WORD * (1 + self.interpreter_args as u64);
        let own_environment = name_slot + WORD * (self.args.len() as u64 + 1);
        let arguments = name_slot - WORD * (first_args.len() as u64 - 1);
        let mut stack = Stack { memory: &memory, top: arguments.min(self.stack) };
        // A descriptor that `fexecve` was given may be closed by now.
        let own_path = if self.path.starts_with(b"/dev/fd/") { &self.program } else { &self.path };
        let (program, own_path) = (stack.push(program)?, stack.push(own_path)?);
        let argument_pointers = stack.push_each(first_args)?;
        let mut environment = own_environment;
        if !variables.is_empty() {
            let mut own_pointers = vec![0; WORD as usize * (self.environment.len() + 1)];
            memory.read_exact_at(&mut own_pointers, own_environment)?;
            let pointers = [stack.push_each(variables)?, own_pointers].concat();
            environment = stack.push(&pointers)?;
        }
        let code = [
            machine_code(libc::SYS_execve, [program, arguments, environment]),
            machine_code(libc::SYS_execve, [own_path, name_slot, own_environment]),
            machine_code(libc::SYS_exit_group, [127, 0, 0]),
        ];
        // The code comes first: where that is refused, the process can still run as it was.
        self.tracee.run_instead(&code.concat())?;
        memory.write_all_at(&argument_pointers, arguments)
    }

    /// The program will be loaded once more, with `variables` before its own.
    pub fn exec_again(&self, variables: &[BString]) -> io::Result<()> {
        self.exec_instead(&self.path, &[self.args.first().ok_or(io::ErrorKind::InvalidInput)?], variables)
    }
}

/// The unused part of a tracee's stack.
struct Stack<'a> {
    memory: &'a File,
    top: u64,
}

impl Stack<'_> {
    /// Writes `bytes` with a null after them, and returns their address.
    fn push(&mut self, bytes: &[u8]) -> io::Result<u64> {
        self.top -= (bytes.len() as u64 + 1).next_multiple_of(WORD);
        self.memory.write_all_at(&[bytes, b"\0"].concat(), self.top)?;
        Ok(self.top)
    }

    /// Returns the pointers to the strings, as they would lie in memory.
    fn push_each(&mut self, strings: &[impl AsRef<[u8]>]) -> io::Result<Vec<u8>> {
        let mut pointers = Vec::new();
        for string in strings {
            pointers.extend(self.push(string.as_ref())?.to_ne_bytes());
        }
        Ok(pointers)
    }
}

impl Tracee {
    /// The program that it has just loaded will do nothing but exit with `code`.
    pub fn exit_instead(self, code: u8) -> io::Result<()> {
        self.run_instead(&machine_code(libc::SYS_exit_group, [code.into(), 0, 0]))
    }

    fn run_instead(self, code: &[u8]) -> io::Result<()> {
        let registers = self.registers()?;
        if registers.architecture != ARCHITECTURE {
            return Err(io::Error::other("a program is built for another processor"));
        }
        // Backwards, so that a write past the end of the program's code fails before anything has changed.
        code.chunks(WORD as usize).enumerate().rev().try_for_each(|(index, chunk)| {
            let mut word = [0; WORD as usize];
            word[..chunk.len()].copy_from_slice(chunk);
            let address = registers.instruction + WORD * index as u64;
            Ok(ptrace::write(self.pid(), address as ptrace::AddressType, i64::from_ne_bytes(word))?)
        })
    }

    /// The kernel shows a tracer only the registers of a program that may be run but not read, as Red Hat's
    /// `sudo` is. So that it can be loaded again, the process is made to allow more, by repeating its first
    /// system call as a `prctl`.
    pub(super) fn open_memory(self) -> io::Result<()> {
        // These are the end of the exec, and the start and end of the loader's first call.
        (0..3).try_for_each(|_| self.run_to_call())?;
        let mut registers = ptrace::getregs(self.pid())?;
        let original = registers;
        repeat_call_as(&mut registers, libc::SYS_prctl, [libc::PR_SET_DUMPABLE as u64, 1]);
        ptrace::setregs(self.pid(), registers)?;
        (0..2).try_for_each(|_| self.run_to_call())?;
        Ok(ptrace::setregs(self.pid(), original)?)
    }

    fn run_to_call(self) -> io::Result<()> {
        const AT_CALL: i32 = libc::SIGTRAP | 0x80;
        let mut signal = 0;
        while signal != AT_CALL {
            self.request(libc::PTRACE_SYSCALL as _, 0, signal as u64)?;
            let status = wait_for(self, 0)?.unwrap_or_default();
            if !libc::WIFSTOPPED(status) {
                return Err(io::Error::other("the program has ended"));
            }
            signal = if status >> 16 == 0 { libc::WSTOPSIG(status) } else { 0 };
        }
        Ok(())
    }
}

#[cfg(target_arch = "x86_64")]
fn repeat_call_as(registers: &mut libc::user_regs_struct, call: i64, [first, second]: [u64; 2]) {
    (registers.rax, registers.rdi, registers.rsi) = (call as u64, first, second);
    registers.rip -= 2;
}

#[cfg(target_arch = "aarch64")]
fn repeat_call_as(registers: &mut libc::user_regs_struct, call: i64, [first, second]: [u64; 2]) {
    (registers.regs[8], registers.regs[0], registers.regs[1]) = (call as u64, first, second);
    registers.pc -= 4;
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
