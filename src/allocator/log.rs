//! How the preloaded library tells the launcher what became of each front end. Both are built with this file.

/// Names a file, to which each front end appends one byte at its start and one at its end.
pub const VARIABLE: &core::ffi::CStr = c"SDFG_LAUNCH_FRONT_END_LOG";
/// With this variable set, the library starts no thread.
pub const WITHOUT_THREAD: &core::ffi::CStr = c"SDFG_LAUNCH_WITHOUT_THREAD";
pub const STARTED: u8 = b'+';
/// The front end has not crashed. The source may still have errors.
pub const ENDED_WELL: u8 = b'-';
