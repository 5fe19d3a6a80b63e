//! The system's own paths, whose contents do not reach a program's results.

use crate::bytes::{as_bytes, as_path, join, split_path, variable};
use crate::inputs::programs::{is_runtime_library, is_toolchain};
use bstr::{BString, ByteSlice};
use std::sync::LazyLock;

#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    // These tell a program about itself, or how much of the machine it may use.
    "/dev/null", "/dev/zero", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/proc/self/fd", "/proc/self/exe",
    "/proc/self/task", "/proc/self/cgroup", "/proc/self/mountinfo", "/sys/devices/system/cpu", "/sys/devices/system/node",
    "/sys/fs/cgroup", "/sys/fs/selinux", "/sys/kernel/mm", "/selinux", "/etc/selinux",
    // The loader's index only leads to libraries, which are seen when they are opened.
    "/etc/ld.so.cache", "/etc/ld.so.preload",
    // Shells look up who is running them.
    "/etc/nsswitch.conf", "/etc/passwd", "/etc/group", "/var/run/nscd", "/run/nscd", "/var/lib/sss", "/run/systemd/userdb",
    // The variables that choose among locales and terminals are conditions of any result that printed something.
    "/usr/lib/locale", "/usr/share/locale", "/usr/share/locale-langpack", "/usr/lib/gconv", "/usr/lib64/gconv",
    "/usr/lib/x86_64-linux-gnu/gconv", "/usr/lib/aarch64-linux-gnu/gconv",
    "/etc/terminfo", "/lib/terminfo", "/usr/lib/terminfo", "/usr/share/terminfo",
];

/// Any program may open these for its own use, as an allocator or a shell does at its start.
#[rustfmt::skip]
const FOR_OWN_USE: &[&str] = &[
    "/proc/self", "/proc/sys/vm", "/proc/sys/crypto", "/proc/sys/kernel/ngroups_max", "/proc/meminfo", "/proc/stat",
    "/proc/filesystems", "/proc/mounts", "/proc/net/if_inet6", "/proc/cpuinfo", "/dev/tty", "/dev/pts",
];

/// These are the user's own descriptions of terminals, and the files that we hold open for a program.
static OURS: LazyLock<[BString; 2]> = LazyLock::new(|| {
    let process = std::fs::read_link("/proc/self").unwrap_or_default();
    let home = variable("HOME").filter(|home| !home.is_empty()).unwrap_or_else(|| "/".into());
    [join(&home, b".terminfo"), join(&join(b"/proc", as_bytes(&process)), b"fd")]
});

fn is_below(path: &[u8], folder: impl AsRef<[u8]>) -> bool {
    path.strip_prefix(folder.as_ref()).is_some_and(|rest| matches!(rest, [] | [b'/', ..]) && !rest.contains_str("/../"))
}

pub fn is_system(path: &[u8]) -> bool {
    // Most paths differ from most of these in their last byte, and a trace asks hundreds of times.
    let is_candidate = |folder: &&&str| path.get(folder.len() - 1) == folder.as_bytes().last();
    SYSTEM.iter().filter(is_candidate).any(|folder| is_below(path, folder))
        || OURS.iter().any(|it| is_below(path, it))
        || is_time_zone(path)
}

/// Whether the kernel makes up this file. A GPU's driver says which GPUs there are, so its files count as any others.
pub fn is_kernel_file(path: &[u8]) -> bool {
    is_below(path, "/proc") && !is_below(path, "/proc/driver")
        || ["/dev/urandom", "/dev/random", "/dev/tty", "/dev/pts"].iter().any(|device| is_below(path, device))
}

/// Whether a kernel's file is opened for the program's own use, as compilers open `/dev/urandom` to name temporary
/// files. The path is then a constant of `author`, a program or library. One that a source or a flag names has none.
pub fn is_for_own_use(path: &[u8], author: &[u8]) -> bool {
    FOR_OWN_USE.iter().any(|folder| is_below(path, folder))
        || is_toolchain(author)
        // Perl, in which hipcc is written, seeds its hash tables.
        || split_path(author).1.contains_str("perl")
        || is_runtime_library(split_path(author).1)
}

pub fn is_time_zone(path: &[u8]) -> bool {
    static CHOSEN: LazyLock<Option<BString>> = LazyLock::new(|| variable("TZDIR").filter(|it| it.starts_with(b"/")));
    path == b"/etc/localtime" || is_below(path, "/usr/share/zoneinfo") || CHOSEN.iter().any(|it| is_below(path, it))
}

/// Whether the path stands for a pipe or file that we were started with and passed on, as `<(command)` does.
pub fn is_descriptor(path: &[u8]) -> bool {
    let is_numbered = |start: &&str| path.len() > start.len() && path.starts_with_str(start);
    path == b"/dev/stdin" || ["/dev/fd/", "/proc/self/fd/"].iter().any(is_numbered) && as_path(path).exists()
}
