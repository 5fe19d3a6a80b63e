//! A thread of the preloaded library that has the kernel provide huge pages just before the compiler needs them.
//!
//! The kernel clears each huge page. A virtual machine also gives its free ones back to the host after a few seconds,
//! and then waits milliseconds for each. Without this thread, that would eat the gain of a compile after a pause.

use super::{HUGE_PAGE_BYTES, Pointer, close, madvise, open};
use core::cell::UnsafeCell;
use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

/// The lead grows to this with the memory in use, since a short run would only waste the pages.
const MAX_PAGES_AHEAD: usize = 3;
/// Since Linux 5.14. It changes no contents, so it is harmless at any address.
const MADV_POPULATE_WRITE: c_int = 23;
const SIG_SETMASK: c_int = 2;
const READ_ONLY_UNINHERITED: c_int = 0o2000000;

type SignalSet = [u64; 16];

/// glibc's `sem_t`.
#[repr(C)]
struct Semaphore(UnsafeCell<[u64; 4]>);

// SAFETY: only glibc's functions for semaphores touch it.
unsafe impl Sync for Semaphore {}

unsafe extern "C" {
    fn pthread_create(id: *mut usize, options: Pointer, run: extern "C" fn(Pointer) -> !, argument: Pointer) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn sched_getaffinity(process: c_int, size: usize, cores: *mut u64) -> c_int;
    fn read(file: c_int, bytes: *mut u8, length: usize) -> isize;
    fn sem_init(semaphore: *const Semaphore, is_shared: c_int, count: c_uint) -> c_int;
    fn sem_post(semaphore: *const Semaphore) -> c_int;
    fn sem_wait(semaphore: *const Semaphore) -> c_int;
}

/// Memory that is handed out from low addresses to high ones.
pub struct Frontier {
    /// The end of the last huge page in use.
    end: AtomicUsize,
    moves: AtomicUsize,
}

pub static HEAP: Frontier = Frontier::new();
pub static REGION: Frontier = Frontier::new();
static HAS_MOVED: Semaphore = Semaphore(UnsafeCell::new([0; 4]));
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

impl Frontier {
    const fn new() -> Self {
        Self { end: AtomicUsize::new(0), moves: AtomicUsize::new(0) }
    }

    pub fn advance_to(&self, address: usize) {
        if address > self.end.load(Relaxed) {
            self.move_to(address);
        }
    }

    #[cold]
    pub fn move_to(&self, address: usize) {
        let end = address.next_multiple_of(HUGE_PAGE_BYTES);
        if self.end.swap(end, Relaxed) == end {
            return;
        }
        self.moves.fetch_add(1, Relaxed);
        if IS_RUNNING.load(Acquire) {
            // SAFETY: `start` has set it up.
            unsafe { sem_post(&HAS_MOVED) };
        }
    }
}

/// The compiler works as well if this fails.
pub fn start() {
    let (mut id, mut mask) = (0, [0; 16]);
    // SAFETY: the pointers are to live values of glibc's sizes.
    unsafe {
        sem_init(&HAS_MOVED, 0, 0);
        // The thread inherits this mask, so signals still reach the compiler's own.
        pthread_sigmask(SIG_SETMASK, &[u64::MAX; 16], &raw mut mask);
        IS_RUNNING.store(pthread_create(&raw mut id, null_mut(), stay_ahead, null_mut()) == 0, Release);
        pthread_sigmask(SIG_SETMASK, &raw const mask, null_mut());
    }
}

extern "C" fn stay_ahead(_: Pointer) -> ! {
    loop {
        // SAFETY: `start` has set it up.
        unsafe { sem_wait(&HAS_MOVED) };
        if !has_own_core() {
            continue;
        }
        // One page at a time, since the compiler cannot map memory during the call.
        for page in 0..MAX_PAGES_AHEAD {
            for Frontier { end, moves } in [&REGION, &HEAP] {
                if page + 1 < moves.load(Relaxed) {
                    let address = end.load(Relaxed) + page * HUGE_PAGE_BYTES;
                    // SAFETY: see the constant. One byte brings in its whole huge page.
                    unsafe { madvise(address as Pointer, 1, MADV_POPULATE_WRITE) };
                }
            }
        }
    }
}

/// On a busy machine the thread would only add work.
fn has_own_core() -> bool {
    let (mut cores, mut load) = ([0u64; 16], [0; 128]);
    // SAFETY: the sizes are the buffers'. After a failure they stay empty.
    unsafe {
        sched_getaffinity(0, size_of_val(&cores), cores.as_mut_ptr());
        let file = open(c"/proc/loadavg".as_ptr(), READ_ONLY_UNINHERITED);
        read(file, load.as_mut_ptr(), load.len());
        close(file);
    }
    // The fourth field starts with the number of threads that can run, ours included.
    let running = load.split(|byte| b" /".contains(byte)).nth(3).and_then(|it| str::from_utf8(it).ok()?.parse().ok());
    running.is_some_and(|running: u32| running <= cores.iter().map(|it| it.count_ones()).sum())
}
