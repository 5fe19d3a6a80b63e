//! Putting the launcher into a new build tree, without a variable that the project could see. The work is
//! done by `hook.cmake`.

use crate::bytes::{as_bytes, concat};
use crate::config::Config;
use crate::digest::Digest;
use bstr::{BString, ByteSlice};
use std::io::{self, Write};
use std::path::PathBuf;

const VARIABLE: &str = "CMAKE_PROJECT_INCLUDE_BEFORE";
/// CMake leaves a file out of a tree's dependencies if its path has `CMakeTmp` in it.
const FILE_STEM: &str = "CMakeTmp/sdfg-launch-";

/// The argument that makes CMake read the hook. `None` if one of `settings`, the texts in which a user
/// sets variables, has a use of its own for that variable.
pub fn argument(config: &Config, mut settings: impl Iterator<Item = Vec<u8>>) -> Option<BString> {
    // A configure that failed before `project()` has left our own value in the cache.
    if settings.any(|text| text.lines().any(|line| line.contains_str(VARIABLE) && !line.contains_str(FILE_STEM))) {
        log::debug!("the launcher is not switched on, because {VARIABLE} is in use");
        return None;
    }
    let launcher = std::env::current_exe().ok()?;
    let text = include_str!("hook.cmake").as_bytes().replace("@LAUNCHER@", as_bytes(&launcher));
    let homes = dirs::data_dir().map(|data| data.join("sdfg-launch")).into_iter().chain([config.dir.clone()]);
    // To CMake, a semicolon separates the items of a list.
    let is_one_item = |path: &PathBuf| !as_bytes(path).contains(&b';');
    let path = homes.filter(is_one_item).find_map(|home| write(home, &text).ok()).filter(|_| is_one_item(&launcher))?;
    Some(concat(&[b"-D", VARIABLE.as_bytes(), b"=", as_bytes(&path)]))
}

fn write(home: PathBuf, text: &[u8]) -> io::Result<PathBuf> {
    let path = home.join(format!("{FILE_STEM}{:.12}.cmake", Digest::of(text)));
    if std::fs::read(&path).is_ok_and(|old| old == text) {
        return Ok(path);
    }
    let folder = path.parent().unwrap_or(&home);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text)?;
    file.persist(&path)?;
    Ok(path)
}
