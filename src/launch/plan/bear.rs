//! Bear 3 writes a compilation database. Its preloaded library turns each exec into one of its wrapper, which reports
//! the command and then runs it.
//!
//! A hit must be reported too. So under Bear a compiler is run as a wrapper is, and the launcher that catches it behind
//! Bear's wrapper leaves Bear before it starts anything.

use crate::bytes::variable;
use bstr::ByteSlice;

const LIBRARY: &str = "bear/libexec.so";

pub fn is_listening() -> bool {
    cfg!(target_os = "linux")
        && variable("INTERCEPT_REPORT_COMMAND").is_some()
        && variable("LD_PRELOAD").is_some_and(|it| it.contains_str(LIBRARY))
}

/// Starts this program again without Bear. It returns if Bear is not there, or if that fails.
#[cfg(target_os = "linux")]
pub fn leave() {
    use crate::bytes::{as_bytes, concat};
    use crate::process::Environment;
    use std::ffi::CString;

    if !is_listening() {
        return;
    }
    let Ok(program) = std::env::current_exe() else { return };
    let mut environment = Environment::ours();
    let preloaded = variable("LD_PRELOAD").unwrap_or_default();
    let others = preloaded.split(|byte| b": ".contains(byte)).filter(|library| !library.ends_with_str(LIBRARY));
    match bstr::join(":", others) {
        others if others.is_empty() => environment.remove("LD_PRELOAD"),
        others => environment.set("LD_PRELOAD", others),
    }
    let strings = |items: Vec<Vec<u8>>| Vec::from_iter(items.into_iter().filter_map(|item| CString::new(item).ok()));
    let kept = environment.iter().filter(|(name, _)| !name.starts_with(b"INTERCEPT_"));
    let lists = [
        strings(vec![as_bytes(&program).to_vec()]),
        strings(std::env::args_os().map(|word| as_bytes(&word).to_vec()).collect()),
        strings(kept.map(|(name, value)| concat(&[name, b"=", value]).into()).collect()),
    ];
    let [program, args, variables] =
        lists.each_ref().map(|list| Vec::from_iter(list.iter().map(|it| it.as_ptr()).chain([std::ptr::null()])));
    // SAFETY: the lists end with null, and their strings outlive the call. libc's own `execve` is Bear's now.
    unsafe { libc::syscall(libc::SYS_execve, program[0], args.as_ptr(), variables.as_ptr()) };
}
