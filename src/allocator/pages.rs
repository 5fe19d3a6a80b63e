//! Has the kernel provide huge pages just before the program needs them.
//!
//! A virtual machine may give its free huge pages back to the host after a few seconds, and then waits milliseconds for
//! each. That would eat the gain of a compile after a pause. So once a page has been slow to come, the program takes
//! small ones. It tries again now and then, since a page that has been fetched serves many compiles in turn. In a long
//! run with an idle core, a second thread fetches huge pages ahead of it instead.

use super::{Pointer, close, may_start_thread, open};
use core::cell::UnsafeCell;
use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

pub const HUGE_PAGE_BYTES: usize = 2 << 20;
/// An area grows by this much at a time. Only the pages that are touched cost memory.
pub const SPAN_BYTES: usize = 64 << 20;
/// Clearing a huge page takes a tenth of this.
const SLOW_NANOSECONDS: i64 = 1_500_000;
/// A shorter run loses more to the second thread than it gains.
const LONG_RUN_NANOSECONDS: i64 = 100_000_000;
/// After a slow page, this many are made of small ones.
const PAGES_TO_SKIP: usize = 7;
/// The thread's lead grows to this with the memory in use, since a short run would only waste the pages.
const MAX_PAGES_AHEAD: usize = 4;

const MADV_HUGEPAGE: c_int = 14;
const MADV_NOHUGEPAGE: c_int = 15;
/// Since Linux 5.14.
const MADV_POPULATE_WRITE: c_int = 23;
const CLOCK_THREAD_CPUTIME_ID: c_int = 3;
const SIG_SETMASK: c_int = 2;
const READ_ONLY_UNINHERITED: c_int = 0o2000000;

type SignalSet = [u64; 16];

/// glibc's `sem_t`.
#[repr(C)]
struct Semaphore(UnsafeCell<[u64; 4]>);

// SAFETY: only glibc's functions for semaphores touch it.
unsafe impl Sync for Semaphore {}

unsafe extern "C" {
    safe fn __errno_location() -> *mut c_int;
    fn madvise(address: Pointer, length: usize, advice: c_int) -> c_int;
    fn clock_gettime(clock: c_int, time: *mut [i64; 2]) -> c_int;
    fn pthread_create(id: *mut usize, options: Pointer, run: extern "C" fn(Pointer) -> !, argument: Pointer) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn sched_getaffinity(process: c_int, size: usize, cores: *mut u64) -> c_int;
    fn read(file: c_int, bytes: *mut u8, length: usize) -> isize;
    fn sem_init(semaphore: *const Semaphore, is_shared: c_int, count: c_uint) -> c_int;
    fn sem_post(semaphore: *const Semaphore) -> c_int;
    fn sem_wait(semaphore: *const Semaphore) -> c_int;
}

/// Memory that is handed out from low addresses to high ones.
pub struct Area {
    /// The start of the first huge page that is not in use. It is 0 until there is one in use.
    next: AtomicUsize,
    end: AtomicUsize,
    pages_used: AtomicUsize,
}

pub static HEAP: Area = Area::new();
pub static REGION: Area = Area::new();
static HAS_MOVED: Semaphore = Semaphore(UnsafeCell::new([0; 4]));
static LEFT_TO_SKIP: AtomicUsize = AtomicUsize::new(0);
static HAS_TRIED_THREAD: AtomicBool = AtomicBool::new(false);
static HAS_THREAD: AtomicBool = AtomicBool::new(false);

impl Area {
    const fn new() -> Self {
        Self { next: AtomicUsize::new(0), end: AtomicUsize::new(0), pages_used: AtomicUsize::new(0) }
    }

    /// Whether the address lies just above the pages in use.
    pub fn is_new(&self, address: usize) -> bool {
        let next = self.next.load(Relaxed);
        address.wrapping_sub(next) < SPAN_BYTES && next != 0
    }

    /// The start and the end of what is not in use.
    pub fn room(&self) -> Option<(usize, usize)> {
        let (next, end) = (self.next.load(Relaxed), self.end.load(Relaxed));
        if next < end { Some((next, end)) } else { None }
    }

    /// The program is about to use the page at `address`, in a mapping that reaches to `end`.
    #[cold]
    pub fn enter(&self, address: usize, end: usize) {
        let page = address & !(HUGE_PAGE_BYTES - 1);
        self.next.store(page + HUGE_PAGE_BYTES, Relaxed);
        self.end.store(end, Relaxed);
        self.pages_used.fetch_add(1, Relaxed);
        // SAFETY: each thread has its own `errno`, which the program must find as it was.
        let errno = unsafe { __errno_location().read() };
        if HAS_THREAD.load(Acquire) {
            // SAFETY: `start_thread` has set it up.
            unsafe { sem_post(&HAS_MOVED) };
        } else if let Some(left) = LEFT_TO_SKIP.load(Relaxed).checked_sub(1) {
            LEFT_TO_SKIP.store(left, Relaxed);
        } else {
            advise(page, end.saturating_sub(page), MADV_HUGEPAGE);
            if is_slow_to_fetch(page) {
                take_small_pages();
            }
        }
        // SAFETY: as above.
        unsafe { __errno_location().write(errno) };
    }

    /// The page that is this far ahead, unless it would probably be wasted.
    fn page_ahead(&self, lead: usize) -> Option<usize> {
        let (next, end) = self.room()?;
        let page = next + lead * HUGE_PAGE_BYTES;
        if lead < self.pages_used.load(Relaxed) && page < end { Some(page) } else { None }
    }
}

fn advise(address: usize, length: usize, advice: c_int) {
    // SAFETY: none of our kinds of advice changes any contents, so they are harmless at any address.
    unsafe { madvise(address as Pointer, length, advice) };
}

/// The CPU time of this thread.
fn nanoseconds_run() -> i64 {
    let mut time = [0; 2];
    // SAFETY: the pointer is to a live `timespec`.
    unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time[0] * 1_000_000_000 + time[1]
}

fn is_slow_to_fetch(page: usize) -> bool {
    let start = nanoseconds_run();
    // One byte brings in its whole huge page.
    advise(page, 1, MADV_POPULATE_WRITE);
    nanoseconds_run() - start > SLOW_NANOSECONDS
}

fn take_small_pages() {
    LEFT_TO_SKIP.store(PAGES_TO_SKIP, Relaxed);
    for (next, end) in [&HEAP, &REGION].into_iter().filter_map(Area::room) {
        advise(next, end - next, MADV_NOHUGEPAGE);
    }
    let would_help = nanoseconds_run() > LONG_RUN_NANOSECONDS && may_start_thread() && runnable_threads() < cores();
    if would_help && !HAS_TRIED_THREAD.swap(true, Relaxed) {
        start_thread();
    }
}

/// The program works as well if this fails.
fn start_thread() {
    let (mut id, mut mask) = (0, [0; 16]);
    // SAFETY: the pointers are to live values of glibc's sizes.
    unsafe {
        sem_init(&HAS_MOVED, 0, 0);
        // The thread inherits this mask, so signals still reach the program's own.
        pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], &raw mut mask);
        HAS_THREAD.store(pthread_create(&raw mut id, null_mut(), stay_ahead, null_mut()) == 0, Release);
        pthread_sigmask(SIG_SETMASK, &raw const mask, null_mut());
    }
}

extern "C" fn stay_ahead(_: Pointer) -> ! {
    loop {
        // SAFETY: `start_thread` has set it up.
        unsafe { sem_wait(&HAS_MOVED) };
        // The program may reach the very next page while we are at it, and would then have to wait.
        for lead in 1..=MAX_PAGES_AHEAD {
            for page in [&REGION, &HEAP].into_iter().filter_map(|area| area.page_ahead(lead)) {
                if runnable_threads() <= cores() {
                    advise(page, HUGE_PAGE_BYTES, MADV_HUGEPAGE);
                    touch(page);
                }
            }
        }
    }
}

/// With `madvise`, the program could map no memory until the page has come.
fn touch(page: usize) {
    // SAFETY: it changes no contents. The page was not in use a moment ago, so the program has not unmapped it.
    let _ = unsafe { AtomicUsize::from_ptr(page as *mut usize) }.compare_exchange(0, 0, Relaxed, Relaxed);
}

fn cores() -> u32 {
    let mut cores = [0u64; 16];
    // SAFETY: the size is the buffer's. After a failure it stays empty.
    unsafe { sched_getaffinity(0, size_of_val(&cores), cores.as_mut_ptr()) };
    cores.iter().map(|word| word.count_ones()).sum()
}

/// Those of the whole machine, this one included.
fn runnable_threads() -> u32 {
    let mut load = [0; 128];
    // SAFETY: the size is the buffer's. After a failure it stays empty.
    unsafe {
        let file = open(c"/proc/loadavg".as_ptr(), READ_ONLY_UNINHERITED);
        read(file, load.as_mut_ptr(), load.len());
        close(file);
    }
    let field = load.split(|byte| b" /".contains(byte)).nth(3).unwrap_or_default();
    str::from_utf8(field).ok().and_then(|field| field.parse().ok()).unwrap_or(u32::MAX)
}
