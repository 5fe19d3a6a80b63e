//! Arguments and paths are byte strings. These are the conversions to and from the standard types.

use bstr::{BStr, BString, ByteSlice};
use std::ffi::OsStr;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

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

/// One line that a POSIX shell reads back as these words.
pub fn shell_line(words: impl IntoIterator<Item: AsRef<[u8]>>) -> BString {
    let quote = |word: &[u8]| {
        // shlex also quotes `=` and `,`, which would bury most compiler flags in quotes.
        let plain = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-=,./_:@%".contains(byte);
        if !word.is_empty() && word.iter().all(plain) {
            word.to_vec()
        } else {
            [b"'", &word.replace("'", r"'\''")[..], b"'"].concat()
        }
    };
    bstr::join(" ", words.into_iter().map(|word| quote(word.as_ref()))).into()
}
