//! The programs that `run` knows by name.

use bstr::ByteSlice;

#[rustfmt::skip]
const DRIVERS: &[&str] = &[
    "cc", "c++", "CC", "gcc", "g++", "clang", "clang++", "nvcc", "nvc", "nvc++", "hipcc", "icx", "icpx",
    "gfortran", "flang", "ifx", "nvfortran", "ftn", "ar", "ranlib", "nm",
];

#[rustfmt::skip]
const BUILD_TOOLS: &[&str] = &[
    "make", "gmake", "bmake", "remake", "ninja", "ninja-build", "samu", "n2", "muon", "b2", "bjam", "jam", "xmake",
];

/// These start other programs, and do not mind being traced.
#[rustfmt::skip]
const STARTERS: &[&str] = &[
    // Shells
    "sh", "ash", "dash", "mksh", "csh", "bsd-csh", "tcsh", "fish", "busybox", "toybox",
    // Commands that take a command
    "env", "nice", "ionice", "nohup", "timeout", "time", "xargs", "find", "flock", "setsid", "stdbuf", "taskset",
    "numactl", "chrt", "prlimit", "setarch", "setpriv", "script", "coreutils", "faketime", "tini", "dumb-init",
    // Interpreters
    "R", "Rscript",
    // Build and package tools that may well have nothing to compile
    "gn", "just", "task", "cargo", "rustup", "maturin", "go", "cgo", "uv", "uvx",
    "pixi", "mamba", "micromamba", "vcpkg", "rpmbuild",
    // Wrappers that only add flags and start the compiler: Open MPI's and ROCm's
    "opal_wrapper", "amdllvm",
];
/// So do these, whose names may end in a version. A test may be called `task1`, and would mind.
#[rustfmt::skip]
const VERSIONED_STARTERS: &[&str] = &[
    "bash", "zsh", "ksh", "python", "platform-python", "pypy", "perl", "ruby", "node", "lua", "luajit", "tclsh", "guile",
    "julia", "php", "cmake", "ctest", "cpack", "qmake",
];
/// Cargo's subcommands and build scripts.
const STARTER_PREFIXES: &[&str] = &["cargo-", "build-script-", "build_script_"];

/// Whether the launcher takes this program's calls: compiles in any language, links and archives. That holds
/// for `g++`, `g++-12` and `aarch64-linux-gnu-g++-12`, but not for `clang-format`.
pub fn is_driver(name: &[u8]) -> bool {
    // A wrapper that takes a compiler's name moves that aside, as Buildroot's does.
    let name = name.strip_suffix(b".real").or(name.strip_suffix(b".br_real")).unwrap_or(name);
    is_among(DRIVERS, tool_of(name))
}

/// Build systems expect `gcc-ar`, `llvm-ar` and their `ranlib` beside the real compiler, so those get no link on PATH.
/// Nor does `nm`, which is cached only from a trace.
pub fn gets_link(name: &[u8]) -> bool {
    name == b"cmake"
        || is_driver(name)
            && tool_of(name) != b"nm"
            && !["gcc-ar", "llvm-ar", "ranlib", ".real", ".br_real"].iter().any(|part| name.contains_str(part))
}

pub fn is_build_tool(name: &[u8]) -> bool {
    is_among(BUILD_TOOLS, name) || is_among(BUILD_TOOLS, without_version(name))
}

pub fn is_followed(name: &[u8]) -> bool {
    is_build_tool(name)
        || is_among(STARTERS, name)
        || is_among(VERSIONED_STARTERS, without_version(name))
        || STARTER_PREFIXES.iter().any(|prefix| name.starts_with_str(prefix))
}

fn is_among(names: &[&str], name: &[u8]) -> bool {
    names.iter().any(|known| name == known.as_bytes())
}

/// The name without a target before it, or a version or variant after it.
fn tool_of(name: &[u8]) -> &[u8] {
    let is_version = |part: &[u8]| part.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
    name.rsplit_str("-").find(|part| !is_version(part) && !is_among(&["posix", "win32", "new"], part)).unwrap_or(name)
}

fn without_version(name: &[u8]) -> &[u8] {
    let stem = name.split(u8::is_ascii_digit).next().unwrap_or(name);
    stem.strip_suffix(b"-").unwrap_or(stem)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn targets_and_versions_do_not_hide_a_program() {
        for name in
            ["x86_64-conda-linux-gnu-c++", "clang++-16", "x86_64-w64-mingw32-gcc-posix", "flang-new-19", "gcc-ar"]
        {
            assert!(is_driver(name.as_bytes()), "{name}");
        }
        for name in ["python3.13t", "perl5.36-x86_64-linux-gnu", "make-4.4", "b2", "ksh93", "build-script-build"] {
            assert!(is_followed(name.as_bytes()), "{name}");
        }
        for name in [
            "clang-scan-deps",
            "clang-format-16",
            "cc1plus",
            "tar",
            "gdb",
            "sha1sum",
            "b3sum",
            "make_test",
            "7z",
            "task1",
        ] {
            assert!(!is_driver(name.as_bytes()) && !is_followed(name.as_bytes()), "{name}");
        }
    }
}
