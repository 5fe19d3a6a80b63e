//! Compiles the host's code to assembly while the device's is still being compiled.
//!
//! The host compile includes two files from the device's side: cicc's stubs, and the fatbin as `.quad` lines
//! in a wrapper. Both are guessed from earlier compiles, and the guess is checked before the lines go in.

use bstr::{BString, ByteSlice};

/// Stands for the `.quad` lines, in the C text and then in the assembly.
const HOLE: &str = ".sdfg_launch_fatbin";

/// The two included files, less what cannot change the host's code when it has no debug information.
#[derive(PartialEq)]
pub struct Included {
    pub stubs: BString,
    pub wrapper: BString,
}

/// Without the line numbers and blank lines, which move with every edit, and with `new` for the temporary name `old`.
pub fn stubs(text: &[u8], old: &[u8], new: &[u8]) -> BString {
    let (text, mut stubs, mut file) = (text.replace(old, new), Vec::new(), None);
    for line in text.lines_with_terminator().filter(|line| *line != b"\n") {
        match line.strip_prefix(b"# ").and_then(|rest| rest.split_once_str(" \"")) {
            Some((number, rest)) if number.iter().all(u8::is_ascii_digit) => {
                if file.replace(rest) != Some(rest) {
                    stubs.extend([b"# 1 \"", rest].concat());
                }
            }
            _ => stubs.extend(line),
        }
    }
    stubs.into()
}

/// The wrapper with a hole, and the assembly for that hole. `None` for a text of another shape.
pub fn split_fatbin(text: &[u8]) -> Option<(BString, Vec<u8>)> {
    let (before, rest) = text.split_at(text.find("\n\".quad ")? + 1);
    let (mut quads, mut length) = (Vec::new(), 0);
    for line in rest.lines_with_terminator().take_while(|line| line.starts_with(b"\".quad ")) {
        let numbers = line.strip_prefix(b"\".quad ")?.strip_suffix(b"\\n\"\n")?;
        if !numbers.iter().all(|byte| byte.is_ascii_hexdigit() || b"x, ".contains(byte)) {
            return None;
        }
        quads.extend([b".quad ", numbers, b"\n"].concat());
        length += line.len();
    }
    let (middle, size) = rest[length..].split_once_str(" fatbinData[")?;
    let end = &size[size.find_byte(b']')?..];
    Some(([before, b"\"", HOLE.as_bytes(), b"\\n\"\n", middle, b" fatbinData[", end].concat().into(), quads))
}

pub fn fill_hole(assembly: &[u8], quads: &[u8]) -> Option<Vec<u8>> {
    let [before, after] = assembly.split_str(HOLE).collect::<Vec<_>>()[..] else { return None };
    Some([before, quads, after].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fatbins_of_any_size_have_one_wrapper() {
        let fatbin =
            |lines: &str, size| format!("asm(\n\"data:\\n\"\n{lines}\".text\\n\");\nextern long fatbinData[{size}];\n");
        let (short, quads) = split_fatbin(fatbin("\".quad 0x01,0xab\\n\"\n", 2).as_bytes()).unwrap();
        let (long, _) = split_fatbin(fatbin("\".quad 0x02\\n\"\n\".quad 0x03, 0x04\\n\"\n", 3).as_bytes()).unwrap();
        assert_eq!(short, long);
        assert_eq!(fill_hole(format!("data:\n{HOLE}\n").as_bytes(), &quads).unwrap(), b"data:\n.quad 0x01,0xab\n\n");
        assert!(split_fatbin(fatbin("\".quad symbol\\n\"\n", 1).as_bytes()).is_none());
    }
}
