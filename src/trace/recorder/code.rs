//! The machine code that a recorder puts into a process on x86-64.
//!
//! ```text
//! 0            the stub
//! KINDS        one byte for each call's number, which tells the stub how to log it
//! TRAMPOLINES  one for each patched site: the instruction that the jump has displaced, and a call that stops
//! OWNER        the thread that may log, or 0 while it is doing so
//! USED         the length of the log
//! LOG          for each call its number, result, site and four arguments, then its path and a NUL
//! ```

use crate::trace::calls::{self, Loggable, Watched};
use crate::trace::tracee::Tracee;
use nix::sys::ptrace;

const KINDS: usize = 512;
const MAX_CALLS: usize = 512;
const TRAMPOLINES: u64 = 1024;
const TRAMPOLINE_BYTES: u64 = 64;
pub const MAX_TRAMPOLINES: usize = ((OWNER - TRAMPOLINES) / TRAMPOLINE_BYTES) as usize;
/// The data starts a new page, since a processor takes a write near code for a change of that code.
pub const OWNER: u64 = 4096;
pub const USED: u64 = OWNER + 8;
pub const LOG: u64 = USED + 8;
pub const LOG_BYTES: u64 = 120 << 10;
pub const ENTRY_BYTES: usize = 7 * 8;
/// Beyond this length the stub lets calls stop. A signal's handler may add one more entry of the longest kind.
const FULL: u64 = LOG_BYTES - 3 * libc::PATH_MAX as u64;

/// The filter passes a call that has this sixth argument, and that ends at this offset in its page.
pub const PASS_WORD: u64 = 0x5df6_1a0c_93e7_b24d;
pub const PASS_OFFSET: u32 = 2;

pub const SYSCALL: [u8; 2] = [0x0f, 0x05];
const JUMP_BYTES: u64 = 5;

// The bits of a call's kind.
const IS_LOGGED: u8 = 1;
const HAS_PATH: u8 = 2;
const HAS_FOLDER: u8 = 4;
const HAS_OPEN_FLAGS: u8 = 8;
const MAY_PRINT: u8 = 16;

/// Where a trampoline jumps to. The stub starts with its call, so that the filter can know that call's place.
const ENTRY: u64 = 8;

// A trampoline comes here with the address of its own `syscall` in rcx. The stub returns there to have the call
// stop, or just behind it with the result. Like the kernel, it is free to change rcx and r11.
std::arch::global_asm!(
    ".pushsection .rodata",
    ".globl sdfg_launch_stub",
    ".hidden sdfg_launch_stub",
    "sdfg_launch_stub:",
    ".Lstub:",
    "    syscall",
    "    jmp .Lcalled",
    ".org .Lstub + {ENTRY}",
    "    cmp rax, {MAX_CALLS}",
    "    jae .Lreturn",
    "    lea r11, [rip + .Lstub + {KINDS}]",
    "    movzx r11d, byte ptr [r11 + rax]",
    "    test r11d, r11d",
    "    jz .Lreturn",
    // The caller may keep data in the 128 bytes below its stack.
    "    lea rsp, [rsp - 128]",
    "    push rcx",
    "    push rax",
    "    push r9",
    "    push rbx",
    "    push rbp",
    "    test r11b, {MAY_PRINT}",
    "    jz .Lfind_path",
    "    cmp edi, 2",
    "    jbe .Lrestore",
    // rbp becomes the path or 0, and ecx the argument after it.
    ".Lfind_path:",
    "    xor ebp, ebp",
    "    test r11b, {HAS_PATH}",
    "    jz .Ltake_log",
    "    mov rbp, rdi",
    "    mov ecx, esi",
    "    test r11b, {HAS_FOLDER}",
    "    jz .Lcheck_path",
    "    cmp edi, {AT_FDCWD}",
    "    jne .Lrestore",
    "    mov rbp, rsi",
    "    mov ecx, edx",
    ".Lcheck_path:",
    "    test rbp, rbp",
    "    jz .Lrestore",
    "    test r11b, {HAS_OPEN_FLAGS}",
    "    jz .Ltake_log",
    "    test ecx, {WRITING}",
    "    jnz .Lrestore",
    ".Ltake_log:",
    "    cmp qword ptr [rip + .Lstub + {USED}], {FULL}",
    "    ja .Lrestore",
    "    mov eax, {GETTID}",
    "    syscall",
    "    cmp rax, [rip + .Lstub + {OWNER}]",
    "    jne .Lrestore",
    "    mov qword ptr [rip + .Lstub + {OWNER}], 0",
    "    push rax",
    // The stack now holds the owner, rbp, rbx, r9, the call's number and the way back. rbx runs along the entry.
    "    lea rbx, [rip + .Lstub + {LOG}]",
    "    add rbx, [rip + .Lstub + {USED}]",
    "    mov rcx, [rsp + 40]",
    "    mov rcx, [rcx - 8]",
    "    mov rax, [rsp + 32]",
    "    mov [rbx], rax",
    "    mov [rbx + 16], rcx",
    "    mov [rbx + 24], rdi",
    "    mov [rbx + 32], rsi",
    "    mov [rbx + 40], rdx",
    "    mov [rbx + 48], r10",
    "    add rbx, {ENTRY_BYTES}",
    "    test rbp, rbp",
    "    jz .Lcall",
    "    xor r11d, r11d",
    ".Lcopy:",
    "    mov cl, [rbp + r11]",
    "    test cl, cl",
    "    jz .Lcall",
    "    mov [rbx], cl",
    "    inc rbx",
    "    inc r11d",
    "    cmp r11d, {PATH_MAX}",
    "    jb .Lcopy",
    ".Lcall:",
    "    mov byte ptr [rbx], 0",
    "    movabs r9, {PASS_WORD}",
    "    jmp .Lstub",
    ".Lcalled:",
    "    mov [rsp + 32], rax",
    "    add qword ptr [rsp + 40], 2",
    // A call without a path is of interest only if it has failed.
    "    test rbp, rbp",
    "    jnz .Lcommit",
    "    test rax, rax",
    "    jns .Lrelease_log",
    ".Lcommit:",
    "    lea rcx, [rip + .Lstub + {LOG}]",
    "    mov r11, [rip + .Lstub + {USED}]",
    "    mov [rcx + r11 + 8], rax",
    "    sub rbx, rcx",
    "    inc rbx",
    "    mov [rip + .Lstub + {USED}], rbx",
    ".Lrelease_log:",
    "    pop qword ptr [rip + .Lstub + {OWNER}]",
    ".Lrestore:",
    "    pop rbp",
    "    pop rbx",
    "    pop r9",
    "    pop rax",
    "    pop rcx",
    "    lea rsp, [rsp + 128]",
    ".Lreturn:",
    "    jmp rcx",
    ".org .Lstub + {KINDS}",
    ".popsection",
    ENTRY = const ENTRY,
    MAX_CALLS = const MAX_CALLS,
    KINDS = const KINDS,
    OWNER = const OWNER,
    USED = const USED,
    LOG = const LOG,
    FULL = const FULL,
    ENTRY_BYTES = const ENTRY_BYTES,
    PASS_WORD = const PASS_WORD,
    HAS_PATH = const HAS_PATH,
    HAS_FOLDER = const HAS_FOLDER,
    HAS_OPEN_FLAGS = const HAS_OPEN_FLAGS,
    MAY_PRINT = const MAY_PRINT,
    WRITING = const libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC,
    AT_FDCWD = const libc::AT_FDCWD,
    PATH_MAX = const libc::PATH_MAX,
    GETTID = const libc::SYS_gettid,
);

unsafe extern "C" {
    safe static sdfg_launch_stub: [u8; KINDS];
}

/// The stub with its table of kinds.
pub fn stub(watched: Watched) -> Vec<u8> {
    let mut kinds = [0; MAX_CALLS];
    for (number, loggable) in calls::loggable(watched) {
        let bit = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
        kinds[number as usize] = match loggable {
            Loggable::Path { has_folder, has_open_flags } => {
                IS_LOGGED | HAS_PATH | bit(has_folder, HAS_FOLDER) | bit(has_open_flags, HAS_OPEN_FLAGS)
            }
            Loggable::Result { stops_to_print } => IS_LOGGED | bit(stops_to_print, MAY_PRINT),
        };
    }
    [sdfg_launch_stub, kinds].concat()
}

/// A `syscall` instruction with a neighbour that is long enough to make room for a jump, and that can run anywhere.
pub struct Site {
    /// The address just behind the `syscall`.
    end: u64,
    before: Vec<u8>,
    after: Vec<u8>,
    /// The word in which the jump will start.
    replaced: [u8; 8],
}

impl Site {
    /// How far a short jump reaches.
    const REACH: usize = 136;

    /// A call with this number has stopped at `end`. These are the forms that glibc has.
    pub fn find(tracee: Tracee, end: u64, call: u64) -> Option<Self> {
        let code = tracee.read_exactly(end - Self::REACH as u64, 2 * Self::REACH).ok()?;
        let (before, after) = (code[..Self::REACH].strip_suffix(&SYSCALL)?, &code[Self::REACH..]);
        let (before, after): (&[u8], &[u8]) = match (before.last_chunk::<5>()?, after) {
            // mov $call, %eax
            (load @ [0xb8, number @ ..], _) if *number == (call as u32).to_le_bytes() => (load, b""),
            // mov $AT_FDCWD, %edi, or mov 16(%rsp), %rax
            (load @ ([0xbf, 0x9c, 0xff, 0xff, 0xff] | [0x48, 0x8b, 0x44, 0x24, 0x10]), _) => (load, b""),
            // cmp $-4096, %rax
            (_, [0x48, 0x3d, 0x00, 0xf0, 0xff, 0xff, ..]) if !is_jumped_to(&code, Self::REACH) => (b"", &after[..6]),
            _ => return None,
        };
        let replaced = *code[Self::REACH - SYSCALL.len() - before.len()..].first_chunk()?;
        Some(Self { end, before: before.into(), after: after.into(), replaced })
    }

    /// Writes the trampoline with this index, and the jump to it. Returns where to go on with the call at hand.
    pub fn redirect(&self, tracee: Tracee, base: u64, index: usize) -> Option<u64> {
        let trampoline = base + TRAMPOLINES + index as u64 * TRAMPOLINE_BYTES;
        let end_of = |code: &[u8]| trampoline + code.len() as u64;
        let mut code = self.before.clone();
        let restart = end_of(&code);
        // lea 21(%rip), %rcx, which passes over the jump and the two words.
        code.extend([0x48, 0x8d, 0x0d, 21, 0, 0, 0]);
        code.extend(jump(end_of(&code), base + ENTRY)?);
        code.extend([PASS_WORD, self.end].map(u64::to_ne_bytes).as_flattened());
        code.extend(SYSCALL.iter().chain(&self.after));
        code.extend(jump(end_of(&code), self.end + self.after.len() as u64)?);

        let start = self.end - (SYSCALL.len() + self.before.len()) as u64;
        let mut word = self.replaced;
        word[..JUMP_BYTES as usize].copy_from_slice(&jump(start, trampoline)?);
        tracee.write(trampoline, &code).ok()?;
        ptrace::write(tracee.pid(), start as ptrace::AddressType, i64::from_ne_bytes(word)).ok()?;
        Some(restart)
    }
}

/// The site whose trampoline has a `syscall` that ends at `instruction`, if there is one.
pub fn site_behind_trampoline(tracee: Tracee, instruction: u64) -> Option<u64> {
    let words = tracee.read_exactly(instruction - SYSCALL.len() as u64 - 16, 16).ok()?;
    let site = words.strip_prefix(&PASS_WORD.to_ne_bytes())?;
    Some(u64::from_ne_bytes(site.try_into().ok()?))
}

/// `None` if it is too far, as it is from a program that is not position-independent.
fn jump(from: u64, to: u64) -> Option<[u8; JUMP_BYTES as usize]> {
    let [a, b, c, d] = i32::try_from(to.wrapping_sub(from + JUMP_BYTES) as i64).ok()?.to_le_bytes();
    Some([0xe9, a, b, c, d])
}

/// Whether any bytes of `code` could be a jump to the offset `target`.
fn is_jumped_to(code: &[u8], target: usize) -> bool {
    let lands = |end: usize, distance: i32| end.checked_add_signed(distance as isize) == Some(target);
    (0..code.len()).any(|at| match code[at..] {
        [0xeb | 0x70..=0x7f, distance, ..] if lands(at + 2, (distance as i8).into()) => true,
        [0xe9 | 0x80..=0x8f, a, b, c, d, ..] => lands(at + 5, i32::from_le_bytes([a, b, c, d])),
        _ => false,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_filter_knows_where_the_stub_makes_its_call() {
        assert!(sdfg_launch_stub[..PASS_OFFSET as usize].ends_with(&SYSCALL));
    }

    #[test]
    fn an_instruction_that_another_path_shares_is_noticed() {
        let mut code = [0x90; 64];
        assert!(!is_jumped_to(&code, 10));
        for jump in [&[0xeb, 0xe0][..], &[0x75, 0xe0], &[0xe9, 0xdd, 0xff, 0xff, 0xff]] {
            code[40..40 + jump.len()].copy_from_slice(jump);
            assert!(is_jumped_to(&code, 10) && !is_jumped_to(&code, 11));
        }
    }
}
