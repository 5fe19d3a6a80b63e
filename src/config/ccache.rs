//! ccache's settings: where it keeps them, and what takes the place of each here.

use super::{Origin, VARIABLE_PREFIX};
use bstr::BString;
use std::path::{Path, PathBuf};

pub struct CcacheSetting {
    pub name: &'static str,
    /// The name of the setting's variable, less its `CCACHE_`.
    variable: &'static str,
    pub equivalent: Equivalent,
}

#[derive(Clone, Copy)]
pub enum Equivalent {
    Setting(&'static str),
    /// Why there is none, or what to do instead.
    Advice(&'static str),
}

use Equivalent::{Advice, Setting};

const NOT_NEEDED: Equivalent = Advice("it is not needed");
const NONE: Equivalent = Advice("there is no equivalent");
const BY_CONTENTS: Equivalent = Advice("it is not needed, as a compiler is known by its contents");
const UNSOUND: Equivalent = Advice("there is no equivalent, as it trades correctness for hits");
const LOGGING: Equivalent = Advice("use `sdfg-launch why`, or set SDFG_LAUNCH_LOG to a file's path");
const NAME_IT: Equivalent = Advice("name the compiler in the command; under the name ccache, its variable works too");

const fn row(name: &'static str, variable: &'static str, equivalent: Equivalent) -> CcacheSetting {
    CcacheSetting { name, variable, equivalent }
}

pub static SETTINGS: &[CcacheSetting] = &[
    row("cache_dir", "DIR", Setting("dir")),
    row("max_size", "MAXSIZE", Setting("max_size")),
    row("base_dir", "BASEDIR", Setting("relocate")),
    row("disable", "DISABLE", Setting("disable")),
    row("recache", "RECACHE", Setting("recache")),
    row("read_only", "READONLY", Setting("read_only")),
    row("read_only_direct", "READONLY_DIRECT", Setting("read_only")),
    row("prefix_command", "PREFIX", Setting("prefix")),
    row("remote_storage", "REMOTE_STORAGE", Setting("remote")),
    row("secondary_storage", "SECONDARY_STORAGE", Setting("remote")),
    row(
        "hash_dir",
        "HASHDIR",
        Advice("use `sdfg-launch config set relocate auto`, which keeps debug information right"),
    ),
    row("umask", "UMASK", Advice("for a cache that a group shares, use `sdfg-launch config set shared true`")),
    row("reshare", "RESHARE", Advice("build once with SDFG_LAUNCH_RECACHE=true to upload everything")),
    row("remote_only", "REMOTE_ONLY", Advice("use a small max_size")),
    row("max_files", "MAXFILES", Advice("only max_size limits the cache")),
    row("namespace", "NAMESPACE", Advice("use another dir, Redis database or URL path")),
    row("extra_files_to_hash", "EXTRAFILES", Advice("it is not needed for files that the compiler reads")),
    row("log_file", "LOGFILE", LOGGING),
    row("debug", "DEBUG", LOGGING),
    row("debug_dir", "DEBUGDIR", LOGGING),
    row("debug_level", "DEBUGLEVEL", LOGGING),
    row("stats_log", "STATSLOG", Advice("use `sdfg-launch why --json`")),
    row("compiler", "COMPILER", NAME_IT),
    row("compiler", "CC", NAME_IT),
    row("path", "PATH", NAME_IT),
    row("compiler_check", "COMPILERCHECK", BY_CONTENTS),
    row("compiler_type", "COMPILERTYPE", BY_CONTENTS),
    row("sloppiness", "SLOPPINESS", UNSOUND),
    row("ignore_options", "IGNOREOPTIONS", UNSOUND),
    row("ignore_headers_in_manifest", "IGNOREHEADERS", UNSOUND),
    row("pch_external_checksum", "PCH_EXTSUM", NOT_NEEDED),
    row("direct_mode", "DIRECT", NOT_NEEDED),
    row("depend_mode", "DEPEND", NOT_NEEDED),
    row("inode_cache", "INODECACHE", NOT_NEEDED),
    row("run_second_cpp", "CPP2", NOT_NEEDED),
    row("keep_comments_cpp", "COMMENTS", NOT_NEEDED),
    row("cpp_extension", "EXTENSION", NOT_NEEDED),
    row("prefix_command_cpp", "PREFIX_CPP", NONE),
    row("absolute_paths_in_stderr", "ABSSTDERR", NOT_NEEDED),
    row("compression", "COMPRESS", Advice("results are always compressed")),
    row("compression_level", "COMPRESSLEVEL", NONE),
    row("file_clone", "FILECLONE", NONE),
    row("hard_link", "HARDLINK", NONE),
    row("limit_multiple", "LIMIT_MULTIPLE", NOT_NEEDED),
    row("stats", "STATS", NONE),
    row("temporary_dir", "TEMPDIR", NONE),
    row("response_file_format", "RESPONSE_FILE_FORMAT", NONE),
    row("ceiling_dirs", "CEILING_DIRS", NONE),
    row("ceiling_markers", "CEILING_MARKERS", NONE),
    row("safe_dirs", "SAFE_DIRS", NONE),
    row("libexec_dirs", "LIBEXEC_DIRS", NONE),
    row("msvc_dep_prefix", "MSVC_DEP_PREFIX", NONE),
    row("msvc_utf8", "MSVC_UTF8", NONE),
];

/// A value that somebody gave to one of ccache's settings.
pub struct Found {
    pub origin: Origin,
    /// This is `None` if ccache 4 has no such setting.
    pub setting: Option<&'static CcacheSetting>,
    pub value: String,
}

pub fn find(name: &str) -> Option<&'static CcacheSetting> {
    SETTINGS.iter().find(|setting| setting.name == name)
}

/// Finds a setting by its name, or by that of its variable.
pub(super) fn find_loosely(name: &str) -> Option<&'static CcacheSetting> {
    find(name).or_else(|| SETTINGS.iter().find(|setting| setting.variable.eq_ignore_ascii_case(name)))
}

impl CcacheSetting {
    /// Our setting's name, and the value that means there what `value` means to ccache.
    pub fn translate(&self, value: &str) -> Option<(&'static str, String)> {
        let Setting(ours) = self.equivalent else { return None };
        let value = value.trim();
        let value = match ours {
            "max_size" if value.parse::<f64>().is_ok() => format!("{value}GiB"),
            // ccache takes a list of folders, and a checkout's own root serves for each of them.
            "relocate" if value.contains(':') || value == "/" => "auto".to_owned(),
            _ => value.to_owned(),
        };
        Some((ours, value))
    }

    /// Returns the origin and value of a setting that has no equivalent. Projects check for some, such as `sloppiness`.
    pub fn given(&self) -> Option<(String, String)> {
        let last_of =
            |all: Vec<Found>| all.into_iter().rfind(|found| found.setting.is_some_and(|it| it.name == self.name));
        if let Some(found) = last_of(variables()) {
            return Some(("environment".to_owned(), found.value));
        }
        if let Some((path, value)) = super::file::kept_for_ccache(self.name) {
            return Some((path.display().to_string(), value));
        }
        last_of(in_files()).map(|found| (found.origin.to_string(), found.value))
    }

    pub fn hint(&self) -> String {
        match self.equivalent {
            Setting(ours) => format!("here it is called `{ours}`"),
            Advice(advice) => advice.to_owned(),
        }
    }

    /// Makes `value` count for this process and its jobs, unless our own variable is set.
    pub fn apply(&self, value: &str) {
        let lets_group_write =
            self.name == "umask" && u32::from_str_radix(value, 8).is_ok_and(|mask| mask & 0o020 == 0);
        let translated = if lets_group_write { Some(("shared", "true".to_owned())) } else { self.translate(value) };
        let Some((ours, value)) = translated else { return };
        let variable = format!("{VARIABLE_PREFIX}{}", ours.to_uppercase());
        if std::env::var_os(&variable).is_none() {
            // SAFETY: this runs at the start of the program, before any other thread.
            unsafe { std::env::set_var(variable, value) };
        }
    }
}

/// Replaces `$NAME`, `${NAME}` and `$$`, as ccache does in every value. `None` if a variable is not set.
pub fn expand(value: &str) -> Option<String> {
    let (mut expanded, mut rest) = (String::new(), value);
    while let Some((before, after)) = rest.split_once('$') {
        expanded.push_str(before);
        let name_end = after.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let name;
        (name, rest) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}')?,
            None => after.split_at(name_end.unwrap_or(after.len())),
        };
        if name.is_empty() {
            expanded.push('$');
            rest = rest.strip_prefix('$').unwrap_or(rest);
        } else {
            expanded.push_str(&std::env::var(name).ok()?);
        }
    }
    Some(expanded + rest)
}

/// Whether a word before the compiler is one of ccache's `KEY=VALUE`.
pub fn is_assignment(word: &[u8]) -> bool {
    word.iter().find(|byte| !byte.is_ascii_lowercase() && **byte != b'_') == Some(&b'=')
}

/// Whether ccache, given `args`, may run another command than the compiler that it stands before.
pub fn may_change_command(args: &[BString]) -> bool {
    let picks_program = |found: &Found| {
        let name = found.setting.map(|setting| setting.name);
        matches!(name, Some("compiler" | "path" | "prefix_command" | "prefix_command_cpp")) && !found.value.is_empty()
    };
    args.first().is_some_and(|first| is_assignment(first))
        || args.iter().any(|arg| arg.starts_with(b"--ccache-"))
        || variables().iter().chain(&in_files()).any(picks_program)
}

/// The `CCACHE_` variables that are set, by name.
pub fn variables() -> Vec<Found> {
    let all = std::env::vars_os()
        .filter_map(|(name, value)| read_variable(name.into_string().ok()?, value.into_string().ok()?));
    let mut found: Vec<Found> = all.collect();
    found.sort_by_key(|found| found.origin.to_string());
    found
}

fn read_variable(variable: String, value: String) -> Option<Found> {
    let with_variable = |name: &str| SETTINGS.iter().find(|setting| setting.variable == name);
    let name = variable.strip_prefix("CCACHE_").filter(|name| !name.starts_with("CONFIGPATH"))?;
    let (setting, value) = match (with_variable(name), name.strip_prefix("NO").and_then(with_variable)) {
        (None, Some(negated)) => (Some(negated), "false".to_owned()),
        // ccache takes a switch for on if its variable exists at all.
        (Some(switch @ CcacheSetting { equivalent: Setting("disable" | "recache" | "read_only"), .. }), _) => {
            let is_off = ["0", "false", "disable", "no"].contains(&value.to_lowercase().as_str());
            (Some(switch), (!is_off).to_string())
        }
        (setting, _) => (setting, value),
    };
    Some(Found { origin: Origin::Environment(variable), setting, value })
}

/// What the system's, the user's and the project's `ccache.conf` set. Later ones win.
pub fn in_files() -> Vec<Found> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let own_folder = variable("CCACHE_DIR")
        .or_else(|| dirs::home_dir().map(|home| home.join(".ccache")).filter(|folder| folder.is_dir()))
        .or_else(|| Some(dirs::config_dir()?.join("ccache")));
    let files = match variable("CCACHE_CONFIGPATH") {
        Some(only) => vec![only],
        None => {
            let mut folders = Vec::from_iter(["/etc".into(), "/usr/local/etc".into()].into_iter().chain(own_folder));
            let here = std::env::current_dir().unwrap_or_default();
            let project = here.ancestors().find(|folder| folder.join("ccache.conf").is_file()).map(Path::to_owned);
            folders.extend(project.filter(|project| !folders.contains(project)));
            folders.iter().map(|folder| folder.join("ccache.conf")).collect()
        }
    };
    let mut found: Vec<Found> = Vec::new();
    for path in files {
        let text = super::file::read(&path).unwrap_or_default();
        for (line, text) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let (words, pair) = (text.trim(), text.split_once('='));
            let goes_on = text.starts_with([' ', '\t']) && pair.is_none_or(|(name, _)| find(name.trim()).is_none());
            if words.is_empty() || words.starts_with('#') {
                continue;
            }
            if goes_on && let Some(last) = found.last_mut() {
                last.value.extend([" ", words]);
            } else if let Some((name, value)) = pair {
                let origin = Origin::File { path: path.clone(), line };
                found.push(Found { origin, setting: find(name.trim()), value: value.trim().to_owned() });
            }
        }
    }
    found
}
