//! The paths that are known by name not to reach a program's results.

use crate::bytes::{as_path, split_path};
use bstr::ByteSlice;

#[rustfmt::skip]
const FOLDERS_AND_FILES: &[&str] = &[
    // These tell a program about itself, its terminal or the load of the machine.
    "/proc", "/sys/devices/system", "/sys/fs", "/sys/kernel", "/dev/null", "/dev/zero", "/dev/urandom", "/dev/random",
    "/dev/tty", "/dev/pts", "/dev/fd", "/dev/stdin", "/dev/stdout", "/dev/stderr", "/selinux", "/etc/selinux",
    // The loader's index only leads to libraries, which are seen when they are opened.
    "/etc/ld.so.cache", "/etc/ld.so.preload",
    // Shells look up who is running them.
    "/etc/nsswitch.conf", "/etc/passwd", "/etc/group", "/var/run/nscd", "/run/nscd", "/var/lib/sss", "/run/systemd/userdb",
];

pub fn is_known(path: &[u8]) -> bool {
    let is_below = |folder: &&str| path.starts_with_str(folder) && as_path(path).starts_with(folder);
    // A GPU's driver says which GPUs there are.
    FOLDERS_AND_FILES.iter().any(is_below) && !is_below(&"/proc/driver")
        || is_time_zone(path)
        || path.starts_with(b"/") && is_system_data(path)
}

/// Locales and descriptions of terminals. The variables that choose among them are conditions of any result that
/// printed something. A project may have folders of the same names, so the file's own name must fit too.
fn is_system_data(path: &[u8]) -> bool {
    let (folder, name) = split_path(path);
    let is_locale = name.starts_with(b"LC_")
        || name.ends_with(b".mo")
        || [b"locale.alias".as_slice(), b"locale-archive", b"SYS_LC_MESSAGES"].contains(&name);
    let is_terminfo = |folder: &[u8]| folder.ends_with(b"/terminfo") || folder.ends_with(b"/.terminfo");
    is_locale && (path.contains_str("/share/locale") || path.contains_str("/lib/locale/"))
        || path.starts_with(b"/usr/lib") && path.contains_str("/gconv/")
        || is_terminfo(path)
        || split_path(folder).1.len() <= 2 && is_terminfo(split_path(folder).0)
}

pub fn is_time_zone(path: &[u8]) -> bool {
    path == b"/etc/localtime" || path.starts_with(b"/") && path.contains_str("/share/zoneinfo/")
}

/// Whether the path stands for a pipe or file that we were started with and passed on, as `<(command)` does.
pub fn is_descriptor(path: &[u8]) -> bool {
    let is_numbered = |start: &&str| path.len() > start.len() && path.starts_with_str(start);
    path == b"/dev/stdin" || ["/dev/fd/", "/proc/self/fd/"].iter().any(is_numbered) && as_path(path).exists()
}

/// The C and C++ runtimes and their usual companions. An update does not change what a program computes.
pub fn is_runtime_library(name: &[u8]) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 38] = [
        "libc", "libm", "libdl", "librt", "libpthread", "libutil", "libresolv", "libcrypt", "libgcc_s", "libstdc++",
        "libc++", "libc++abi", "libunwind", "libatomic", "libz", "libzstd", "liblzma", "libbz2", "libtinfo", "libtinfow",
        "libncurses", "libncursesw", "libedit", "libreadline", "libffi", "libxml2", "libicuuc", "libicudata", "libiconv",
        "libbsd", "libmd", "libselinux", "libpcre2-8", "libacl", "libjansson", "libz3", "libfakeroot-sysv", "libfakeroot-tcp",
    ];
    library_name(name)
        .is_some_and(|name| name.starts_with(b"ld-") || NAMES.iter().any(|known| name == known.as_bytes()))
}

/// `libm` for `libm.so.6`.
pub fn library_name(name: &[u8]) -> Option<&[u8]> {
    name.split_once_str(".so.").map(|(name, _)| name).or(name.strip_suffix(b".so"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_s_files_are_never_taken_for_the_system_s() {
        for path in
            ["/usr/lib/locale/C.utf8/LC_CTYPE", "/opt/gcc/share/locale/de/LC_MESSAGES/gcc.mo", "/lib/terminfo/x/xterm"]
        {
            assert!(is_known(path.as_bytes()), "{path}");
        }
        for path in [
            "/src/lib/locale/format.o",
            "/src/terminfo/libread.a",
            "/src/gconv/a.c",
            "/process/a.h",
            "/proc/driver/nvidia",
        ] {
            assert!(!is_known(path.as_bytes()), "{path}");
        }
    }
}
