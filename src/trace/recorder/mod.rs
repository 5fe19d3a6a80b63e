//! Lets a process write down its own calls, so that it need not stop for each.
//!
//! A stop takes ten times as long as the call. So when a tool first stops at some place in its code, the tracer
//! puts a jump there, to a stub that makes the call and logs it. The filter lets only the stub's own call pass. So a
//! call is either logged or stopped at, whatever cannot be patched or goes wrong here.

mod code;

pub use code::{PASS_OFFSET, PASS_WORD};

use super::calls::{Logged, Watched};
use super::tracee::{Registers, Tracee};
use code::{ENTRY_BYTES, LOG, LOG_BYTES, MAX_TRAMPOLINES, OWNER, Site, USED};
use nix::sys::ptrace;
use std::io;

/// The log and the patches of one process. Only its first thread logs: other threads and forked copies stop.
pub struct Recorder {
    tracee: Tracee,
    watched: Watched,
    /// Where the stub and the log lie in the process, from its first patch on.
    base: Option<u64>,
    /// The places that have been patched, or that cannot be.
    sites: Vec<u64>,
    /// How many bytes of the log have been read.
    read: u64,
    may_patch: bool,
}

impl Recorder {
    /// `tracee` has just loaded its program.
    pub fn new(tracee: Tracee, watched: Watched) -> Option<Self> {
        Some(Self { tracee, watched, base: None, sites: Vec::new(), read: 0, may_patch: true })
    }

    /// Another thread, or a call that a signal has interrupted, may be in the middle of the code that would change.
    pub fn stop_patching(&mut self) {
        self.may_patch = false;
    }

    /// The process is stopped before a call at `site`. Returns whether it will now make that call anew.
    pub fn patch(&mut self, site: u64) -> io::Result<bool> {
        if !self.may_patch || self.sites.len() == MAX_TRAMPOLINES || self.sites.contains(&site) {
            return Ok(false);
        }
        self.sites.push(site);
        let original = ptrace::getregs(self.tracee.pid())?;
        let Some(site) = Site::find(self.tracee, site, original.orig_rax) else { return Ok(false) };
        if self.base.is_none() {
            self.base = self.install(original)?;
            self.may_patch = self.base.is_some();
        }
        let trampoline = self.base.and_then(|base| site.redirect(self.tracee, base, self.sites.len() - 1));
        // The kernel skips the call at hand if its number is -1.
        let rip = trampoline.unwrap_or(original.rip - code::SYSCALL.len() as u64);
        let again = libc::user_regs_struct { rip, rax: original.orig_rax, orig_rax: u64::MAX, ..original };
        ptrace::setregs(self.tracee.pid(), again)?;
        Ok(true)
    }

    /// Turns the call at hand into an `mmap`, and copies the stub there. A policy may refuse either.
    fn install(&self, original: libc::user_regs_struct) -> io::Result<Option<u64>> {
        let mmap = libc::user_regs_struct {
            orig_rax: libc::SYS_mmap as u64,
            rdi: 0,
            rsi: LOG + LOG_BYTES,
            rdx: (libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC) as u64,
            r10: (libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as u64,
            r8: u64::MAX,
            r9: 0,
            ..original
        };
        ptrace::setregs(self.tracee.pid(), mmap)?;
        self.tracee.run_to_end_of_call()?;
        let base = ptrace::getregs(self.tracee.pid())?.rax;
        if (base as i64) < 0 {
            return Ok(None);
        }
        let stub = self.tracee.write(base, &code::stub(self.watched));
        let owner = self.tracee.write(base + OWNER, &i64::from(self.tracee.0).to_ne_bytes());
        Ok(stub.and(owner).ok().map(|()| base))
    }

    /// The calls that were logged since the last time. The log starts anew only while its process `is_stopped`.
    pub fn take_calls(&mut self, is_stopped: bool) -> io::Result<Vec<Logged>> {
        let Some(base) = self.base else { return Ok(Vec::new()) };
        let header = self.tracee.read_exactly(base + OWNER, 16)?;
        let (owner, used) = (word(&header, 0), word(&header, 1));
        if used < self.read || used > LOG_BYTES {
            return Err(io::Error::other("a program has overwritten the log of its calls"));
        }
        let bytes = self.tracee.read_exactly(base + LOG + self.read, (used - self.read) as usize)?;
        self.read = used;
        // Without an owner, a signal has interrupted the stub, which will go on to add its entry.
        if is_stopped && owner != 0 && used > LOG_BYTES / 2 {
            self.tracee.write(base + USED, &[0; 8])?;
            self.read = 0;
        }
        entries(&bytes).ok_or_else(|| io::Error::other("a program has overwritten the log of its calls"))
    }
}

/// The place in a program's own code from which a call came that has stopped at `instruction`.
pub fn site_of(tracee: Tracee, instruction: u64) -> u64 {
    code::site_behind_trampoline(tracee, instruction).unwrap_or(instruction)
}

fn word(bytes: &[u8], index: usize) -> u64 {
    u64::from_ne_bytes(bytes.as_chunks().0[index])
}

fn entries(mut log: &[u8]) -> Option<Vec<Logged>> {
    let mut calls = Vec::new();
    while !log.is_empty() {
        let (words, rest) = log.split_at_checked(ENTRY_BYTES)?;
        let (path, rest) = rest.split_at(memchr::memchr(0, rest)?);
        let [call, result, site, first, second, third, fourth] = std::array::from_fn(|index| word(words, index));
        let registers = Registers::of_call(call, site, [first, second, third, fourth, 0, 0]);
        calls.push(Logged { registers, path: path.into(), result: result as i64 });
        log = &rest[1..];
    }
    Some(calls)
}
