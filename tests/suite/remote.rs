//! Shared caches, and distcc. A "machine" here is a cache folder of its own.

mod aws;
mod backends;
mod certificates;
mod distcc;
mod faults;
pub mod mock;
mod proxies;
pub mod servers;
mod several;
mod sharing;
mod syntax;
mod uploads;
mod web;

use crate::sandbox::Sandbox;
use sdfg_launch::journal::{Outcome, Via};

const COMPILE: &str = "gcc -Wall -O1 -MD -c main.c -o main.o";
/// Every password and key in these tests contains this.
pub const SECRET: &str = "hunter2";

/// A project whose compile reads a header and prints a warning, with the log switched on.
fn project(remote: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.write("answer.h", "#define ANSWER 42\n");
    sandbox.write("main.c", "#include \"answer.h\"\nint answer(void) { int unused; return ANSWER; }\n");
    sandbox.set("SDFG_LAUNCH_REMOTE", remote);
    sandbox.set("SDFG_LAUNCH_LOG", sandbox.home().join("log"));
    sandbox
}

/// A project with a `file://` remote, and that remote's folder.
fn project_with_folder() -> (Sandbox, std::path::PathBuf) {
    let mut sandbox = project("");
    let folder = sandbox.home().join("team cache");
    std::fs::create_dir(&folder).unwrap();
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("file://{}/team%20cache", sandbox.home().display()));
    (sandbox, folder)
}

/// C code whose object is too large to travel with its manifests.
fn large_table() -> String {
    let numbers = (0..20_000_u64).map(|n| format!("{}u,", n.wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_pow(3)));
    format!("unsigned long long table[] = {{{}}};\n", String::from_iter(numbers))
}

fn next_machine(sandbox: &mut Sandbox) {
    let cache = tempfile::TempDir::with_prefix_in("machine-", sandbox.home()).unwrap().keep();
    sandbox.set("SDFG_LAUNCH_DIR", cache);
}

/// Compiles, expects a miss, and waits for its upload.
#[track_caller]
fn miss(sandbox: &Sandbox, line: &str) {
    sandbox.compile(line).miss();
    sandbox.run("sdfg-launch stats --wait");
}

#[track_caller]
fn remote_hit(sandbox: &Sandbox, line: &str) {
    let outcome = sandbox.compile(line).0.outcome;
    assert_eq!(outcome, Outcome::Hit(Via::Remote), "{}", sandbox.stats()["remote"]);
}

/// Why `direction`, which is `fetches` or `uploads`, is skipped. Empty if it is not.
fn skipped(sandbox: &Sandbox, direction: &str) -> String {
    sandbox.stats()["remote"][format!("{direction}_skipped")]["reason"].as_str().unwrap_or_default().to_owned()
}

/// The compile misses and is right, and `stats` gives this reason for skipping the remote.
#[track_caller]
fn assert_refused(sandbox: &mut Sandbox, reason: &str) {
    next_machine(sandbox);
    miss(sandbox, COMPILE);
    let given = skipped(sandbox, "fetches");
    assert!(given.contains(reason), "expected `{reason}` in `{given}`");
    assert_no_secrets(sandbox);
}

/// One machine compiles, and the next gets the result from the remote and keeps it.
#[track_caller]
fn assert_shared(sandbox: &mut Sandbox) {
    next_machine(sandbox);
    miss(sandbox, COMPILE);
    assert_eq!([skipped(sandbox, "fetches"), skipped(sandbox, "uploads")], ["", ""]);
    next_machine(sandbox);
    remote_hit(sandbox, COMPILE);
    assert_eq!(sandbox.compile(COMPILE).0.outcome, Outcome::Hit(Via::Direct));
    assert_eq!(sandbox.stats()["remote_hits"], 1);
    assert_no_secrets(sandbox);
}

#[track_caller]
fn assert_no_secrets(sandbox: &Sandbox) {
    let files = crate::sandbox::files_below(&sandbox.cache()).into_keys().chain([sandbox.home().join("log")]);
    let mut texts: Vec<_> = files.map(|path| std::fs::read(path).unwrap_or_default()).collect();
    for command in ["config", "config get remote", "config get remote_token", "stats", "stats --json", "why"] {
        let output = sandbox.output(&format!("sdfg-launch {command}"));
        texts.extend([output.stdout, output.stderr]);
    }
    for text in texts.iter().map(|text| String::from_utf8_lossy(text)) {
        assert!(!text.contains(SECRET) && !text.contains("X-Amz-Signature"), "a secret shows in:\n{text}");
    }
}
