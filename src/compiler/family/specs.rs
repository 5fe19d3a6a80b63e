//! What gcc's specs files add to a compile.
//!
//! No condition is worked out. So the flags that are found here may reach the compiler, but need not.

use crate::bytes::AnyOf;
use crate::compiler::{Arg, Role, gnu_flags};
use crate::inputs::text::identifier;
use bstr::{BString, ByteSlice};
use std::collections::{BTreeMap, BTreeSet};

/// With these, a spec gets the output's name, or asks for `-o` or `-pipe`.
const OUTPUT_SIGNS: [&str; 8] = ["%b", "%B", "o*", "{o:", "{o}", "{!o:", "pipe", "%|"];
const LINKER_SPECS: [&str; 5] = ["link", "lib", "startfile", "endfile", "post_link"];

#[derive(Default)]
struct Spec<'a> {
    /// The words of each of its definitions.
    definitions: Vec<Vec<&'a [u8]>>,
    /// The specs that it stands for, by `%(name)` or `%rename`.
    uses: Vec<&'a [u8]>,
}

/// The flags of `text` that `built_in` lacks, since a file often repeats that. Fails with a word that does something
/// which no flag stands for.
pub fn added_flags(text: &[u8], built_in: &[u8]) -> Result<Vec<Arg>, BString> {
    let (specs, built_in) = (parse(text), parse(built_in));
    let mut args = Vec::new();
    for name in used_by_compiles(&specs, &built_in) {
        let usual = built_in.get(name).map(|spec| spec.definitions.concat()).unwrap_or_default();
        let definitions = specs.get(name).into_iter().flat_map(|spec| &spec.definitions);
        let words = Vec::from_iter(definitions.flat_map(|words| new_words(words, usual.clone())));
        if let Some(&word) = words.iter().find(|word| word.contains_any(&OUTPUT_SIGNS) || removes_flag(word)) {
            return Err(word.into());
        }
        let mut flags = Vec::from_iter(words.iter().flat_map(|word| texts_in(word)));
        if name.starts_with(b"asm") {
            let is_flag = |text: &BString| text.starts_with(b"-");
            flags = flags.into_iter().filter(is_flag).flat_map(|flag| ["-Xassembler".into(), flag]).collect();
        }
        args.extend(gnu_flags::split(&[], &flags));
    }
    // A flag that may be absent must not take back what another has said.
    args.retain(|arg| arg.role != Role::Source && arg.name != "-g0");
    match args.iter().find(|arg| matches!(arg.name, "-O" | "-w") || arg.text().contains_str("var-tracking")) {
        Some(arg) => Err(arg.text()),
        None => Ok(args),
    }
}

/// The names in conditions such as `%{!DNDEBUG:…}`, by which a `-D` or `-U` chooses other flags. A star may follow one.
pub fn macros_tested(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let alternatives = text.split(|byte| b"{!|&;".contains(byte)).skip(1).map(<[u8]>::trim_ascii_start);
    let names = alternatives.filter_map(|rest| rest.strip_prefix(b"D").or(rest.strip_prefix(b"U")));
    names.map(|rest| identifier(rest).0).filter(|name| !name.is_empty())
}

/// Each spec by its name. One for a kind of file keeps its `.` or `@`.
fn parse(text: &[u8]) -> BTreeMap<&[u8], Spec<'_>> {
    let (mut specs, mut name) = (BTreeMap::<_, Spec>::new(), b"".as_slice());
    for line in text.lines().filter(|line| !line.starts_with_any(&["#", "%include"])) {
        let mut words = Vec::from_iter(line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()));
        if let [b"%rename", old, new] = words[..] {
            specs.entry(new).or_default().uses.push(old);
            continue;
        }
        if line.starts_with_any(&["*", ".", "@"])
            && let Some((heading, rest)) = words[0].split_once_str(":")
        {
            name = heading.strip_prefix(b"*").unwrap_or(heading);
            words[0] = rest;
            specs.entry(name).or_default().definitions.push(Vec::new());
        }
        let spec = specs.entry(name).or_default();
        spec.uses.extend(line.split_str("%(").skip(1).filter_map(|rest| rest.split_str(")").next()));
        if let Some(definition) = spec.definitions.last_mut() {
            definition.extend(words);
        }
    }
    specs
}

fn new_words<'a>(words: &[&'a [u8]], mut usual: Vec<&[u8]>) -> Vec<&'a [u8]> {
    let is_new = |word: &&[u8]| usual.iter().position(|it| it == word).map(|at| usual.swap_remove(at)).is_none();
    words.iter().copied().filter(is_new).collect()
}

fn used_by_compiles<'a>(
    specs: &BTreeMap<&'a [u8], Spec<'a>>,
    built_in: &BTreeMap<&'a [u8], Spec<'a>>,
) -> BTreeSet<&'a [u8]> {
    let for_files = specs.keys().filter(|name| name.starts_with_any(&[".", "@"]));
    let mut next = Vec::from_iter(built_in.keys().filter(|name| !name.starts_with_any(&LINKER_SPECS)).chain(for_files));
    let mut used = BTreeSet::new();
    while let Some(&name) = next.pop() {
        if used.insert(name) {
            next.extend([specs, built_in].into_iter().filter_map(|it| it.get(name)).flat_map(|spec| &spec.uses));
        }
    }
    used
}

/// The specs of a small processor replace the flags for the machine, which no shortcut asks about.
fn removes_flag(word: &[u8]) -> bool {
    ["%<", "%>"].iter().any(|sign| word.split_str(sign).skip(1).any(|flag| !flag.starts_with(b"m")))
}

/// The parts of a word that may be passed on: what follows a condition, or the end of one.
fn texts_in(word: &[u8]) -> impl Iterator<Item = BString> {
    let parts = word.split(|byte| b":}".contains(byte)).filter(|part| !part.is_empty());
    let texts = parts.map(|part| {
        let end = [";", "%{"].iter().filter_map(|sign| part.find(sign)).filter(|&at| at > 0).min();
        &part[..end.unwrap_or(part.len())]
    });
    // A condition that follows a blank can look like a flag, but for its star.
    texts.filter(|text| !text.ends_with(b"=*")).map(BString::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUILT_IN: &str = "*asm:\n%(asm_arch)\n\n*cc1:\n%{profile:-p} %{coverage:-fprofile-arcs -ftest-coverage}\n\n\
        *self_spec:\n\n\n*link:\n-m elf %{o*}\n";

    fn added(text: &str) -> Result<String, BString> {
        let args = added_flags(text.as_bytes(), BUILT_IN.as_bytes())?;
        Ok(bstr::join(" ", args.iter().map(Arg::text)).as_bstr().to_string())
    }

    #[test]
    fn only_new_flags_that_can_reach_a_compile_count() {
        for (text, flags) in [
            (BUILT_IN, ""),
            (&BUILT_IN.repeat(2), ""),
            (&BUILT_IN.replace("-p}", "-p} -fprofile-arcs"), "-fprofile-arcs"),
            ("*self_spec:\r\n+ %{!r:%{!-no-pie:-fPIE;:-g}}-Wall %{!g*:-g0}\r\n", "-fPIE -g -Wall"),
            ("*cc1:\n+ %{-a=*:-I%*; -b=*:-I%*/b}\n", "-I%* -I%*/b"),
            ("# -g3\n*link:\n%(ours)\n\n*ours:\n--start-group %b\n", ""),
            ("*ours:\n-g\n\n%rename ours old\n\n*cc1: %(old) -isystem include%s", "-isystem include%s -g"),
            ("*asm_arch:\n%<mmcu=* -mmcu=avr5\n", "-Xassembler -mmcu=avr5"),
        ] {
            assert_eq!(added(text).unwrap(), flags, "{text}");
        }
    }

    #[test]
    fn what_depends_on_a_condition_or_on_the_output_is_refused() {
        for word in ["-O2", "-w", "-fno-var-tracking", "%<g0", "-DOUT=%b"] {
            assert_eq!(added(&format!("*cc1:\n+ {word}\n")).unwrap_err(), word);
        }
    }
}
