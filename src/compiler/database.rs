//! `compile_commands.json`, and sending one of its commands' outputs somewhere else.

use super::flags::{Dep, Role};
use crate::bytes::{as_bytes, as_path, split_shell_line, without_bom};
use anyhow::{Context, Result, ensure};
use bstr::BString;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug)]
pub struct DatabaseEntry {
    pub directory: PathBuf,
    /// Absolute.
    pub file: PathBuf,
    /// The compiler and its arguments, without any launcher.
    pub words: Vec<BString>,
}

#[derive(serde::Deserialize)]
struct Written {
    directory: BString,
    file: BString,
    arguments: Option<Vec<BString>>,
    command: Option<BString>,
}

/// `place` is a build folder, or the file itself.
pub fn read_database(place: &Path) -> Result<Vec<DatabaseEntry>> {
    let path = std::path::absolute(if place.is_file() { place.into() } else { place.join("compile_commands.json") })?;
    let hint = "with CMake, configure with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON";
    let text = std::fs::read(&path).with_context(|| format!("cannot read {} ({hint})", path.display()))?;
    let written: Vec<Written> = serde_json::from_slice(without_bom(&text))
        .with_context(|| format!("{} is not a compilation database", path.display()))?;
    ensure!(!written.is_empty(), "{} lists no compiles", path.display());
    let entry = |Written { directory, file, arguments, command }| {
        let words = arguments.or_else(|| split_shell_line(&command?));
        let words: Vec<_> =
            words.into_iter().flatten().skip_while(|word| crate::process::is_cache_name(word)).collect();
        ensure!(!words.is_empty(), "{} has no readable command for {file}", path.display());
        let directory = path.parent().unwrap_or(&path).join(as_path(&directory));
        Ok(DatabaseEntry { file: directory.join(as_path(&file)), directory, words })
    };
    written.into_iter().map(entry).collect()
}

/// At most `count` entries, spread evenly.
pub fn sample(entries: Vec<DatabaseEntry>, count: usize) -> Vec<DatabaseEntry> {
    let (total, count) = (entries.len(), count.min(entries.len()));
    entries.into_iter().enumerate().filter(|(n, _)| n * count % total < count).map(|(_, entry)| entry).collect()
}

impl DatabaseEntry {
    /// The same compile, writing its output and a depfile into `folder`. `None` if it might write
    /// elsewhere all the same.
    pub fn redirected(&self, folder: &Path) -> Option<Vec<BString>> {
        let args = super::gnu_flags::split(&[], &self.words[1..]);
        let has = |role| args.iter().any(|arg| arg.role == role);
        let hides_output = !has(Role::Output) && self.words.iter().any(|word| word.starts_with(b"@"));
        let writes_modules = args
            .iter()
            .any(|arg| arg.role == Role::Decline(crate::reason::Reason::Modules) || arg.value.ends_with(b".modmap"));
        if hides_output || writes_modules {
            return None;
        }
        let kept = args
            .iter()
            .filter(|arg| !matches!(arg.role, Role::Output | Role::Dep(_)))
            .flat_map(|arg| arg.words.clone());
        let [output, depfile] = ["out.o", "out.d"].map(|name| BString::from(as_bytes(&folder.join(name))));
        let kind = if has(Role::Dep(Dep::UserHeaders)) { "-MMD" } else { "-MD" };
        let is_preprocessed = self.file.extension().is_none_or(|extension| extension != "s");
        let listing = [kind.into(), "-MF".into(), depfile].into_iter().filter(|_| is_preprocessed);
        Some(self.words[..1].iter().cloned().chain(kept).chain(["-o".into(), output]).chain(listing).collect())
    }
}
