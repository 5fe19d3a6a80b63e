//! Keeps the host's assembly, which an edit of a kernel's body leaves as it is: cudafe++ puts such a body in `#if 0`.

use super::NvccCall;
use super::temporary::TEMPORARY;
use crate::action::{Action, Hit, Manifest, Outcome, Output, Run, run_cached};
use crate::bytes::{as_bytes, as_path};
use crate::digest::Digest;
use crate::process::{Command, Finished};
use crate::technique::{Technique, Techniques};
use bstr::{BString, ByteSlice};
use std::path::Path;
use std::time::Duration;

const ASSEMBLY: &str = "assembly";
/// With these, code can ask for its own line.
const SHOW_LINES: [&str; 2] = ["__builtin_LINE", "__builtin_source_location"];

/// The host's code, with a hole for the device's.
#[derive(Clone)]
pub struct Assembly {
    pub text: Vec<u8>,
    pub cpu: Duration,
    pub techniques: Techniques,
}

/// The stored assembly of one host code.
pub struct KeptHost<'a> {
    call: &'a NvccCall<'a>,
    key: Digest,
    path: BString,
    /// The part of the temporary names that differs from one compile to the next.
    stem: &'a [u8],
}

impl Action for KeptHost<'_> {
    fn key(&self) -> Digest {
        self.key
    }

    fn path_of(&self, output: &[u8]) -> Option<BString> {
        if output == ASSEMBLY.as_bytes() { Some(self.path.clone()) } else { None }
    }
}

impl<'a> KeptHost<'a> {
    /// `compiler` has the flags of the host compile, and `folder` the files that `code` includes.
    pub fn new(call: &'a NvccCall<'a>, compiler: Command, code: &[u8], folder: &Path, stem: &'a [u8]) -> Option<Self> {
        // Without optimisation, gcc compares the places of statements to decide on `nop`s.
        let is_optimised = compiler.args.iter().rfind(|word| word.starts_with(b"-O")).is_some_and(|it| it != "-O0");
        let keeps_lines = !is_optimised || SHOW_LINES.iter().any(|name| code.contains_str(name));
        let (compiled, directives) = reduce(code, keeps_lines);
        let mut hasher = call.hasher("cuda kept host");
        hasher.add_all(&compiler.args).add(compiled.replace(stem, TEMPORARY));
        // The stubs include headers of the toolkit and the system. Their text is in the key, so there are no facts.
        let path = folder.join("directives.cpp");
        std::fs::write(&path, directives).ok()?;
        let included = call.run_step(&compiler.args([b"-E".as_slice(), b"-P", b"-dD", as_bytes(&path)])).ok()?;
        if !included.status.success() {
            return None;
        }
        let key = hasher.add(included.stdout.replace(stem, TEMPORARY)).finish();
        Some(Self { call, key, path: as_bytes(&folder.join("kept.s")).into(), stem })
    }

    /// The stored assembly, under this compile's temporary names. Otherwise what `compile` gives, which is stored.
    pub fn restore_or(&self, compile: impl FnOnce() -> Option<Assembly>) -> Option<Assembly> {
        let mut techniques = Techniques::default();
        let run = || {
            let assembly = compile().ok_or(())?;
            std::fs::write(as_path(&self.path), assembly.text).map_err(drop)?;
            let mut manifest = Manifest {
                outputs: vec![Output::named(ASSEMBLY)],
                bare_ms: assembly.cpu.as_millis() as u64,
                data: self.stem.into(),
                techniques: assembly.techniques.clone(),
                ..Manifest::default()
            };
            manifest.techniques.add(Technique::NvccKeptHost);
            techniques = assembly.techniques;
            Ok::<_, ()>(Run { finished: Finished { cpu: assembly.cpu, ..Finished::default() }, manifest: Ok(manifest) })
        };
        let outcome = run_cached(self, self.call.cache, self.call.config, run).ok()?;
        let text = std::fs::read(as_path(&self.path)).ok()?;
        match outcome {
            Outcome::Miss(run) => Some(Assembly { text, cpu: run.finished.cpu, techniques }),
            Outcome::Hit(Hit { manifest, .. }) => {
                self.call.shortcuts.save_ms(manifest.bare_ms);
                let text = text.replace(&manifest.data, self.stem);
                Some(Assembly { text, cpu: Duration::ZERO, techniques: manifest.techniques })
            }
        }
    }
}

/// What the compiler gets to see of `code`, and the directives in that. The first is good only for a key.
fn reduce(code: &[u8], keeps_lines: bool) -> (Vec<u8>, Vec<u8>) {
    let (mut compiled, mut directives) = (Vec::with_capacity(code.len()), Vec::new());
    let mut rest = code;
    while let Some(line) = rest.lines_with_terminator().next() {
        rest = &rest[line.len()..];
        if line == b"#if 0\n"
            && let Some((skipped, after)) = skipped_block(rest)
        {
            rest = after;
            if keeps_lines && marker_name(rest).is_none() {
                compiled.extend(b"\n".repeat(skipped + 2));
            }
        } else if let Some(name) = marker_name(line) {
            if keeps_lines || name != b"\n" {
                compiled.extend(if keeps_lines { line } else { name });
            }
        } else if keeps_lines || line != b"\n" {
            compiled.extend(line);
            if line.trim_ascii_start().starts_with(b"#") && !line.starts_with(b"#pragma") {
                directives.extend(line);
            }
        }
    }
    (compiled, directives)
}

/// What follows the number of the line marker at the start of `text`, if there is one.
fn marker_name(text: &[u8]) -> Option<&[u8]> {
    let rest = text.strip_prefix(b"# ")?;
    let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if digits > 0 { Some(&rest[digits..]) } else { None }
}

/// The number of lines before the `#endif`, and the text after it. `None` if another conditional comes first.
fn skipped_block(text: &[u8]) -> Option<(usize, &[u8])> {
    let mut length = 0;
    for (count, line) in text.lines_with_terminator().enumerate() {
        length += line.len();
        if line == b"#endif\n" {
            return Some((count, &text[length..]));
        }
        if line.trim_ascii_start().starts_with(b"#") && marker_name(line).is_none() && !line.starts_with(b"#pragma") {
            return None;
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_compiler_sees_counts() {
        let code = |body: &str, line: u32| {
            format!(
                "# 3 \"a.cu\"\nvoid k();\n#if 0\n# 3\n{body}\n#endif\n# {line} \"a.cu\"\nint f();\n#include \"s\"\n"
            )
        };
        let seen = |body, line, keeps_lines| reduce(code(body, line).as_bytes(), keeps_lines);
        assert_eq!(seen("one", 5, true), seen("two\n#pragma unroll", 5, true));
        assert_eq!(seen("one", 5, false), seen("two", 6, false));
        assert_ne!(seen("one", 5, true), seen("one", 6, true));
        assert_ne!(seen("#else\none", 5, false), seen("#else\ntwo", 5, false));
        assert_eq!(seen("one", 5, false).1, b"#include \"s\"\n");
    }
}
