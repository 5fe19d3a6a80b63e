//! The seccomp filter that picks the calls at which a program stops.

use super::calls::{self, OUTDATING, PRINTING, Watched};
use super::recorder::{PASS_OFFSET, PASS_WORD};
use super::tracee::ARCHITECTURE;
use crate::process::may_refuse_memory;
use libc::sock_filter;

/// Offsets into the kernel's `seccomp_data`, whose words have their lower halves first.
const NUMBER: u32 = 0;
const PROCESSOR: u32 = 4;
const INSTRUCTION: u32 = 8;
const ARGUMENTS: u32 = 16;

/// These calls ask about the process, or set it up. No lack of resources makes one fail.
#[rustfmt::skip]
const INFALLIBLE: &[i64] = &[
    libc::SYS_lseek, libc::SYS_fstat, libc::SYS_ioctl, libc::SYS_getcwd, libc::SYS_umask, libc::SYS_uname, libc::SYS_sysinfo,
    libc::SYS_getpid, libc::SYS_getppid, libc::SYS_gettid, libc::SYS_getuid, libc::SYS_geteuid, libc::SYS_getgid,
    libc::SYS_getegid, libc::SYS_getrusage, libc::SYS_times, libc::SYS_prlimit64, libc::SYS_getrandom, libc::SYS_clock_gettime,
    libc::SYS_rt_sigaction, libc::SYS_rt_sigprocmask, libc::SYS_rt_sigreturn, libc::SYS_sigaltstack, libc::SYS_wait4,
    libc::SYS_futex, libc::SYS_set_tid_address, libc::SYS_set_robust_list, libc::SYS_rseq, libc::SYS_sched_getaffinity,
    libc::SYS_sched_yield, libc::SYS_munmap, libc::SYS_madvise,
    // A program that gets no memory from this one asks `mmap`.
    libc::SYS_brk,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_arch_prctl,
];
const MAPPING: [i64; 3] = [libc::SYS_mmap, libc::SYS_mremap, libc::SYS_mprotect];

fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

fn load(offset: u32) -> sock_filter {
    instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset, 0, 0)
}

fn if_equal(value: u32, skip: u8, else_skip: u8) -> sock_filter {
    instruction(libc::BPF_JMP | libc::BPF_JEQ, value, skip, else_skip)
}

fn verdict(action: u32) -> sock_filter {
    instruction(libc::BPF_RET, action, 0, 0)
}

/// The kernel compiles the filter for each trace, so it is kept short.
pub fn filter(watched: Watched) -> Vec<sock_filter> {
    let [stop, allow] = [libc::SECCOMP_RET_TRACE, libc::SECCOMP_RET_ALLOW].map(verdict);
    let mut program = vec![load(PROCESSOR), if_equal(ARCHITECTURE, 1, 0), stop];
    if cfg!(target_arch = "x86_64") {
        program.extend(pass_logged_call());
    }
    program.push(load(NUMBER));
    // io_uring could open files unseen. Programs do without it where the kernel has none.
    let unsupported = verdict(libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32);
    program.extend(if_any_of(&[libc::SYS_io_uring_setup], unsupported));
    for (number, flags) in calls::stats() {
        // glibc's `fstat` is one of these, with an empty path.
        let if_fstat = instruction(libc::BPF_JMP | libc::BPF_JSET, libc::AT_EMPTY_PATH as u32, 0, 1);
        program.extend([if_equal(number as u32, 0, 4), load(ARGUMENTS + 8 * flags as u32), if_fstat, allow, stop]);
    }
    if watched.results {
        let mapping = if may_refuse_memory() { &[][..] } else { &MAPPING };
        program.extend(if_any_of(&[INFALLIBLE, mapping].concat(), allow));
        // Of this call's commands, only those that copy a descriptor need anything.
        program.extend([if_equal(libc::SYS_fcntl as u32, 0, 4), load(ARGUMENTS + 8)]);
        program.extend([
            if_equal(libc::F_DUPFD as u32, 2, 0),
            if_equal(libc::F_DUPFD_CLOEXEC as u32, 1, 0),
            allow,
            stop,
        ]);
        return program;
    }
    program.extend(if_any_of(&Vec::from_iter(calls::with_paths().chain(OUTDATING)), stop));
    if watched.printing {
        let [write, writev] = PRINTING.map(|number| number as u32);
        program.extend([if_equal(write, 1, 0), if_equal(writev, 0, 4), load(ARGUMENTS)]);
        program.extend([if_equal(1, 1, 0), if_equal(2, 0, 1), stop]);
    }
    program.push(allow);
    program
}

/// Gives the verdict on these calls, and goes on with any other.
fn if_any_of(numbers: &[i64], verdict: sock_filter) -> Vec<sock_filter> {
    let tests = numbers.iter().zip((0..numbers.len() as u8).rev());
    let tests = tests.map(|(&number, left)| if_equal(number as u32, left, u8::from(left == 0)));
    tests.chain([verdict]).collect()
}

/// Allows the call that a recorder's stub makes.
fn pass_logged_call() -> [sock_filter; 8] {
    [
        load(ARGUMENTS + 8 * 5),
        if_equal(PASS_WORD as u32, 0, 6),
        load(ARGUMENTS + 8 * 5 + 4),
        if_equal((PASS_WORD >> 32) as u32, 0, 4),
        load(INSTRUCTION),
        instruction(libc::BPF_ALU | libc::BPF_AND, 4095, 0, 0),
        if_equal(PASS_OFFSET, 0, 1),
        verdict(libc::SECCOMP_RET_ALLOW),
    ]
}
