//! nvcc's temporary files, whose names have its process id and show in what its tools write.

use crate::bytes::{as_path, paths_in, split_path};
use bstr::{BString, ByteSlice};
use std::io;

/// The name of each temporary file starts with this.
pub const TEMPORARY: &str = "tmpxft_";

pub fn is_temporary(path: &[u8]) -> bool {
    split_path(path).1.starts_with(TEMPORARY.as_bytes())
}

/// Gives a text that was written under the paths `old` the paths `new`. A tool may spell each with its folder or
/// without. Returns `None` if a temporary name is there in another form.
pub fn rename(text: &[u8], old: &[BString], new: &[BString]) -> Option<Vec<u8>> {
    let (mut renamed, mut copied) = (Vec::with_capacity(text.len()), 0);
    for at in text.find_iter(TEMPORARY) {
        let (before, rest) = (text.get(copied..at)?, &text[at..]);
        let pairs = old.iter().zip(new).filter(|(old, _)| is_temporary(old) && rest.starts_with(split_path(old).1));
        let (old, new) = pairs.max_by_key(|(old, _)| split_path(old).1.len())?;
        let old_name = split_path(old).1;
        if before.ends_with(b"/") {
            let old_folder = old.strip_suffix(old_name).filter(|folder| !folder.is_empty())?;
            renamed.extend(before.strip_suffix(old_folder)?);
            renamed.extend(new.as_slice());
        } else {
            renamed.extend(before);
            renamed.extend(split_path(new).1);
        }
        copied = at + old_name.len();
    }
    // A binary file has lengths and offsets in it.
    if copied > 0 && text.contains(&0) {
        return None;
    }
    renamed.extend(&text[copied..]);
    Some(renamed)
}

/// A plan's temporary files, which are removed with this. They keep nvcc's names and folder, since
/// debug information shows both.
pub struct Temporaries(BString);

impl Temporaries {
    /// `stem` is what all their paths start with.
    pub fn claim(stem: &BString) -> io::Result<Self> {
        // While this file exists, an nvcc with the dry run's process id picks other names.
        std::fs::File::create_new(as_path(stem))?;
        Ok(Self(stem.clone()))
    }
}

impl Drop for Temporaries {
    fn drop(&mut self) {
        // A step that is stopped leaves files that the plan does not name.
        for file in paths_in(split_path(&self.0).0).iter().rev().filter(|path| path.starts_with(&self.0)) {
            let _ = std::fs::remove_file(as_path(file));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_replaced_with_or_without_its_folder() {
        let old = ["/old/tmpxft_1-6_a.c", "/old/tmpxft_1-6_a.cpp", "tmpxft_1-3_a.fatbin.c"].map(BString::from);
        let new = ["/t/tmpxft_2-9_a.80.c", "/t/tmpxft_2-7_a.cpp", "tmpxft_2-3_a.fatbin.c"].map(BString::from);
        let renamed = |text: &str| rename(text.as_bytes(), &old, &new).map(|text| String::from_utf8(text).unwrap());
        assert_eq!(
            renamed("\"/old/tmpxft_1-6_a.cpp\" tmpxft_1-6_a.c tmpxft_1-3_a.fatbin.c /old/").unwrap(),
            "\"/t/tmpxft_2-7_a.cpp\" tmpxft_2-9_a.80.c tmpxft_2-3_a.fatbin.c /old/"
        );
        for text in ["_tmpxft_1_6_a_c", "/else/tmpxft_1-6_a.c", "/old/tmpxft_1-3_a.fatbin.c", "\0tmpxft_1-6_a.c"] {
            assert_eq!(renamed(text), None, "{text}");
        }
    }
}
