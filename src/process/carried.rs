//! The launcher's own variables, carried past a build tool that clears the environment, as SCons does.
//!
//! The launcher gets them from the tracer, or else from a file that is named on PATH, and keeps them from the
//! programs that it runs.

use super::{BUILD_VARIABLE, WRAPPERS};
use crate::bytes::{as_bytes, as_path, concat, split_path, variable, write_by_rename};
use crate::digest::Digest;
use bstr::{BString, ByteSlice};
use std::io;
use std::path::{Path, PathBuf};

/// Lists the variables that were added, separated by colons.
const CARRIED: &str = "SDFG_LAUNCH_CARRIED";
const FILE_STEM: &str = ".sdfg-launch-settings-";

type Variable = (BString, BString);

/// The variables of this process that its children do not get.
pub fn names() -> Vec<BString> {
    let Some(list) = variable(CARRIED) else { return Vec::new() };
    list.split_str(":").chain([CARRIED.as_bytes()]).map(BString::from).collect()
}

/// What a launcher needs besides `environment`. Each entry of both is `NAME=value`.
pub fn lost_from(environment: &[BString]) -> Vec<BString> {
    let value_of = |name: &[u8]| environment.iter().find_map(|entry| entry.strip_prefix(name)?.strip_prefix(b"="));
    if value_of(CARRIED.as_bytes()).is_some() {
        return Vec::new();
    }
    let may_be_cleared = value_of(BUILD_VARIABLE.as_bytes()).is_none();
    let mut lost = ours();
    lost.retain(|(name, value)| match value_of(name) {
        theirs if name == WRAPPERS => theirs != Some(value),
        theirs => theirs.is_none() && may_be_cleared,
    });
    with_list(lost).iter().map(|(name, value)| concat(&[name, b"=", value])).collect()
}

/// Writes the variables to a file in `folder`. The file stays, so it gets none that may hold a password.
pub fn save(folder: &Path) -> io::Result<PathBuf> {
    let mut text = Vec::new();
    for (name, value) in ours() {
        let is_server = name.ends_with(b"_REMOTE") || name.ends_with(b"_FARM");
        let is_secret = name.ends_with(b"_TOKEN") || is_server && value.find_byteset("@?|=").is_some();
        if is_setting(&name) && name != BUILD_VARIABLE && !is_secret {
            text.extend([&name, &b"="[..], &value, b"\0"].concat());
        }
    }
    let path = folder.join(format!("{FILE_STEM}{:.12}", Digest::of(&text)));
    write_by_rename(&path, &text)?;
    Ok(path)
}

/// Whether an entry of PATH is a file that `save` wrote.
pub fn is_saved(entry: &[u8]) -> bool {
    split_path(entry).1.starts_with_str(FILE_STEM)
}

/// Takes what this process lacks from the saved file on PATH, if there is one. No other thread may run.
pub fn restore_saved() {
    let path = variable("PATH").unwrap_or_default();
    let Some(file) = path.split_str(":").find(|entry| is_saved(entry)) else { return };
    if variable(BUILD_VARIABLE).is_some() || variable(CARRIED).is_some() {
        return;
    }
    let text = std::fs::read(as_path(file)).unwrap_or_default();
    let saved = text.split_str("\0").filter_map(|entry| entry.split_once_str("="));
    let lost = saved.filter(|(name, _)| is_setting(name) && std::env::var_os(as_path(name)).is_none());
    for (name, value) in with_list(lost.map(|(name, value)| (name.into(), value.into())).collect()) {
        // SAFETY: no other thread runs.
        unsafe { std::env::set_var(as_path(&name), as_path(&value)) };
    }
}

fn with_list(mut variables: Vec<Variable>) -> Vec<Variable> {
    if !variables.is_empty() {
        variables.push((CARRIED.into(), bstr::join(":", variables.iter().map(|(name, _)| name)).into()));
    }
    variables
}

fn ours() -> Vec<Variable> {
    let all = std::env::vars_os().map(|(name, value)| (BString::from(as_bytes(&name)), as_bytes(&value).into()));
    all.filter(|(name, _)| name != CARRIED && (is_setting(name) || is_for_remotes(name))).collect()
}

/// The home folders say where the settings and the cache are.
fn is_setting(name: &[u8]) -> bool {
    name.starts_with(b"SDFG_LAUNCH_")
        || matches!(name, b"HOME" | b"XDG_CONFIG_HOME" | b"XDG_CACHE_HOME" | b"XDG_DATA_HOME")
}

fn is_for_remotes(name: &[u8]) -> bool {
    name.starts_with(b"AWS_") || name.starts_with(b"SSL_CERT_") || name.to_ascii_lowercase().ends_with(b"_proxy")
}
