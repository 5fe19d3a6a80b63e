//! What gcc's specs files can do that no flag shows.

use crate::bytes::AnyOf;
use bstr::ByteSlice;
use foldhash::HashSet;

/// With these, a spec gets the output's name, or asks for `-o` or `-pipe`.
const SIGNS: [&str; 8] = ["%b", "%B", "o*", "{o:", "{o}", "{!o:", "pipe", "%|"];

/// Whether a compile may depend on where its output goes, in another way than under the built-in specs. A file often
/// repeats those, and `built_in` gives them.
pub fn looks_at_output(text: &[u8], built_in: impl FnOnce() -> Vec<u8>) -> bool {
    let mut is_for_linker = false;
    let lines = text.lines().filter(|line| {
        if line.starts_with(b"*") {
            is_for_linker = line.starts_with_any(&["*link", "*lib", "*startfile", "*endfile"]);
        }
        !is_for_linker && !line.starts_with(b"#")
    });
    let suspects = Vec::from_iter(lines.flat_map(words).filter(|word| word.contains_any(&SIGNS)));
    if suspects.is_empty() {
        return false;
    }
    let built_in = built_in();
    let usual: HashSet<_> = words(&built_in).collect();
    !suspects.iter().all(|word| usual.contains(word))
}

fn words(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(u8::is_ascii_whitespace)
}
