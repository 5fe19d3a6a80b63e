//! Tells a compiler from any other program by its file. Starting a user's program to ask would be a side effect.

use crate::bytes::{AnyOf, as_bytes, split_path, variable};
use crate::inputs::read_constants;
use crate::process::is_script;
use std::path::Path;

/// Each driver has one of these among its messages: gcc's, clang's or flang's, nvcc, and Intel's.
const DRIVER_TEXTS: [&str; 4] =
    ["Reading specs from %s", "unknown integrated tool", "Cuda compiler driver", "__INTEL_PRE_CFLAGS"];
/// The usage of GNU's and LLVM's `ar`, the plugin that `gcc-ar` adds, and the usage of Apple's and BSD's `ar` and of
/// GNU's `nm`.
const BINUTIL_TEXTS: [&str; 4] =
    ["create an archive index (cf. ranlib)", "liblto_plugin.so", "ar -d [-", "List symbols in [file(s)]"];
/// Some releases put a few lines before hipcc.pl, which choose between it and hipcc.bin.
const HIPCC_TEXTS: [&str; 2] = ["hipcc-cmd:", "_USE_PERL_SCRIPT"];

/// Whether the program is the driver of a known compiler, and not something that stands before one.
pub fn is_compiler_file(program: &Path) -> bool {
    let Ok(real) = program.canonicalize() else { return false };
    let name = split_path(as_bytes(&real)).1;
    // The stored caches of the tests need a compiler that is the same on every machine, so theirs is a script.
    if cfg!(debug_assertions) && variable("SDFG_TEST_COMPILER").is_some_and(|scripted| scripted == name) {
        return true;
    }
    if name.starts_with(b"hipcc") {
        return has_any(&real, &HIPCC_TEXTS);
    }
    // The drivers of NVIDIA's HPC SDK lie beside their rc files.
    if (name.starts_with(b"nvc") || name.starts_with(b"pgc")) && real.with_file_name("rcfiles").is_dir() {
        return true;
    }
    !is_script(&real) && has_any(&real, &DRIVER_TEXTS)
}

/// Whether the program is an `ar`, a `ranlib` or an `nm`, and not a wrapper or a user's tool with such a name.
pub fn is_binutil_file(program: &Path) -> bool {
    !is_script(program) && has_any(program, &BINUTIL_TEXTS)
}

fn has_any(file: &Path, texts: &[&str]) -> bool {
    let mut found = false;
    read_constants(file, |piece| found = found || piece.contains_any(texts)).is_ok() && found
}
