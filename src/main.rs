//! Every hit pays for the start of the process. With glibc, the program therefore does without Rust's own
//! start-up code, which reads `/proc/self/maps`, and without the maths library.

#![cfg_attr(any(fuzzing, all(target_os = "linux", target_env = "gnu", not(test))), no_main)]

// With `--cfg fuzzing`, as scripts/fuzz builds it, this program is the library's fuzzer.
#[cfg(fuzzing)]
use sdfg_launch as _;

#[cfg(not(any(fuzzing, all(target_os = "linux", target_env = "gnu", not(test)))))]
fn main() -> std::process::ExitCode {
    // Rust's start-up code has ignored SIGPIPE, and what we were given is lost. Nearly always, it is the default.
    // SAFETY: no handler is involved.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_DFL) };
    sdfg_launch::cli::main().into()
}

#[cfg(all(not(fuzzing), target_os = "linux", target_env = "gnu", not(test)))]
mod start {
    use std::ffi::c_int;

    /// Rust's exit status after a panic.
    const PANICKED: u8 = 101;

    #[unsafe(no_mangle)]
    extern "C" fn main() -> c_int {
        // SAFETY: these calls touch no memory of ours, and no other thread runs yet.
        unsafe {
            // A file of ours must not take the place of a standard stream that is closed. The programs that we
            // start find it closed again.
            for stream in 0..3 {
                if libc::fcntl(stream, libc::F_GETFD) < 0 {
                    libc::open(c"/dev/null".as_ptr(), libc::O_RDWR | libc::O_CLOEXEC);
                }
            }
            // Memory that is handed back would have to be faulted in again.
            libc::mallopt(libc::M_TRIM_THRESHOLD, 16 << 20);
            libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        }
        prepare_heap();
        std::process::exit(std::panic::catch_unwind(sdfg_launch::cli::main).unwrap_or(PANICKED).into())
    }

    /// A hit uses about this much heap. Asking for its pages at once takes a third of the time that a fault on each
    /// does. Linux before 5.14 refuses, and the pages then come as usual.
    fn prepare_heap() {
        const BYTES: usize = 448 << 10;
        const POPULATE_WRITE: c_int = 23;
        // SAFETY: the advice changes no contents. It covers a block of ours, and the start of that block's first page.
        unsafe {
            let block = std::hint::black_box(libc::malloc(BYTES));
            let page = libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(block.map_addr(|address| address & !(page - 1)), BYTES, POPULATE_WRITE);
            libc::free(block);
        }
    }

    /// The only two functions that our dependencies take from libm.
    #[cfg(not(target_feature = "crt-static"))]
    mod maths {
        #[unsafe(no_mangle)]
        extern "C" fn log(value: f64) -> f64 {
            libm::log(value)
        }

        #[unsafe(no_mangle)]
        extern "C" fn pow(base: f64, exponent: f64) -> f64 {
            libm::pow(base, exponent)
        }
    }
}
