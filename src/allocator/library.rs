//! The library that is preloaded into a compile. In the programs that do the work, it puts the heap and large anonymous
//! mappings on huge pages. In any other program it only passes each call on.
//!
//! `build.rs` compiles this file alone, so it can use no crate.

#![no_std]

mod pages;
mod workers;

use core::ffi::{c_char, c_int, c_long, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};
use pages::{HEAP, HUGE_PAGE_BYTES, REGION, SPAN_BYTES};
use workers::{ENDED_WELL, LOG_VARIABLE, STARTED, WORKERS, WORST_ORDINARY_STATUS};

// These numbers are Linux's on x86-64 and on AArch64, and glibc's.
const READ_WRITE: c_int = 0x3;
const PRIVATE_ANONYMOUS: c_int = 0x22;
const APPEND_ONLY: c_int = 0o2001;
const SYS_MMAP: c_long = if cfg!(target_arch = "x86_64") { 9 } else { 222 };
const MAP_FAILED: Pointer = usize::MAX as Pointer;
const RTLD_NEXT: Pointer = usize::MAX as Pointer;
const M_TRIM_THRESHOLD: c_int = -1;
const M_TOP_PAD: c_int = -2;
const M_MMAP_THRESHOLD: c_int = -3;

type Pointer = *mut c_void;

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
    safe fn mallopt(option: c_int, value: c_int) -> c_int;
    safe fn __libc_malloc(size: usize) -> Pointer;
    fn sbrk(growth: isize) -> Pointer;
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(file: c_int, bytes: *const u8, length: usize) -> isize;
    fn readlink(path: *const c_char, target: *mut u8, length: usize) -> isize;
    fn close(file: c_int) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn on_exit(handler: extern "C" fn(c_int, Pointer), argument: Pointer) -> c_int;
    fn dlsym(library: Pointer, name: *const c_char) -> Pointer;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

static IS_WORKER: AtomicBool = AtomicBool::new(false);

fn has_name(names: &[&[u8]]) -> bool {
    // The name that it was called by may be that of a wrapper script.
    let mut path = [0; 4096];
    // SAFETY: the length is the buffer's.
    let length = unsafe { readlink(c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len()) };
    workers::is_among(names, path.get(..length as usize).unwrap_or_default())
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    if !has_name(&WORKERS) {
        return;
    }
    IS_WORKER.store(true, Relaxed);
    append_to_log(STARTED);
    // SAFETY: glibc has started by now, and the handler lasts as long as the process.
    unsafe { on_exit(end, null_mut()) };
    move_heap();
}

extern "C" fn end(status: c_int, _: Pointer) {
    if (0..=WORST_ORDINARY_STATUS).contains(&status) {
        append_to_log(ENDED_WELL);
    }
}

fn append_to_log(mark: u8) {
    // SAFETY: the strings end in a zero, and the byte is a live local.
    unsafe {
        let path = getenv(LOG_VARIABLE.as_ptr());
        let file = if path.is_null() { -1 } else { open(path, APPEND_ONLY) };
        if file >= 0 {
            write(file, &raw const mark, 1);
            close(file);
        }
    }
}

/// A second thread would keep the tracer from patching the program, which would then stop at every call. And glibc
/// would take a lock for each character that cudafe++ reads or writes.
fn may_start_thread() -> bool {
    // SAFETY: the string ends in a zero.
    let is_traced = unsafe { getenv(LOG_VARIABLE.as_ptr()) }.is_null();
    !is_traced && !has_name(&[b"cudafe++"])
}

/// A huge page must lie wholly inside its mapping, and be untouched. So the heap grows in large steps, and two blocks
/// that are never used take up the rest of the page in which it is now.
fn move_heap() {
    mallopt(M_TOP_PAD, SPAN_BYTES as c_int);
    // It must never shrink, since the second thread touches the pages ahead.
    mallopt(M_TRIM_THRESHOLD, -1);
    mallopt(M_MMAP_THRESHOLD, SPAN_BYTES as c_int / 2);
    // No free block is this large, so it comes from the heap's end.
    const FIRST_BYTES: usize = 256 << 10;
    let used = __libc_malloc(FIRST_BYTES) as usize + FIRST_BYTES;
    if used > heap_end() || heap_end() - used < SPAN_BYTES / 2 {
        return;
    }
    let start = (used + FIRST_BYTES).next_multiple_of(HUGE_PAGE_BYTES);
    HEAP.enter(start, heap_end());
    core::hint::black_box(__libc_malloc(start - used));
}

fn heap_end() -> usize {
    // SAFETY: it only asks.
    unsafe { sbrk(0) as usize }
}

/// The program keeps its own allocator, which is nearly always glibc's. This only watches how far the heap has come.
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> Pointer {
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    if NEXT.load(Relaxed).is_null() {
        // SAFETY: the string ends in a zero. To find a name that exists, glibc does not call `malloc`.
        NEXT.store(unsafe { dlsym(RTLD_NEXT, c"malloc".as_ptr()) }, Relaxed);
    }
    // SAFETY: a function of this name has this type.
    let next: extern "C" fn(usize) -> Pointer = unsafe { core::mem::transmute(NEXT.load(Relaxed)) };
    let block = next(size);
    // The next page is fetched a little early, before glibc writes to it.
    let soon = (block as usize).wrapping_add(size).wrapping_add(32 << 10);
    if HEAP.is_new(soon) {
        HEAP.enter(soon, heap_end());
    }
    block
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap(
    at: Pointer,
    length: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> Pointer {
    let is_plain_memory = at.is_null() && access == READ_WRITE && flags == PRIVATE_ANONYMOUS;
    if is_plain_memory
        && IS_WORKER.load(Relaxed)
        && let Some(piece) = cut_from_region(length)
    {
        return piece;
    }
    // SAFETY: the caller's contract is the kernel's.
    unsafe { map(at, length, access, flags, file, offset) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn mmap64(
    at: Pointer,
    size: usize,
    access: c_int,
    flags: c_int,
    file: c_int,
    offset: i64,
) -> Pointer {
    unsafe { mmap(at, size, access, flags, file, offset) }
}

unsafe fn map(at: Pointer, length: usize, access: c_int, flags: c_int, file: c_int, offset: i64) -> Pointer {
    let [access, flags, file] = [access, flags, file].map(c_long::from);
    unsafe { syscall(SYS_MMAP, at, length, access, flags, file, offset) as Pointer }
}

/// gcc's garbage collector maps its memory 2 MiB at a time. A piece of a region is a real mapping that is never handed
/// out twice, so the program may unmap it as any other.
fn cut_from_region(length: usize) -> Option<Pointer> {
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    if length != HUGE_PAGE_BYTES || IS_BUSY.swap(true, Acquire) {
        return None;
    }
    let room = REGION.room().or_else(new_region);
    if let Some((start, end)) = room {
        REGION.enter(start, end);
    }
    IS_BUSY.store(false, Release);
    room.map(|(start, _)| start as Pointer)
}

fn new_region() -> Option<(usize, usize)> {
    // SAFETY: the kernel chooses the place, so no memory that is in use changes.
    let mapped = unsafe { map(null_mut(), SPAN_BYTES + HUGE_PAGE_BYTES, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0) };
    if mapped == MAP_FAILED {
        return None;
    }
    let start = (mapped as usize).next_multiple_of(HUGE_PAGE_BYTES);
    Some((start, start + SPAN_BYTES))
}
