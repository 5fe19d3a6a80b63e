//! Says where the tracer works, links the program so that it starts quickly, and builds the library that it carries.

use std::path::{Path, PathBuf};
use std::process::Command;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_default()
}

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let [target, system, processor] = ["TARGET", "CARGO_CFG_TARGET_OS", "CARGO_CFG_TARGET_ARCH"].map(variable);
    println!("cargo::rustc-check-cfg=cfg(has_tracer)");
    if system == "linux" && ["x86_64", "aarch64"].contains(&processor.as_str()) {
        println!("cargo::rustc-cfg=has_tracer");
    }
    let library = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("allocator.so");
    let has_glibc = ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"].contains(&target.as_str());
    if has_glibc {
        // Every hit pays for the start of the process, so the unwinder is linked in, and libgcc_s is not loaded.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
    if has_glibc && variable("OPT_LEVEL") != "0" {
        order_hot_code(&target, &library.with_file_name("empty.rs"));
    }
    // A type check for another platform has no linker for it.
    println!("cargo::rerun-if-env-changed=SDFG_BUILD_WITHOUT_ALLOCATOR");
    if has_glibc && variable("SDFG_BUILD_WITHOUT_ALLOCATOR").is_empty() {
        build_allocator(&target, &library);
    } else {
        std::fs::write(library, "").expect("OUT_DIR can be written");
    }
}

/// Of the linkers, only lld and GNU's ld take such a script. So it is tried on an empty program first.
fn order_hot_code(target: &str, source: &Path) {
    println!("cargo::rerun-if-changed=src/hot_code.ld");
    let flag = format!("-Wl,-T,{}/src/hot_code.ld", variable("CARGO_MANIFEST_DIR"));
    std::fs::write(source, "fn main() {}").expect("OUT_DIR can be written");
    let mut rustc = Command::new(std::env::var_os("RUSTC").expect("cargo sets RUSTC"));
    rustc.arg(source).args(["--target", target, &format!("-Clink-arg={flag}"), "-o"]).arg(source.with_extension(""));
    rustc.args(std::env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| !flag.is_empty()));
    if rustc.output().is_ok_and(|output| output.status.success() && output.stderr.is_empty()) {
        println!("cargo::rustc-link-arg-bins={flag}");
    }
}

/// Cargo cannot yet make one target's output an input of another, so this calls rustc itself.
fn build_allocator(target: &str, library: &Path) {
    println!("cargo::rerun-if-changed=src/allocator");
    // Under `cargo clippy` the wrapper is clippy, which then lints this file too.
    let wrapper = std::env::var_os("RUSTC_WORKSPACE_WRAPPER").filter(|wrapper| !wrapper.is_empty());
    let mut words = wrapper.into_iter().chain(std::env::var_os("RUSTC"));
    let mut rustc = Command::new(words.next().expect("cargo sets RUSTC"));
    rustc.args(words).args(["src/allocator/library.rs", "--edition=2024", "--crate-type=cdylib", "--target", target]);
    rustc.args(["-Copt-level=3", "-Cpanic=abort", "-Clto", "-Cstrip=symbols", "-o"]).arg(library);
    rustc.args(std::env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.args(variable("CARGO_ENCODED_RUSTFLAGS").split('\x1f').filter(|flag| flag.starts_with("-Clink-arg=")));
    // Before glibc 2.34, some of the functions that it calls lie in libraries of their own.
    rustc.args(["-lpthread", "-ldl", "-lc", "-Wl,-z,defs"].map(|flag| format!("-Clink-arg={flag}")));
    assert!(rustc.status().expect("rustc can be started").success(), "the preloaded allocator does not compile");
}
