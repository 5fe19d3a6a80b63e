//! clang's configuration files, whose flags come before those of the command line.

use crate::bytes::{join, split_path, without_bom};
use crate::compiler::response::{ResponseFiles, split_words};
use bstr::{BString, ByteSlice};

/// The words of the file at `path`, and of those that it includes. Fails with what cannot be followed.
pub fn read(path: &[u8], files: &mut ResponseFiles, depth: usize) -> Result<Vec<BString>, BString> {
    let text = files.read(path, depth).map_err(|declined| declined.detail)?;
    let folder = split_path(path).0;
    let mut words = Vec::new();
    for word in split(&text).ok_or("an open quote or an empty word")? {
        let word = word.replace("<CFGDIR>", folder);
        // clang searches for a file whose name has no folder.
        let nested = word.strip_prefix(b"--config=").filter(|name| name.contains(&b'/'));
        match word.strip_prefix(b"@").or(nested) {
            Some(name) => words.extend(read(&join(folder, name), files, depth + 1)?),
            None if word.starts_with(b"--config") => return Err(word.into()),
            // Only a link gets such a flag.
            None if word.starts_with(b"$") => {}
            None => words.push(word.into()),
        }
    }
    Ok(words)
}

/// A backslash at its end continues any line but a comment.
fn split(text: &[u8]) -> Option<Vec<BString>> {
    let (mut words, mut joined) = (Vec::new(), Vec::new());
    for line in without_bom(text).lines().chain([b"".as_slice()]) {
        if joined.trim_ascii().is_empty() && line.trim_ascii_start().starts_with(b"#") {
            continue;
        }
        joined.extend(line);
        if line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1 {
            joined.pop();
        } else {
            words.extend(split_words(&std::mem::take(&mut joined), b"'\"")?);
        }
    }
    Some(words)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn comments_quotes_and_continued_lines_are_read_as_clang_reads_them() {
        let text = "\u{feff}# it's -g0 \\\r\n\"-g\" -W\\\r\nall\r\n  # -w\r\n-DA=#1 '-DB=a b' \\";
        assert_eq!(split(text.as_bytes()).unwrap(), ["-g", "-Wall", "-DA=#1", "-DB=a b"]);
        assert_eq!(split(b"-DA='open\n'"), None);
    }
}
