//! Which environment variables a probe's result may depend on.
//!
//! A program can read a variable without a system call, so the trace does not show it. Every variable
//! therefore counts, with two exceptions: one that only tells jobs and sessions apart, unless a script mentions
//! it; and, if only well-known tools ran, one whose name is nowhere in those tools or in the files that they read.

use crate::bytes::{as_path, split_path};
use crate::digest::Digest;
use crate::inputs::{Stamp, Stamps};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

/// In these lists, `*` at either end stands for any text.
const NEVER: &[&str] = &["_", "PWD", "OLDPWD", "SHLVL", "SDFG_LAUNCH_*"];
/// No compiler or build tool reads these, but a script that mentions one may. Credentials are among them, so that
/// not even a digest of one is stored.
#[rustfmt::skip]
const IF_MENTIONED: &[&str] = &[
    "HOSTNAME", "SSH_*", "TMUX*", "STY", "WINDOW", "WINDOWID", "XDG_SESSION_*", "DBUS_SESSION_*", "INVOCATION_ID",
    "JOURNAL_STREAM", "VSCODE_*", "JPY_*", "PYTEST_*", "HYPERFINE_*", "MAKE_TERMOUT", "MAKE_TERMERR",
    "SLURM_*", "PBS_*", "LSB_*", "PMI_*", "PMIX_*", "OMPI_COMM_WORLD_*", "OMPI_MCA_*",
    "GITHUB_*", "RUNNER_*", "ACTIONS_*", "CI_*", "GITLAB_*", "BUILDKITE_*", "CIRCLE_*", "TRAVIS_*", "DRONE_*",
    "JENKINS_*", "HUDSON_*", "BUILD_NUMBER", "BUILD_ID", "BUILD_TAG", "BUILD_URL", "BUILD_DISPLAY_NAME", "JOB_NAME",
    "JOB_ID", "JOB_URL", "NODE_NAME", "EXECUTOR_NUMBER", "BRANCH_NAME", "GIT_COMMIT", "GIT_BRANCH", "GIT_PREVIOUS_*",
    "*_TOKEN", "*_SECRET", "*PASSWORD", "*_ACCESS_KEY", "*_API_KEY",
];
/// A tool may put such a name together as it runs, or leave it to the C library. So not finding it proves nothing.
#[rustfmt::skip]
const ALWAYS: &[&str] = &[
    "LD_*", "LC_*", "GLIBC_*", "MALLOC_*", "BASH_*", "CMAKE_*", "MAKE*", "NINJA_*", "GCC_*", "CC_*", "CCC_*", "CLANG_*",
    "LLVM_*", "NVCC_*", "CUDA*", "HIP*", "ROCM_*", "*PATH", "*FLAGS", "*ROOT", "*DIR", "*HOME", "LANG*",
    "TZ", "POSIXLY_CORRECT", "OUTPUT_CHARSET",
];
/// Tools that ask for variables by name, and do not search their environment.
#[rustfmt::skip]
const KNOWN_TOOLS: &[&str] = &[
    "make", "gmake", "ninja", "cmake", "sh", "dash", "bash", "rm", "cc", "c++", "gcc", "g++", "clang", "clang++",
    "gfortran", "cc1", "cc1plus", "f951", "collect2", "as", "ld", "ld.bfd", "ld.gold", "ld.lld", "lld", "ar", "ranlib",
    "nvcc", "cicc", "cudafe++", "ptxas", "fatbinary", "nvlink",
];

/// The environment of a recorded run.
#[derive(Default, Serialize, Deserialize)]
pub struct Variables {
    values: BTreeMap<BString, Digest>,
    /// The patterns of `IF_MENTIONED` that a script mentions.
    mentioned: BTreeSet<String>,
    ran_unknown_program: bool,
}

impl Variables {
    /// Takes in a file that the probe ran or read. `text` is empty for a binary file.
    pub fn note_file(&mut self, path: &[u8], is_executable: bool, text: &[u8]) {
        let name = split_path(path).1;
        if text.starts_with(b"#!") {
            let mentioned = IF_MENTIONED.iter().filter(|pattern| text.contains_str(pattern.trim_matches('*')));
            self.mentioned.extend(mentioned.map(|&pattern| pattern.into()));
            self.ran_unknown_program = true;
        } else if is_executable && text.is_empty() && !name.contains_str(".so") {
            let is_version = |part: &[u8]| part.iter().all(|byte| b"0123456789.".contains(byte));
            let tool = name.rsplit_str("-").find(|part| !is_version(part)).unwrap_or(name);
            self.ran_unknown_program |= !is_among(KNOWN_TOOLS, tool);
        }
    }

    /// Call it after the last `note_file`. `environment` has each variable as `NAME=value`.
    pub fn note_values(&mut self, environment: &[BString]) {
        self.values = self.values_in(environment);
    }

    fn values_in(&self, environment: &[BString]) -> BTreeMap<BString, Digest> {
        let is_mentioned = |name: &[u8]| self.mentioned.iter().any(|pattern| matches(pattern, name));
        let pairs = environment.iter().filter_map(|variable| variable.split_once_str("="));
        let kept =
            pairs.filter(|(name, _)| !is_among(NEVER, name) && (!is_among(IF_MENTIONED, name) || is_mentioned(name)));
        kept.map(|(name, value)| (name.into(), Digest::of(&without_jobserver(name, value)))).collect()
    }

    /// The variables that differ in `environment` and may matter, each with its new value's digest. `files` are
    /// those that the probe ran or read, and `own_texts` what its folder holds.
    pub fn changes<'a>(
        &self,
        environment: &[BString],
        files: impl Iterator<Item = &'a BString>,
        own_texts: &BTreeMap<BString, Vec<u8>>,
        stamps: &Stamps,
    ) -> BTreeMap<BString, Option<Digest>> {
        let now = self.values_in(environment);
        let changed = now.keys().chain(self.values.keys()).filter(|&name| now.get(name) != self.values.get(name));
        let (mut counted, mut unseen): (BTreeSet<_>, BTreeSet<_>) = changed.partition(|name| {
            self.ran_unknown_program || is_among(ALWAYS, name) || own_texts.values().any(|text| has_name(text, name))
        });
        for file in files.filter(|file| !is_among(&["*.h", "*.a", "*.o"], file)) {
            if unseen.is_empty() {
                break;
            }
            let found = names_in(file, &unseen, stamps);
            unseen.retain(|name| !found.contains(name));
            counted.extend(found);
        }
        counted.into_iter().map(|name| (name.clone(), now.get(name).copied())).collect()
    }
}

/// Those of `names` that the file may hold. The answers are remembered, since a compiler is 100 MB.
fn names_in<'a>(file: &[u8], names: &BTreeSet<&'a BString>, stamps: &Stamps) -> Vec<&'a BString> {
    let [yes, no] = [Digest([1; 32]), Digest([2; 32])];
    let (stamp, text) = (Stamp::of(as_path(file)), LazyCell::new(|| std::fs::read(as_path(file))));
    let search = |name: &[u8]| if text.as_ref().is_ok_and(|text| !has_name(text, name)) { no } else { yes };
    let answer =
        |name: &[u8]| stamp.map(|stamp| stamps.answer(&stamp, &[b"has name ", name].concat(), || search(name)));
    names.iter().copied().filter(|name| answer(name) != Some(no)).collect()
}

/// A linker stores a string as the end of a longer one if it can, so only what follows the name is looked at.
fn has_name(text: &[u8], name: &[u8]) -> bool {
    let goes_on = |at: usize| text.get(at).is_some_and(|&byte| byte.is_ascii_alphanumeric() || byte == b'_');
    text.find_iter(name).any(|start| !goes_on(start + name.len()))
}

/// Make names its jobserver in these variables, and differently on every run.
fn without_jobserver(name: &[u8], value: &[u8]) -> Vec<u8> {
    if !is_among(&["*MAKEFLAGS", "MFLAGS"], name) {
        return value.to_vec();
    }
    bstr::join(" ", value.split_str(" ").filter(|word| !word.starts_with(b"--jobserver-")))
}

/// The named pipe through which Make 4.4 hands out jobs.
pub fn jobserver(environment: &[BString]) -> Option<&[u8]> {
    let flags = environment.iter().find_map(|variable| variable.strip_prefix(b"MAKEFLAGS="))?;
    flags.rsplit_str(" ").find_map(|word| word.strip_prefix(b"--jobserver-auth=fifo:"))
}

fn is_among(patterns: &[&str], name: &[u8]) -> bool {
    patterns.iter().any(|pattern| matches(pattern, name))
}

fn matches(pattern: &str, name: &[u8]) -> bool {
    match (pattern.strip_prefix('*'), pattern.strip_suffix('*')) {
        (Some(end), _) => name.ends_with_str(end),
        (_, Some(start)) => name.starts_with_str(start),
        _ => name == pattern.as_bytes(),
    }
}
