//! The TOML files that hold settings: where they are, whether to trust them, reading and editing.

use super::{Assignment, Config, Origin, Scope, find_setting};
use crate::bytes::{shell_line, write_by_rename};
use anyhow::{Context, Result, anyhow, bail, ensure};
use bstr::BString;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use toml_edit::{Document, DocumentMut, Item, Value};

pub const PROJECT_FILE: &str = "sdfg-launch.toml";
/// The table in the user's file for ccache's settings that are only shown back.
const CCACHE_TABLE: &str = "ccache";
const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn user_file() -> Result<PathBuf> {
    let path = match std::env::var_os("SDFG_LAUNCH_CONFIG") {
        Some(path) if !path.is_empty() => std::path::absolute(path).ok(),
        _ => dirs::config_dir().map(|folder| folder.join("sdfg-launch/config.toml")),
    };
    path.context("there is no home folder; set SDFG_LAUNCH_CONFIG")
}

pub(super) fn user_assignments() -> Result<Vec<Assignment>> {
    let Ok(path) = user_file() else { return Ok(Vec::new()) };
    parse(&read(&path)?, &path, Scope::NotInProjects)
}

pub(super) fn project_file(folder: &Path) -> Option<PathBuf> {
    folder.ancestors().map(|folder| folder.join(PROJECT_FILE)).find(|path| is_trusted(path))
}

pub(super) fn project_assignments(folder: &Path) -> Result<Vec<Assignment>> {
    let Some(path) = project_file(folder) else { return Ok(Vec::new()) };
    parse(&read(&path)?, &path, Scope::Anywhere)
}

/// Anybody can plant a file, or a link to one of ours, in a shared parent folder such as /tmp.
fn is_trusted(path: &Path) -> bool {
    let ours = |status: &fs::Metadata| [0, rustix::process::geteuid().as_raw()].contains(&status.uid());
    path.symlink_metadata().is_ok_and(|link| ours(&link))
        && path.metadata().is_ok_and(|file| file.is_file() && ours(&file) && file.mode() & 0o002 == 0)
}

pub(super) fn read(path: &Path) -> Result<String> {
    let mut text = String::new();
    match File::open(path).and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_string(&mut text)) {
        Ok(size) => ensure!(size as u64 <= MAX_FILE_BYTES, "{} is larger than 1 MiB", path.display()),
        // A home folder that is missing or not ours holds no settings.
        Err(_) if !path.exists() => {}
        Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
    }
    Ok(text)
}

/// `allowed` is the narrowest scope that this file may set.
pub(super) fn parse(text: &str, path: &Path, allowed: Scope) -> Result<Vec<Assignment>> {
    // Most users have no such file, and every hit would start the parser.
    if text.is_empty() {
        return Ok(Vec::new());
    }
    let origin = |span: Option<std::ops::Range<usize>>| {
        let before = &text.as_bytes()[..span.map_or(0, |span| span.start.min(text.len()))];
        Origin::File { path: path.into(), line: 1 + memchr::memchr_iter(b'\n', before).count() }
    };
    // The parser's own message quotes the line, which may hold a password.
    let document = Document::parse(text).map_err(|error| anyhow!("{}: {}", origin(error.span()), error.message()))?;
    let mut assignments = Vec::new();
    for (name, item) in document.iter().filter(|(name, item)| *name != CCACHE_TABLE || !item.is_table_like()) {
        let origin = origin(document.key(name).and_then(|key| key.span()));
        let setting = find_setting(name).with_context(|| origin.to_string())?;
        if setting.scope == Scope::NotInProjects && allowed == Scope::Anywhere {
            bail!("{origin}: a project cannot set `{name}`; use `sdfg-launch config set {name} VALUE`");
        }
        let text = item.as_value().and_then(as_text);
        let text = text.with_context(|| format!("{origin}: `{name}` takes a string, number, boolean or list"))?;
        assignments.push(Assignment { setting, text, origin });
    }
    Ok(assignments)
}

fn as_text(value: &Value) -> Option<BString> {
    Some(match value {
        Value::String(text) => text.value().as_str().into(),
        Value::Integer(number) => number.value().to_string().into(),
        Value::Boolean(switch) => switch.value().to_string().into(),
        Value::Array(words) => shell_line(words.iter().map(Value::as_str).collect::<Option<Vec<_>>>()?),
        _ => return None,
    })
}

/// Sets one value, or removes it, and keeps the rest of the file as it is.
pub fn set_in_file(path: &Path, name: &str, text: Option<&str>) -> Result<()> {
    let mut document = open(path)?;
    match text {
        Some(text) => {
            find_setting(name)?.assign(&mut Config::default(), text.as_bytes(), path.parent())?;
            let mut value = text.parse::<bool>().map_or_else(|_| Value::from(text), Value::from);
            if let Some(previous) = document.get(name).and_then(Item::as_value) {
                *value.decor_mut() = previous.decor().clone();
            }
            document[name] = Item::Value(value);
        }
        // A misspelt name can be removed from the file, and is an error only if it is not there.
        None => {
            if document.remove(name).is_none() {
                find_setting(name)?;
            }
        }
    }
    save(path, &document)
}

/// Keeps the value of one of ccache's settings that has no effect here.
pub fn keep_for_ccache(name: &str, value: &str) -> Result<()> {
    let path = user_file()?;
    let mut document = open(&path)?;
    let table = document.entry(CCACHE_TABLE).or_insert(toml_edit::table()).as_table_like_mut();
    table.with_context(|| format!("{}: `{CCACHE_TABLE}` is no table", path.display()))?.insert(name, value.into());
    save(&path, &document)
}

pub(super) fn kept_for_ccache(name: &str) -> Option<(PathBuf, String)> {
    let path = user_file().ok()?;
    let value = open(&path).ok()?.get(CCACHE_TABLE)?.get(name)?.as_str()?.to_owned();
    Some((path, value))
}

fn open(path: &Path) -> Result<DocumentMut> {
    read(path)?.parse().map_err(|error: toml_edit::TomlError| anyhow!("{}: {}", path.display(), error.message()))
}

fn save(path: &Path, document: &DocumentMut) -> Result<()> {
    // The file may be a link, as dotfile managers make them.
    let real = fs::canonicalize(path).unwrap_or_else(|_| path.into());
    write_by_rename(&real, document.to_string().as_bytes()).with_context(|| format!("cannot write {}", path.display()))
}
