//! Arguments and paths are byte strings. These are the small operations on them that every module needs.

use bstr::{BStr, BString, ByteSlice};
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, Path, PathBuf};

/// Compares a word with each name in a list.
pub trait AnyOf {
    fn is_one_of(&self, names: &[&str]) -> bool;
    /// As `is_one_of`, for a list that is written as one text with blanks.
    fn is_word_of(&self, list: &str) -> bool;
    fn starts_with_any(&self, starts: &[&str]) -> bool;
    fn ends_with_any(&self, endings: &[&str]) -> bool;
    fn contains_any(&self, parts: &[&str]) -> bool;
}

impl AnyOf for [u8] {
    fn is_one_of(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self == name.as_bytes())
    }

    fn is_word_of(&self, list: &str) -> bool {
        list.split(' ').any(|name| self == name.as_bytes())
    }

    fn starts_with_any(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.starts_with_str(start))
    }

    fn ends_with_any(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.ends_with_str(ending))
    }

    fn contains_any(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.contains_str(part))
    }
}

pub fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub fn as_bytes(text: &(impl AsRef<OsStr> + ?Sized)) -> &BStr {
    text.as_ref().as_bytes().as_bstr()
}

pub fn concat(parts: &[&[u8]]) -> BString {
    parts.concat().into()
}

pub fn variable(name: &str) -> Option<BString> {
    std::env::var_os(name).map(|value| value.into_vec().into())
}

/// Joins as a preprocessor does: by pasting, with no clean-up of `.` or `..`.
pub fn join(folder: &[u8], name: &[u8]) -> BString {
    if folder.is_empty() || name.starts_with(b"/") {
        name.into()
    } else if folder.ends_with(b"/") {
        concat(&[folder, name])
    } else {
        concat(&[folder, b"/", name])
    }
}

/// The folder as spelled, which is empty for a bare name, and the name.
pub fn split_path(path: &[u8]) -> (&[u8], &[u8]) {
    match path.rfind_byte(b'/') {
        Some(slash) => (&path[..slash.max(1)], &path[slash + 1..]),
        None => (b"", path),
    }
}

/// `path` with `.` and `..` resolved by name, so that one file has one name from every build folder.
pub fn tidy(path: &Path) -> PathBuf {
    let mut tidy = PathBuf::new();
    for step in path.components() {
        match step {
            Component::CurDir => {}
            Component::ParentDir if tidy.has_root() || tidy.file_name().is_some() => drop(tidy.pop()),
            _ => tidy.push(step),
        }
    }
    tidy
}

/// Such a name may lead to a regular file today, and to a pipe next time.
pub fn names_descriptor(path: &[u8]) -> bool {
    path.starts_with_any(&["/dev/std", "/dev/fd/", "/proc/self/fd/"])
}

/// `path` without each `.` and doubled slash, as clang writes it into a PCH. A `..` stays.
pub fn without_dots(path: &[u8]) -> BString {
    as_bytes(&PathBuf::from_iter(as_path(path).components().filter(|step| *step != Component::CurDir))).into()
}

/// The paths of what lies in `folder`, sorted. Empty if it cannot be read.
pub fn paths_in(folder: &[u8]) -> Vec<BString> {
    let entries = std::fs::read_dir(as_path(folder)).into_iter().flatten().flatten();
    let mut paths: Vec<BString> = entries.map(|entry| as_bytes(&entry.path()).into()).collect();
    paths.sort();
    paths
}

/// Makes the folder of `path` if need be, and writes the file so that no reader sees only a part of it. An old file's
/// permissions are kept, and a new one is private.
pub fn write_by_rename(path: &Path, contents: &[u8]) -> std::io::Result<()> {
    let folder = path.parent().ok_or(std::io::ErrorKind::InvalidInput)?;
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    std::io::Write::write_all(&mut file, contents)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    file.persist(path)?;
    Ok(())
}

pub fn without_bom(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// The rest of each line that begins with `start`.
pub fn lines_after<'a>(text: &'a [u8], start: &'a str) -> impl Iterator<Item = &'a [u8]> {
    text.lines().filter_map(move |line| line.strip_prefix(start.as_bytes()))
}

/// The words of a shell's line, with nothing expanded. `None` if a quote is not closed.
pub fn split_shell_line(line: &[u8]) -> Option<Vec<BString>> {
    Some(shlex::bytes::split(line)?.into_iter().map(BString::from).collect())
}

/// One line that a POSIX shell reads back as these words.
pub fn shell_line(words: impl IntoIterator<Item: AsRef<[u8]>>) -> BString {
    bstr::join(" ", words.into_iter().map(|word| shell_word(word.as_ref()))).into()
}

/// shlex also quotes `=` and `,`, which would bury most compiler flags in quotes.
fn shell_word(word: &[u8]) -> Vec<u8> {
    if !word.is_empty() && word.iter().all(|byte| byte.is_ascii_alphanumeric() || b"+-=,./_:@%".contains(byte)) {
        return word.to_vec();
    }
    [b"'", &word.replace("'", r"'\''")[..], b"'"].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tidying_climbs_out_of_a_relative_path_but_not_above_the_root() {
        for (path, expected) in
            [("./a/../b/./c", "b/c"), ("a/../../b", "../b"), ("../../a", "../../a"), ("/../a", "/a")]
        {
            assert_eq!(tidy(Path::new(path)), Path::new(expected));
        }
    }
}
