//! Which environment variables a probe's result may depend on: all of them, but for those that only
//! tell one shell, terminal or job from another.

use crate::digest::{Digest, Hasher};
use bstr::{BString, ByteSlice};

/// In both lists, a name that ends in `_` stands for all that start so.
const NEVER: [&str; 5] = ["_", "PWD", "OLDPWD", "SHLVL", "SDFG_LAUNCH_"];
/// No compiler or build tool reads these, but a script that mentions one may.
#[rustfmt::skip]
const IF_MENTIONED: &[&str] = &[
    "PYTEST_", "SSH_", "TMUX", "TMUX_", "STY", "WINDOW", "WINDOWID", "XDG_SESSION_", "DBUS_SESSION_", "INVOCATION_ID",
    "JOURNAL_STREAM", "VSCODE_", "JPY_", "GITHUB_", "RUNNER_", "CI_", "SLURM_", "PBS_", "PMI_", "PMIX_",
    "OMPI_COMM_WORLD_", "OMPI_MCA_", "HYPERFINE_",
];

/// `environment` has each variable as `NAME=value`.
pub fn digest_for_key(environment: &[BString]) -> Digest {
    digest(environment, |name| !NEVER.iter().chain(IF_MENTIONED).any(|pattern| matches(pattern, name)))
}

/// The variables that the key leaves out and this file, if it is a script, may read.
pub fn mentioned_in(file: &[u8]) -> impl Iterator<Item = String> {
    IF_MENTIONED.iter().filter(|pattern| file.starts_with(b"#!") && file.contains_str(pattern)).map(|&name| name.into())
}

pub fn digest_of_mentioned(environment: &[BString], patterns: &[String]) -> Digest {
    digest(environment, |name| patterns.iter().any(|pattern| matches(pattern, name)))
}

fn matches(pattern: &str, name: &[u8]) -> bool {
    name == pattern.as_bytes() || pattern.len() > 1 && pattern.ends_with('_') && name.starts_with_str(pattern)
}

fn digest(environment: &[BString], counts: impl Fn(&[u8]) -> bool) -> Digest {
    let counts = |variable: &&BString| counts(variable.split_str("=").next().unwrap_or_default());
    let mut variables: Vec<_> = environment.iter().filter(counts).collect();
    variables.sort();
    Hasher::new("environment").add_all(variables).finish()
}
