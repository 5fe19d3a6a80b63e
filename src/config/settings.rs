//! One definition per setting: its name, meaning, default, who may set it and how it is read.

use super::ccache::Equivalent;
use super::remotes::{split_remotes, without_credentials};
use super::value::Value;
use crate::technique::Technique;
use anyhow::{Context, Result, anyhow};
use bstr::{BString, ByteSlice};
use std::path::{Path, PathBuf};
use std::time::Duration;

impl Config {
    /// Whether a technique may be used, and its results be served.
    pub fn allows(&self, technique: Technique) -> bool {
        use Technique::*;
        let has_what_it_needs = match technique {
            Pch => self.pch != PchMode::Off,
            BroadPch => self.pch == PchMode::Broad && self.allows(Pch),
            NvccSteps => self.nvcc_steps,
            NvccStart | NvccEarlyHost | NvccCubin | NvccPtx | NvccKeptHost | NvccWaiting => {
                self.allows(NvccSteps) && self.pch != PchMode::Off
            }
            NvccPch => self.allows(NvccSteps) && self.allows(Pch),
            // Earlier releases did not say whether one of these made a result.
            Upgrade => [Comments, UnusedDefines, SameTokens].into_iter().all(|reuse| self.allows(reuse)),
            _ => true,
        };
        has_what_it_needs && !self.without.contains(&technique)
    }

    /// Whether misses go to a farm. A `prefix` has its own way to other machines.
    pub fn uses_farm(&self) -> bool {
        let has_prefix = !self.prefix.is_empty() && self.allows(Technique::Prefix);
        self.farm.is_some() && self.allows(Technique::Farm) && !has_prefix && !self.disable
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PchMode {
    Auto,
    Eager,
    Broad,
    Off,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Relocate {
    Off,
    Auto,
    Root(PathBuf),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NvccDepfile {
    Auto,
    Split,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Anywhere,
    /// A checkout must not choose programs or servers, nor manage the user's cache.
    NotInProjects,
}

pub struct Setting {
    pub name: &'static str,
    pub help: &'static str,
    pub scope: Scope,
    read: fn(&mut Config, Value) -> Result<()>,
    pub show: fn(&Config) -> String,
}

/// A row has the setting's help, then `name: type = default, scope, reader, printer;`. The reader is a method of `Value`.
macro_rules! settings {
    ($($help:literal $name:ident: $type:ty = $default:expr, $scope:ident, $read:ident, $show:expr;)*) => {
        #[derive(Clone)]
        pub struct Config { $(#[doc = $help] pub $name: $type,)* }

        impl Default for Config {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        pub static SETTINGS: &[Setting] = &[$(Setting {
            name: stringify!($name),
            help: $help,
            scope: Scope::$scope,
            read: |config, value| value.$read().map(|read| config.$name = read),
            show: |config| $show(&config.$name),
        },)*];
    };
}

settings! {
    "The cache folder"
    dir: PathBuf = default_dir(), NotInProjects, path, |dir: &PathBuf| dir.display().to_string();
    "The cache's limit, precompiled headers included; 0 for none"
    max_size: u64 = 10 << 30, NotInProjects, size, show_size;
    "Share the cache folder with the group that owns it"
    shared: bool = false, NotInProjects, switch, bool::to_string;
    "Run every compiler unchanged"
    disable: bool = false, Anywhere, switch, bool::to_string;
    "Compile even where there is a result, and store the new one"
    recache: bool = false, Anywhere, switch, bool::to_string;
    "Use results, but store none"
    read_only: bool = false, Anywhere, switch, bool::to_string;
    "Techniques not to use, nor to serve the results of, by the names that `why` shows"
    without: Vec<Technique> = Vec::new(), Anywhere, techniques, show_techniques;
    "Cache links and archives too"
    cache_links: bool = true, Anywhere, switch, bool::to_string;
    "Mend broken depfiles, and forward or translate refused flags"
    repair: bool = true, Anywhere, switch, bool::to_string;
    "Automatic precompiled headers: auto, eager, broad or off. broad also forces the headers that most sources read into every C++ source"
    pch: PchMode = PchMode::Auto, Anywhere, pch_mode, show_variant;
    "A header to precompile and force into C++ sources: <name> or a path"
    pch_header: Option<BString> = None, Anywhere, header, show_words;
    "Globs for the sources that get pch_header; all if empty"
    pch_sources: Vec<glob::Pattern> = Vec::new(), Anywhere, globs, show_globs;
    "A checkout's root, or auto: make results independent of where it is"
    relocate: Relocate = Relocate::Off, Anywhere, relocate, show_relocate;
    "The URLs of shared caches, in the order in which they are asked"
    remote: Option<String> = None, NotInProjects, remotes, show_remotes;
    "Share links, archives and probes through the remotes too, and not only compiles"
    remote_all: bool = false, NotInProjects, switch, bool::to_string;
    "Fetch from the remotes, but upload nothing"
    remote_read_only: bool = false, NotInProjects, switch, bool::to_string;
    "The first server's bearer token, or the password if its URL has a user or is for Redis"
    remote_token: Option<String> = None, NotInProjects, text, show_secret;
    "How long a compile waits for a remote's answer"
    remote_timeout: Duration = Duration::from_secs(3), NotInProjects, duration, show_duration;
    "The URL of a Remote Execution API server that compiles misses: grpc://HOST:PORT or grpcs://HOST:PORT"
    farm: Option<String> = None, NotInProjects, remotes, show_remotes;
    "The name of the farm's instance"
    farm_instance: Option<String> = None, NotInProjects, text, show_words;
    "The platform properties that choose the farm's workers, each as NAME=VALUE"
    farm_platform: Vec<(String, String)> = Vec::new(), NotInProjects, properties, show_properties;
    "The farm's bearer token, or the password if its URL has a user"
    farm_token: Option<String> = None, NotInProjects, text, show_secret;
    "How long the farm may be silent when it is asked something"
    farm_timeout: Duration = Duration::from_secs(10), NotInProjects, duration, show_duration;
    "How long a compile waits for one of the farm's workers"
    farm_queue_timeout: Duration = Duration::from_secs(60), NotInProjects, long_duration, show_duration;
    "How long a compile waits for the farm's result"
    farm_run_timeout: Duration = Duration::from_secs(600), NotInProjects, long_duration, show_duration;
    "With a farm, how many compiles and links run here at once; one for each core if empty. With 0, all that can travel does"
    farm_local_jobs: Option<usize> = None, NotInProjects, jobs, show_jobs;
    "A command to put before the compiler on a miss, such as distcc"
    prefix: Vec<BString> = Vec::new(), NotInProjects, words, show_words;
    "auto, or split to always get nvcc's depfile from a separate pass"
    nvcc_depfile: NvccDepfile = NvccDepfile::Auto, Anywhere, nvcc_depfile, show_variant;
    "Flags for nvcc's host compiler"
    nvcc_host_flags: Vec<BString> = Vec::new(), Anywhere, words, show_words;
    "Run nvcc's steps side by side on a miss; off gives the whole compile to nvcc"
    nvcc_steps: bool = true, Anywhere, switch, bool::to_string;
    "Ask every compiler which loops it vectorised"
    vector_report: bool = false, Anywhere, switch, bool::to_string;
}

fn default_dir() -> PathBuf {
    dirs::cache_dir().map(|cache| cache.join("sdfg-launch")).unwrap_or_default()
}

pub fn find_setting(name: &str) -> Result<&'static Setting> {
    SETTINGS.iter().find(|setting| setting.name == name).ok_or_else(|| {
        let likeness = |ours: &&str| strsim::jaro(name, ours);
        let nearest = SETTINGS.iter().map(|setting| setting.name).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        let hint = match (super::ccache::find_loosely(name), nearest.filter(|nearest| likeness(nearest) > 0.8)) {
            (Some(theirs), _) if !matches!(theirs.equivalent, Equivalent::Setting(ours) if ours == theirs.name) => {
                format!("it is one of ccache's: {}", theirs.hint())
            }
            (_, Some(nearest)) => format!("did you mean `{nearest}`?"),
            _ => "`sdfg-launch config describe` lists them".to_owned(),
        };
        anyhow!("there is no setting `{name}`; {hint}")
    })
}

impl Setting {
    /// Relative paths count from `base`, or else from the working directory. Empty text restores
    /// the default.
    pub fn assign(&self, config: &mut Config, text: &[u8], base: Option<&Path>) -> Result<()> {
        let default;
        let mut text = text.trim_ascii();
        if text.is_empty() {
            default = (self.show)(&Config::default());
            text = default.as_bytes();
        }
        (self.read)(config, Value { text, base }).with_context(|| format!("bad value for `{}`", self.name))
    }
}

fn show_techniques(techniques: &[Technique]) -> String {
    show_words(techniques.iter().map(|technique| technique.name()))
}

fn show_globs(globs: &[glob::Pattern]) -> String {
    show_words(globs.iter().map(glob::Pattern::as_str))
}

fn show_properties(properties: &[(String, String)]) -> String {
    crate::bytes::shell_line(properties.iter().map(|(name, value)| format!("{name}={value}"))).to_string()
}

fn show_jobs(jobs: &Option<usize>) -> String {
    show_words(jobs.map(|jobs| jobs.to_string()))
}

fn show_size(size: &u64) -> String {
    bytesize::ByteSize(*size).to_string()
}

fn show_duration(duration: &Duration) -> String {
    humantime::format_duration(*duration).to_string()
}

fn show_remotes(list: &Option<String>) -> String {
    let remotes = split_remotes(list.as_deref().unwrap_or_default());
    show_words(remotes.iter().map(|remote| without_credentials(remote)))
}

fn show_secret(secret: &Option<String>) -> String {
    secret.as_ref().map_or("", |_| "***").to_owned()
}

fn show_variant(variant: &impl std::fmt::Debug) -> String {
    format!("{variant:?}").to_lowercase()
}

fn show_words(words: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    bstr::join(" ", words).to_str_lossy().into_owned()
}

fn show_relocate(relocate: &Relocate) -> String {
    match relocate {
        Relocate::Root(root) => root.display().to_string(),
        other => show_variant(other),
    }
}
