#![cfg_attr(fuzzing, no_main)]

// With `--cfg fuzzing`, as scripts/fuzz builds it, this program is the library's fuzzer.
#[cfg(fuzzing)]
use sdfg_launch as _;

#[cfg(not(fuzzing))]
fn main() -> std::process::ExitCode {
    sdfg_launch::cli::main().into()
}
