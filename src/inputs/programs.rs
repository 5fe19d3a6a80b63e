//! The programs and libraries that are known by name.

use crate::bytes::{AnyOf, split_path};

/// Whether this is a program that reads sources.
pub fn is_compiler(program: &[u8]) -> bool {
    split_path(program).1.starts_with_any(&["cc1", "f951", "clang", "flang", "cudafe", "cicc"])
}

/// These work out constants such as `sin(1.0)` with this machine's libm, whose releases round differently.
pub fn is_llvm_compiler(program: &[u8]) -> bool {
    split_path(program).1.starts_with_any(&["clang", "flang"])
}

pub fn is_maths_library(path: &[u8]) -> bool {
    library_name(split_path(path).1).is_some_and(|name| name == b"libm")
}

/// Whether this program or library is a part of a toolchain.
pub fn is_toolchain(file: &[u8]) -> bool {
    #[rustfmt::skip]
    const NAMES: &[&str] = &[
        "gcc", "g++", "cc", "c++", "gfortran", "collect2", "lto", "lto1", "as", "ld", "lld", "mold", "ar", "ranlib",
        "nm", "objcopy", "strip", "llvm", "icx", "icpx", "nvcc", "ptxas", "nvlink", "fatbinary",
        "__nvcc_device_query", "libLLVM", "LLVMgold", "libclang", "libMLIR", "libbfd", "libopcodes", "libctf",
        "libsframe", "libisl", "libmpfr", "libmpc", "libgmp", "liblto_plugin",
    ];
    is_compiler(file) || has_part(file, NAMES)
}

/// Whether the file has one of these names, under a prefix for its target or a suffix for its version.
pub fn has_part(file: &[u8], names: &[&str]) -> bool {
    let mut parts = split_path(file).1.split(|byte| b"-.".contains(byte));
    parts.any(|part| part.is_one_of(names))
}

pub fn is_shell(program: &[u8]) -> bool {
    matches!(split_path(program).1, b"sh" | b"dash" | b"bash")
}

/// Whether this is a tool of scripts whose results come from its arguments and from files.
pub fn is_file_tool(program: &[u8]) -> bool {
    const NAMES: &str = "basename cat chmod cmake cmp cp cut dirname echo env expr false grep head ln make mkdir mktemp mv nice ninja \
        printf readlink realpath rm sdfg-launch sed sleep sort tail tee test touch tr true wc which xargs";
    split_path(program).1.is_word_of(NAMES)
}

/// The C and C++ runtimes and their usual companions. An update does not change what a program computes, but for
/// the constants that LLVM takes from libm.
pub fn is_runtime_library(name: &[u8]) -> bool {
    #[rustfmt::skip]
    const NAMES: [&str; 38] = [
        "libc", "libm", "libdl", "librt", "libpthread", "libutil", "libresolv", "libcrypt", "libgcc_s", "libstdc++",
        "libc++", "libc++abi", "libunwind", "libatomic", "libz", "libzstd", "liblzma", "libbz2", "libtinfo", "libtinfow",
        "libncurses", "libncursesw", "libedit", "libreadline", "libffi", "libxml2", "libicuuc", "libicudata", "libiconv",
        "libbsd", "libmd", "libselinux", "libpcre2-8", "libacl", "libjansson", "libz3", "libfakeroot-sysv", "libfakeroot-tcp",
    ];
    library_name(name).is_some_and(|name| name.starts_with(b"ld-") || name.is_one_of(&NAMES))
}

/// `libm` for `libm.so.6`.
pub fn library_name(name: &[u8]) -> Option<&[u8]> {
    let is_ending = |&dot: &usize| name[dot..].starts_with(b".so.") || &name[dot..] == b".so";
    memchr::memchr_iter(b'.', name).find(is_ending).map(|dot| &name[..dot])
}
