//! A thread of the preloaded library that has the kernel provide huge pages just before the compiler needs them.
//!
//! The kernel clears each huge page. A virtual machine also gives its free ones back to the host after a few seconds,
//! and then waits milliseconds for each. Without this thread, that would eat the gain of a compile after a pause.

use super::{HUGE_PAGE_BYTES, Pointer, madvise};
use core::cell::UnsafeCell;
use core::ffi::{c_int, c_uint};
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};

const AHEAD_BYTES: usize = 3 * HUGE_PAGE_BYTES;
/// Since Linux 5.14. It changes no contents, so it is harmless at any address.
const MADV_POPULATE_WRITE: c_int = 23;
const SIG_SETMASK: c_int = 2;

type SignalSet = [u64; 16];

/// glibc's `sem_t`.
#[repr(C)]
struct Semaphore(UnsafeCell<[u64; 4]>);

// SAFETY: only glibc's functions for semaphores touch it.
unsafe impl Sync for Semaphore {}

unsafe extern "C" {
    fn pthread_create(id: *mut usize, options: Pointer, run: extern "C" fn(Pointer) -> !, argument: Pointer) -> c_int;
    fn pthread_sigmask(how: c_int, new: *const SignalSet, old: *mut SignalSet) -> c_int;
    fn sem_init(semaphore: *const Semaphore, is_shared: c_int, count: c_uint) -> c_int;
    fn sem_post(semaphore: *const Semaphore) -> c_int;
    fn sem_wait(semaphore: *const Semaphore) -> c_int;
}

/// Memory that is handed out from low addresses to high ones. It holds the end of the last huge page in use.
pub struct Frontier(AtomicUsize);

pub static HEAP: Frontier = Frontier(AtomicUsize::new(0));
pub static REGION: Frontier = Frontier(AtomicUsize::new(0));
static HAS_MOVED: Semaphore = Semaphore(UnsafeCell::new([0; 4]));
static IS_RUNNING: AtomicBool = AtomicBool::new(false);

impl Frontier {
    pub fn advance_to(&self, address: usize) {
        if address > self.0.load(Relaxed) {
            self.move_to(address);
        }
    }

    #[cold]
    pub fn move_to(&self, address: usize) {
        self.0.store(address.next_multiple_of(HUGE_PAGE_BYTES), Relaxed);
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
        sem_init(&HAS_MOVED, 0, 1);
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
        // One page at a time, since the compiler cannot map memory during the call.
        for offset in (0..AHEAD_BYTES).step_by(HUGE_PAGE_BYTES) {
            for end in [&REGION, &HEAP].map(|it| it.0.load(Relaxed)).into_iter().filter(|&end| end != 0) {
                // SAFETY: see the constant. One byte brings in its whole huge page.
                unsafe { madvise((end + offset) as Pointer, 1, MADV_POPULATE_WRITE) };
            }
        }
    }
}
