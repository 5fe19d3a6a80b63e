//! The library that is preloaded into a compile. In the programs that do the work it replaces `malloc` with mimalloc and
//! serves anonymous mappings from huge pages. In any other program it passes each call on to glibc.
//!
//! `build.rs` compiles this file alone, so it can use no crate.

#![no_std]

mod ahead;
mod log;

use core::ffi::{c_char, c_int, c_long, c_ulong, c_void};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};

/// A target may stand before these names and a version after them, as in `x86_64-linux-gnu-as` and `clang++-19`.
const WORKERS: [&[u8]; 7] = [b"cc1", b"cc1plus", b"as", b"cudafe++", b"cicc", b"clang", b"clang++"];

const HUGE_PAGE_BYTES: usize = 2 << 20;
/// Mappings are cut from regions of this size. Only the pages that are touched cost memory.
const REGION_BYTES: usize = 64 << 20;
/// nvcc's front ends exit with this status after errors in the code. Higher ones stand for a crash.
const WORST_ORDINARY_STATUS: c_int = 2;

// These numbers are Linux's on x86-64 and on AArch64.
const AT_PAGESZ: c_ulong = 6;
const READ_WRITE: c_int = 0x3;
const PRIVATE_ANONYMOUS: c_int = 0x22;
const MADV_HUGEPAGE: c_int = 14;
const APPEND_ONLY: c_int = 0o2001;
const EINVAL: c_int = 22;
const ENOMEM: c_int = 12;
const SYS_MMAP: c_long = if cfg!(target_arch = "x86_64") { 9 } else { 222 };
const MAP_FAILED: Pointer = usize::MAX as Pointer;
const RTLD_NEXT: Pointer = usize::MAX as Pointer;

type Pointer = *mut c_void;

#[link(name = "c")]
unsafe extern "C" {
    safe fn abort() -> !;
    safe fn getauxval(kind: c_ulong) -> c_ulong;
    fn getenv(name: *const c_char) -> *const c_char;
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn write(file: c_int, bytes: *const u8, length: usize) -> isize;
    fn readlink(path: *const c_char, target: *mut u8, length: usize) -> isize;
    fn close(file: c_int) -> c_int;
    fn syscall(number: c_long, ...) -> c_long;
    fn madvise(address: Pointer, length: usize, advice: c_int) -> c_int;
    fn on_exit(handler: extern "C" fn(c_int, Pointer), argument: Pointer) -> c_int;
    fn dlsym(library: Pointer, name: *const c_char) -> Option<unsafe extern "C" fn(Pointer) -> usize>;
    fn __libc_malloc(size: usize) -> Pointer;
    fn __libc_calloc(count: usize, size: usize) -> Pointer;
    fn __libc_realloc(block: Pointer, size: usize) -> Pointer;
    fn __libc_memalign(alignment: usize, size: usize) -> Pointer;
    fn __libc_free(block: Pointer);
}

unsafe extern "C" {
    /// Until this is called, mimalloc takes the process to be loading, and gives no memory back.
    fn _mi_auto_process_init();
    fn mi_malloc(size: usize) -> Pointer;
    fn mi_calloc(count: usize, size: usize) -> Pointer;
    fn mi_realloc(block: Pointer, size: usize) -> Pointer;
    fn mi_memalign(alignment: usize, size: usize) -> Pointer;
    fn mi_free(block: Pointer);
    fn mi_usable_size(block: Pointer) -> usize;
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    abort()
}

static RAN_OUT_OF_MEMORY: AtomicBool = AtomicBool::new(false);

/// The answer cannot wait for `start`, because the loader and other libraries allocate before that.
fn is_worker() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        ANSWER.store(u8::from(has_name(&WORKERS)), Relaxed);
    }
    ANSWER.load(Relaxed) == 1
}

#[cold]
fn has_name(names: &[&[u8]]) -> bool {
    // The name that it was called by may be that of a wrapper script.
    let mut path = [0; 4096];
    // SAFETY: the length is the buffer's.
    let length = unsafe { readlink(c"/proc/self/exe".as_ptr(), path.as_mut_ptr(), path.len()) };
    let path = path.get(..length as usize).unwrap_or_default();
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let is_version = |part: &&[u8]| part.first().is_some_and(u8::is_ascii_digit);
    name.rsplit(|&byte| byte == b'-').find(|part| !is_version(part)).is_some_and(|name| names.contains(&name))
}

#[used]
#[unsafe(link_section = ".init_array")]
static START: extern "C" fn() = start;

extern "C" fn start() {
    if is_worker() {
        append_to_log(log::STARTED);
        // SAFETY: glibc has started by now, and the handler lasts as long as the process.
        unsafe {
            _mi_auto_process_init();
            on_exit(end, null_mut());
        }
        // SAFETY: the string ends in a zero.
        let may_have_thread = unsafe { getenv(log::WITHOUT_THREAD.as_ptr()) }.is_null();
        // With a second thread, glibc takes a lock for each character that cudafe++ reads or writes.
        if may_have_thread && !has_name(&[b"cudafe++"]) {
            ahead::start();
        }
    }
}

extern "C" fn end(status: c_int, _: Pointer) {
    if (0..=WORST_ORDINARY_STATUS).contains(&status) && !RAN_OUT_OF_MEMORY.load(Relaxed) {
        append_to_log(log::ENDED_WELL);
    }
}

fn append_to_log(mark: u8) {
    // SAFETY: the strings end in a zero, and the byte is a live local.
    unsafe {
        let path = getenv(log::VARIABLE.as_ptr());
        let file = if path.is_null() { -1 } else { open(path, APPEND_ONLY) };
        if file >= 0 {
            write(file, &raw const mark, 1);
            close(file);
        }
    }
}

fn noting(block: Pointer) -> Pointer {
    if block.is_null() {
        RAN_OUT_OF_MEMORY.store(true, Relaxed);
    }
    ahead::HEAP.advance_to(block as usize);
    block
}

// SAFETY, for the functions below: each has the contract of glibc's function of its name, and a process uses one of
// the two allocators for all of its life.

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc(size: usize) -> Pointer {
    unsafe { if is_worker() { noting(mi_malloc(size)) } else { __libc_malloc(size) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn calloc(count: usize, size: usize) -> Pointer {
    unsafe { if is_worker() { noting(mi_calloc(count, size)) } else { __libc_calloc(count, size) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn realloc(block: Pointer, size: usize) -> Pointer {
    if !is_worker() {
        return unsafe { __libc_realloc(block, size) };
    }
    // glibc frees a block that shrinks to nothing, where mimalloc keeps one.
    if size == 0 && !block.is_null() {
        unsafe { mi_free(block) };
        return null_mut();
    }
    noting(unsafe { mi_realloc(block, size) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn free(block: Pointer) {
    unsafe { if is_worker() { mi_free(block) } else { __libc_free(block) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn memalign(alignment: usize, size: usize) -> Pointer {
    unsafe { if is_worker() { noting(mi_memalign(alignment, size)) } else { __libc_memalign(alignment, size) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn aligned_alloc(alignment: usize, size: usize) -> Pointer {
    unsafe { memalign(alignment, size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn posix_memalign(result: *mut Pointer, alignment: usize, size: usize) -> c_int {
    if !alignment.is_power_of_two() || alignment < size_of::<Pointer>() {
        return EINVAL;
    }
    let block = unsafe { memalign(alignment, size) };
    if block.is_null() {
        return ENOMEM;
    }
    unsafe { result.write(block) };
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn valloc(size: usize) -> Pointer {
    unsafe { memalign(page_bytes(), size) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pvalloc(size: usize) -> Pointer {
    unsafe { valloc(size.checked_next_multiple_of(page_bytes()).unwrap_or(usize::MAX)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_usable_size(block: Pointer) -> usize {
    if is_worker() {
        return unsafe { mi_usable_size(block) };
    }
    unsafe { dlsym(RTLD_NEXT, c"malloc_usable_size".as_ptr()).map_or(0, |glibc| glibc(block)) }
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
        && is_worker()
        && let Some(piece) = cut_from_region(length)
    {
        return piece;
    }
    let mapped = unsafe { map(at, length, access, flags, file, offset) };
    if mapped == MAP_FAILED && is_plain_memory {
        RAN_OUT_OF_MEMORY.store(true, Relaxed);
    }
    mapped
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

fn page_bytes() -> usize {
    getauxval(AT_PAGESZ) as usize
}

/// gcc's garbage collector maps its memory in pieces that are too small or too unaligned for huge pages. A piece of a
/// region is a real mapping that is never handed out twice, so the program may unmap it as any other.
fn cut_from_region(length: usize) -> Option<Pointer> {
    static IS_BUSY: AtomicBool = AtomicBool::new(false);
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    static END: AtomicUsize = AtomicUsize::new(0);
    if length == 0 || length > REGION_BYTES / 4 || IS_BUSY.swap(true, Acquire) {
        return None;
    }
    let length = length.next_multiple_of(page_bytes());
    if END.load(Relaxed) - NEXT.load(Relaxed) < length
        && let Some(start) = new_region()
    {
        NEXT.store(start, Relaxed);
        END.store(start + REGION_BYTES, Relaxed);
    }
    let fits = END.load(Relaxed) - NEXT.load(Relaxed) >= length;
    let piece = if fits { Some(NEXT.fetch_add(length, Relaxed) as Pointer) } else { None };
    ahead::REGION.move_to(NEXT.load(Relaxed));
    IS_BUSY.store(false, Release);
    piece
}

fn new_region() -> Option<usize> {
    // SAFETY: the kernel chooses the place, so no memory that is in use changes.
    let mapped = unsafe { map(null_mut(), REGION_BYTES + HUGE_PAGE_BYTES, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0) };
    if mapped == MAP_FAILED {
        return None;
    }
    let start = (mapped as usize).next_multiple_of(HUGE_PAGE_BYTES);
    // SAFETY: the range lies inside the new mapping.
    unsafe { madvise(start as Pointer, REGION_BYTES, MADV_HUGEPAGE) };
    Some(start)
}
