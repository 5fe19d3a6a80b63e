//! The preprocessor's state where the start of a source ends, as a header for `-imacros`.

use super::NvccCall;
use crate::inputs::LineMarker;
use crate::inputs::pragmas::{Effect, OpenPushes, Pragma, State};
use crate::inputs::text::identifier;
use crate::process::Command;
use anyhow::{Context, bail, ensure};
use bstr::ByteSlice;
use foldhash::{HashMap, HashSet};
use std::collections::BTreeMap;

/// What a macro expands to if its value cannot be carried over. The `@` is an error in a conditional.
const LOST: &str = "sdfg_launch_lost @";
/// Their values differ from one compile of the same start to the next.
const VARYING: [&str; 4] = ["__DATE__", "__TIME__", "__TIMESTAMP__", "__BASE_FILE__"];

/// Whether a tail, as written or as preprocessed, depends on state that the header does not hold.
pub fn needs_lost_state(tail: &[u8]) -> bool {
    tail.contains_str(identifier(LOST.as_bytes()).0)
        || tail.contains_str("pop_macro")
        || tail.find_iter("#pragma GCC ").any(|at| !Pragma::of(&tail[at + "#pragma".len()..]).leaves_macros_alone())
}

/// Two runs of the preprocessor over the whole source.
pub struct Traces {
    /// Every definition in its place.
    history: Vec<u8>,
    /// The macros at the end. Only this shows what `#pragma pop_macro` has brought back.
    last: Vec<u8>,
}

/// Says of a file's name and a line whether they are in the tail.
type IsInTail<'a> = &'a dyn Fn(&[u8], usize) -> bool;

type Origins<'a> = HashMap<&'a [u8], Origin<'a>>;

/// Where a name was last defined or undefined.
#[derive(Clone, Copy, PartialEq)]
enum Origin<'a> {
    CommandLine,
    /// With the flags that mark a system header, which tokens from its macros carry along.
    Start(&'a str),
    Tail,
}

impl Traces {
    /// `preprocessor` has every flag, and no source.
    pub fn take(call: &NvccCall, preprocessor: Command) -> anyhow::Result<Self> {
        let run = |command: Command| {
            let finished = call.run_step(&command.args([b"-w", call.invocation.source.as_slice()]))?;
            ensure!(finished.status.success(), "its macros cannot be listed");
            Ok(finished.stdout)
        };
        // Without tracking, the flags of a marker are those of the file, and not those of the last token.
        let history = preprocessor.clone().args(["-dD", "-ftrack-macro-expansion=0"]);
        let history = run(history.args(VARYING.map(|name| format!("-D{name}={LOST}"))))?;
        Ok(Self { history, last: run(preprocessor.args(["-dM"]))? })
    }

    /// `texts` are those of the start and its headers.
    pub fn header<'a>(
        &self,
        is_in_tail: IsInTail,
        is_cut_in_header: bool,
        texts: impl Iterator<Item = &'a [u8]>,
    ) -> anyhow::Result<Vec<u8>> {
        let (origins, replaced) = self.follow(is_in_tail)?;
        let mut groups: BTreeMap<&str, Vec<u8>> = BTreeMap::new();
        let mut lost: Vec<&[u8]> = VARYING.iter().chain(&["__COUNTER__"]).map(|name| name.as_bytes()).collect();
        // It looks beside the file that asks, and a tail of several files has only the source's folder to look in.
        if is_cut_in_header {
            lost.extend([b"__has_include".as_slice(), b"__has_include_next"]);
        }
        for line in self.last.lines_with_terminator() {
            let name = identifier(line.strip_prefix(b"#define ").context("a macro has several lines")?).0;
            match origins.get(name) {
                Some(Origin::Start(_)) if line.contains_str("pop_macro") => lost.push(name),
                Some(Origin::Start(flags)) => groups.entry(flags).or_default().extend(line),
                _ => {}
            }
        }
        // In a system header, gcc lets its own macros be replaced without a warning.
        let mut header = b"# 1 \"macros\" 3\n".to_vec();
        replaced.iter().chain(&lost).for_each(|name| header.extend([b"#undef ", *name, b"\n"].concat()));
        lost.iter().for_each(|name| header.extend([b"#define ", *name, b" ", LOST.as_bytes(), b"\n"].concat()));
        for (flags, definitions) in groups {
            header.extend(format!("# 1 \"macros\"{flags}\n").bytes().chain(definitions));
        }
        // No output shows these. One too many only sends a tail that uses the name to the whole run.
        for text in texts {
            for at in text.find_iter("poison").filter(|&at| text[..at].trim_ascii_end().ends_with(b"GCC")) {
                let names = text[at + "poison".len()..].lines().next().unwrap_or_default();
                let is_plain = names.fields_with(char::is_whitespace).all(|word| identifier(word).1.is_empty());
                ensure!(is_plain, "it poisons names that cannot be read");
                header.extend([b"#pragma GCC poison", names, b"\n"].concat());
            }
        }
        Ok(header)
    }

    /// The origin of each name, and the names that the start undefines or takes from the command line.
    fn follow(&self, is_in_tail: IsInTail) -> anyhow::Result<(Origins<'_>, HashSet<&[u8]>)> {
        let (mut origins, mut replaced) = (HashMap::default(), HashSet::default());
        let (mut place, mut pragmas) = (Origin::CommandLine, OpenPushes::default());
        let (mut file, mut number) = (b"".as_slice(), 0);
        for line in self.history.lines() {
            if let Some(marker) = LineMarker::parse(line) {
                (file, number) = (marker.file, marker.number as usize);
                if place != Origin::CommandLine || marker.enters_file() {
                    place =
                        Origin::Start([" 3 4", " 3"].into_iter().find(|flags| line.ends_with_str(flags)).unwrap_or(""));
                }
                continue;
            }
            let origin = if is_in_tail(file, number) { Origin::Tail } else { place };
            number += 1;
            match line.split_once_str(" ") {
                Some((directive @ (b"#define" | b"#undef"), rest)) => {
                    let name = identifier(rest).0;
                    match (origins.insert(name, origin), origin) {
                        (Some(Origin::Start(_)), Origin::Tail) => {
                            bail!("its tail changes the macro {}", name.as_bstr())
                        }
                        (Some(Origin::CommandLine), Origin::Start(_)) => drop(replaced.insert(name)),
                        (_, Origin::Start(_)) if directive == b"#undef" => drop(replaced.insert(name)),
                        _ => {}
                    }
                }
                _ if origin == Origin::Tail => {}
                Some((b"#pragma", rest)) => follow_pragma(&mut pragmas, rest)?,
                _ => {
                    ensure!(!line.contains_str(identifier(LOST.as_bytes()).0), "it uses the clock or the source's name")
                }
            }
        }
        ensure!(pragmas.outermost().is_none(), "it leaves a `#pragma GCC` in force");
        Ok((origins, replaced))
    }
}

/// Pragmas other than gcc's own mean nothing to the preprocessor.
fn follow_pragma(open: &mut OpenPushes<()>, text: &[u8]) -> anyhow::Result<()> {
    let pragma = Pragma::of(text);
    // From gcc 13 on, diagnostic pragmas reach the preprocessor's own warnings.
    let is_about_warnings =
        matches!(pragma.effect, Effect::Warn | Effect::Push(State::Diagnostics) | Effect::Pop(State::Diagnostics));
    if text.starts_with(b"GCC ") && (is_about_warnings || !pragma.leaves_macros_alone()) {
        ensure!(open.follow(pragma.effect, ()), "it leaves `#pragma {}` in force", text.as_bstr());
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn header(start: &str, tail: &str, last: &str) -> anyhow::Result<String> {
        let history = format!(
            "# 0 \"<built-in>\"\n#define KEPT 1\n#define GONE 1\n# 1 \"s.h\" 1 3 4\n#define SYSTEM 1\n#undef GONE\n\
            # 1 \"a.cu\" 2\n{start}\n{tail}\n"
        );
        let traces = Traces { history: history.into(), last: last.into() };
        let is_in_tail = |name: &[u8], line| name == b"a.cu" && line > 1;
        Ok(String::from_utf8(traces.header(
            &is_in_tail,
            false,
            [b"# pragma GCC  poison bad\r\n".as_slice()].into_iter(),
        )?)?)
    }

    #[test]
    fn the_header_holds_what_the_start_has_changed() {
        let last = "#define KEPT 1\n#define SYSTEM 1\n#define MINE 2\n#define LATER 3\n";
        let text = header("#define MINE 2", "#define LATER 3", last).unwrap();
        assert!(text.contains("#undef GONE\n") && !text.contains("KEPT") && !text.contains("LATER"), "{text}");
        let end = "# 1 \"macros\"\n#define MINE 2\n# 1 \"macros\" 3 4\n#define SYSTEM 1\n#pragma GCC poison bad\n";
        assert!(text.ends_with(end), "{text}");
    }

    #[test]
    fn state_that_cannot_be_carried_over_is_refused() {
        assert!(header("", "#undef SYSTEM", "").is_err());
        assert!(header(&format!("const char *built = {LOST};"), "", "").is_err());
        assert!(header("#pragma GCC diagnostic error \"-Wundef\"", "", "").is_err());
        assert!(header("#pragma GCC target(\"avx2\")", "", "").is_err());
        assert!(needs_lost_state(b"#pragma GCC pop_options\n") && !needs_lost_state(b"#pragma GCC unroll 4\n"));
    }
}
