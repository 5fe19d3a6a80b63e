//! Finding the real program behind a name, past our own links and those of other caches.

use super::RUNNING;
use crate::bytes::{AnyOf, as_bytes, as_path, concat, join, split_path, variable};
use bstr::{BString, ByteSlice};
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::OnceLock;

const OTHER_CACHES: [&str; 3] = ["ccache", "sccache", "buildcache"];
/// Lists the wrappers that are running above this process and would be found on PATH again, separated by colons.
pub const WRAPPERS: &str = "SDFG_LAUNCH_WRAPPERS";

/// The path to run for `name`: itself if it is a path to a real program, else the first real
/// program of its file name on PATH.
pub fn find_program(name: &[u8]) -> Option<BString> {
    find_past(name, |path| stands_in(path) || is_other_cache(path))
}

/// The ccache, or other cache, that `find_program` passes over on its way.
pub fn find_other_cache(name: &[u8]) -> Option<BString> {
    find_past(name, stands_in).filter(|program| is_other_cache(as_path(program)))
}

fn find_past(name: &[u8], is_skipped: fn(&Path) -> bool) -> Option<BString> {
    if name.contains(&b'/') && !is_skipped(as_path(name)) {
        return Some(name.into());
    }
    on_path(split_path(name).1).find(|candidate| !is_skipped(as_path(candidate)))
}

/// What a shell would run for `word`, be it a link to us.
pub fn as_shell_finds(word: &[u8]) -> Option<BString> {
    if word.contains(&b'/') { Some(word.into()) } else { on_path(word).next() }
}

/// Every program of this name on PATH, in order.
pub fn on_path(name: &[u8]) -> impl Iterator<Item = BString> {
    path_folders().into_iter().map(move |folder| join(&folder, name)).filter(|candidate| {
        rustix::fs::access(as_path(candidate), rustix::fs::Access::EXEC_OK).is_ok() && as_path(candidate).is_file()
    })
}

pub fn path_folders() -> Vec<BString> {
    let path = variable("PATH").unwrap_or_else(|| "/usr/local/bin:/usr/bin:/bin".into());
    path.split_str(":").map(|folder| if folder.is_empty() { ".".into() } else { folder.into() }).collect()
}

/// Whether a word names a launcher, ours or another, and not a compiler.
pub fn is_cache_name(word: &[u8]) -> bool {
    let name = split_path(word).1;
    let is_site_script = || as_shell_finds(word).is_some_and(|program| is_script(as_path(&program)));
    name == b"sdfg-launch" || name.is_one_of(&OTHER_CACHES) && !is_site_script()
}

fn stands_in(path: &Path) -> bool {
    let is_in = |name| variable(name).is_some_and(|list| list.split_str(":").any(|above| above == as_bytes(path)));
    // Within a compile, as when nvcc starts `gcc`, a script runs with no tracer.
    let is_running = is_in(WRAPPERS) || is_in(RUNNING) && is_script(path);
    is_running || is_launcher(path)
}

/// The value of `WRAPPERS` for the launchers below `wrapper`, if they need one. A script named `gcc` that runs
/// `sdfg-launch gcc` would otherwise find itself for ever.
pub fn wrappers_to_skip(wrapper: &BString) -> Option<BString> {
    on_path(split_path(wrapper).1).find(|found| found == wrapper)?;
    Some(running_wrappers_with(wrapper))
}

pub fn running_wrappers_with(wrapper: &BString) -> BString {
    variable(WRAPPERS).map_or(wrapper.clone(), |above| concat(&[&above, b":", wrapper]))
}

/// Whether `path` is this program or a link to another copy of it.
pub fn is_launcher(path: &Path) -> bool {
    final_name(path) == "sdfg-launch" || is_this_program(path)
}

fn is_this_program(path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|status| (status.dev(), status.ino()));
    static US: OnceLock<Option<(u64, u64)>> = OnceLock::new();
    US.get_or_init(|| identity(&std::env::current_exe().ok()?)).is_some_and(|us| identity(path) == Some(us))
}

/// Whether `path` is ccache or one of its kind, or a link to one.
pub fn is_other_cache(path: &Path) -> bool {
    final_name(path).is_one_of(&OTHER_CACHES) && !is_script(path)
}

pub fn is_script(path: &Path) -> bool {
    let mut start = [0; 2];
    std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

fn final_name(path: &Path) -> BString {
    let links =
        std::iter::successors(Some(path.to_path_buf()), |link| Some(link.parent()?.join(link.read_link().ok()?)));
    let last = links.take(40).last().unwrap_or_default();
    split_path(as_bytes(&last)).1.into()
}
