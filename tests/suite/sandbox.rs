//! A private folder and cache, and the step that every story repeats: compile bare, compile through
//! the launcher, compare.

use sdfg_launch::config::Config;
use sdfg_launch::journal::{Cause, Event, Journal, Outcome, PchUse};
use sdfg_launch::reason::Reason;
use sdfg_launch::store::Store;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

pub const LAUNCHER: &str = env!("CARGO_BIN_EXE_sdfg-launch");

/// A program on PATH, an absolute path, or a path below the folder that `scripts/install-tools` fills.
pub fn find_tool(name: &str) -> Option<PathBuf> {
    let tools = std::env::var_os("TEST_TOOLS").map_or(dirs::cache_dir()?.join("sdfg-launch-tools"), PathBuf::from);
    let path = std::env::var_os("PATH")?;
    let folders = std::env::split_paths(&path).chain(["/usr/sbin".into(), tools]);
    folders.map(|folder| folder.join(name)).find(|path| path.exists())
}

/// Says why a test cannot run here, and fails it in CI.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "{reason}");
    // This goes straight to stderr, past the test harness's capture.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("SKIPPED: {reason}\n").as_bytes());
}

/// The path of a tool. Without it the test skips.
#[macro_export]
macro_rules! need {
    ($name:expr) => {
        match $crate::sandbox::find_tool($name) {
            Some(path) => path.to_str().unwrap().to_owned(),
            None => return $crate::sandbox::skip(&format!("there is no {}; run scripts/install-tools", $name)),
        }
    };
}

pub struct Sandbox {
    home: tempfile::TempDir,
    /// File names are relative to this.
    pub root: PathBuf,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, OsString>,
    /// The launcher takes every file that was changed before this time for settled.
    aged_at: Mutex<Duration>,
}

/// What a command printed, and the files that it wrote.
#[derive(Debug, PartialEq)]
pub struct Observed {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub files: BTreeMap<PathBuf, Vec<u8>>,
}

impl Sandbox {
    pub fn new() -> Self {
        let home = tempfile::TempDir::with_prefix("sdfg-test.").unwrap();
        let root = home.path().join("work");
        fs::create_dir(&root).unwrap();
        let env = [
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("LANG", "C".into()),
            ("HOME", home.path().into()),
            ("SDFG_LAUNCH_DIR", home.path().join("cache").into()),
            ("SDFG_TEST_TOKENS_ON_DEMAND", "1".into()),
            ("SDFG_TEST_PANICS", home.path().join("panics").into()),
        ];
        let env = env.map(|(name, value)| (name.to_owned(), value)).into();
        Self { cwd: root.clone(), root, home, env, aged_at: Mutex::default() }
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn cache(&self) -> PathBuf {
        self.env["SDFG_LAUNCH_DIR"].clone().into()
    }

    pub fn store(&self) -> Store {
        Store::open(&Config { dir: self.cache(), max_size: 0, ..Config::default() }).unwrap()
    }

    pub fn set(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.insert(name.to_owned(), value.into());
    }

    pub fn prepend_path(&mut self, folder: impl AsRef<Path>) {
        let path = format!("{}:{}", self.root.join(folder).display(), self.env["PATH"].display());
        self.set("PATH", path);
    }

    pub fn cd(&mut self, name: &str) {
        self.cwd = self.root.join(name);
        fs::create_dir_all(&self.cwd).unwrap();
    }

    pub fn write(&self, name: impl AsRef<Path>, text: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn read(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8_lossy(&fs::read(self.root.join(name)).unwrap()).into_owned()
    }

    pub fn script(&self, name: &str, body: &str) -> String {
        // Copied by another process: a file that a forking thread of ours holds open cannot be run.
        let text = self.home().join("script");
        fs::write(&text, format!("#!/bin/sh\n{body}\n")).unwrap();
        fs::set_permissions(&text, fs::Permissions::from_mode(0o755)).unwrap();
        let path = self.root.join(name);
        assert!(Command::new("install").arg("-D").arg(&text).arg(&path).status().unwrap().success());
        path.to_str().unwrap().to_owned()
    }

    /// A shell-quoted line. `sdfg-launch` is the binary under test, and `$W` is `root`.
    pub fn command(&self, line: &str) -> Command {
        let line = line.replace("$W", self.root.to_str().unwrap());
        let words = shlex::split(&line).unwrap();
        let mut command = Command::new(if words[0] == "sdfg-launch" { LAUNCHER } else { &words[0] });
        command.args(&words[1..]).current_dir(&self.cwd).env_clear().envs(&self.env).env("PWD", &self.cwd);
        command.env("SDFG_TEST_SETTLED_BEFORE", self.aged_at.lock().unwrap().as_nanos().to_string());
        command
    }

    pub fn output(&self, line: &str) -> Output {
        self.command(line).output().unwrap_or_else(|error| panic!("{line}: {error}"))
    }

    /// Runs a line that must succeed, and returns its stdout.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let output = self.output(line);
        let [stdout, stderr] = [output.stdout, output.stderr].map(|text| String::from_utf8_lossy(&text).into_owned());
        assert!(output.status.success(), "{line}\n{stdout}\n{stderr}");
        stdout
    }

    /// Runs a line that must fail, and returns its stderr.
    #[track_caller]
    pub fn fails(&self, line: &str) -> String {
        let output = self.output(line);
        assert!(!output.status.success(), "{line} succeeded");
        String::from_utf8_lossy(&output.stderr).into_owned()
    }

    pub fn observe(&self, line: &str) -> Observed {
        let before = files_below(&self.root);
        let output = self.output(line);
        let written = files_below(&self.root).into_iter().filter(|(path, stamp)| before.get(path) != Some(stamp));
        Observed {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
            files: written.map(|(path, _)| (path.clone(), comparable(&path))).collect(),
        }
    }

    /// Requires that the launcher gives what the bare compiler gives, and says how it went about it.
    #[track_caller]
    pub fn compile(&self, line: &str) -> Step {
        self.compile_with(line, |_| {})
    }

    /// As `compile`, with `blur` removing what may differ.
    #[track_caller]
    pub fn compile_with(&self, line: &str, blur: impl Fn(&mut Observed)) -> Step {
        let mut bare = self.observe(line);
        bare.files.keys().for_each(|path| fs::remove_file(path).unwrap());
        let mut got = self.observe(&format!("sdfg-launch {line}"));
        blur(&mut bare);
        blur(&mut got);
        assert_eq!((got.code, &got.stdout, &got.stderr), (bare.code, &bare.stdout, &bare.stderr), "{line}");
        assert_eq!(Vec::from_iter(got.files.keys()), Vec::from_iter(bare.files.keys()), "{line}");
        for (path, bytes) in &bare.files {
            assert!(got.files[path] == *bytes, "{line}: {} differs", path.display());
        }
        self.last_step()
    }

    /// Compiles twice: the second must hit, so there is an entry that could go stale.
    #[track_caller]
    pub fn warm(&self, line: &str) {
        self.compile(line);
        self.compile(line).hit();
    }

    pub fn events(&self) -> Vec<Event> {
        Journal(&self.store().folder).events().collect()
    }

    pub fn last_step(&self) -> Step {
        Step(self.events().pop().expect("the journal is empty"))
    }

    pub fn stats(&self) -> serde_json::Value {
        serde_json::from_str(&self.run("sdfg-launch stats --json")).unwrap()
    }

    /// Makes the files old enough for their stats to be trusted. Only a debug build lets its clock be set.
    pub fn age(&self) {
        *self.aged_at.lock().unwrap() = SystemTime::UNIX_EPOCH.elapsed().unwrap();
        // Files are stamped by a clock that lags by a tick.
        std::thread::sleep(Duration::from_millis(if cfg!(debug_assertions) { 20 } else { 2100 }));
    }
}

/// The launcher survives a panic, so a test would otherwise pass over one.
impl Drop for Sandbox {
    fn drop(&mut self) {
        if let (Ok(message), false) = (fs::read_to_string(self.home().join("panics")), std::thread::panicking()) {
            panic!("the launcher {message}");
        }
    }
}

#[derive(Debug)]
pub struct Step(pub Event);

impl Step {
    #[track_caller]
    pub fn hit(&self) {
        assert!(matches!(self.0.outcome, Outcome::Hit(_)), "expected a hit: {:?}", self.0);
    }

    #[track_caller]
    pub fn miss(&self) -> Cause {
        let Outcome::Miss(cause) = &self.0.outcome else { panic!("expected a miss: {:?}", self.0) };
        cause.clone()
    }

    #[track_caller]
    pub fn uncached(&self, reason: Reason) {
        assert!(
            matches!(&self.0.outcome, Outcome::Uncached(why) if why.reason == reason),
            "expected {reason:?}: {:?}",
            self.0
        );
    }

    /// Whether the technique had a part in the result, be it in this call or when the result was stored.
    pub fn used(&self, technique: sdfg_launch::technique::Technique) -> bool {
        self.0.techniques.iter().any(|name| name == technique.name())
    }

    pub fn used_pch(&self) -> bool {
        use sdfg_launch::technique::Technique::{BroadPch, ForcedPch, NvccPch, Pch};
        matches!(self.0.pch, Some(PchUse::Used(_)))
            && [Pch, BroadPch, ForcedPch, NvccPch].into_iter().any(|it| self.used(it))
    }
}

/// For work in the background.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !done() {
        assert!(Instant::now() < deadline, "timed out waiting for {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Each file with its time of modification.
pub fn files_below(folder: &Path) -> BTreeMap<PathBuf, SystemTime> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        match entry.metadata() {
            Ok(status) if status.is_dir() => files.extend(files_below(&entry.path())),
            Ok(status) if status.is_file() => drop(files.insert(entry.path(), status.modified().unwrap())),
            _ => {}
        }
    }
    files
}

/// A depfile's line breaks are free.
fn comparable(path: &Path) -> Vec<u8> {
    let bytes = fs::read(path).unwrap();
    if path.extension().is_none_or(|extension| extension != "d") {
        return bytes;
    }
    let words = bytes.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty() && word != b"\\");
    words.collect::<Vec<_>>().join(&b' ')
}
