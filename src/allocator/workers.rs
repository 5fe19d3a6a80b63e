//! The programs in which the preloaded library acts, and how it tells the launcher what became of each. Both are built
//! with this file.

/// A target may stand before these names and a version after them, as in `x86_64-linux-gnu-as` and `clang++-19`.
pub const WORKERS: [&[u8]; 11] =
    [b"cc1", b"cc1plus", b"f951", b"lto1", b"as", b"ld", b"ld.bfd", b"cudafe++", b"cicc", b"clang", b"clang++"];

/// nvcc's front ends exit with this status after errors in the code. Higher ones stand for a crash.
pub const WORST_ORDINARY_STATUS: i32 = 2;

/// Names a file, to which each worker appends one byte at its start and one at its end. It is not set under the
/// tracer, which sees that anyway.
pub const LOG_VARIABLE: &core::ffi::CStr = c"SDFG_LAUNCH_FRONT_END_LOG";
pub const STARTED: u8 = b'+';
/// The worker has not crashed. The source may still have errors.
pub const ENDED_WELL: u8 = b'-';

pub fn is_among(names: &[&[u8]], path: &[u8]) -> bool {
    let name = path.rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    let is_version = |part: &&[u8]| part.first().is_some_and(u8::is_ascii_digit);
    name.rsplit(|&byte| byte == b'-').find(|part| !is_version(part)).is_some_and(|name| names.contains(&name))
}
