//! A precompiled header of the text that cudafe++ generates for the start of a source. The user's code gets
//! no header that it did not include: the PCH stands for these very bytes.

use super::listing::markers;
use super::module_id::has_process_id;
use super::pipeline::NvccStep;
use super::source::Source;
use super::{NvccCall, demand};
use crate::bytes::{as_bytes, as_path, concat, split_path};
use crate::compiler::{EPOCH, Family, Invocation};
use crate::digest::Digest;
use crate::inputs::LineMarker;
use crate::pch::{Generated, StartPch, Unit};
use bstr::ByteSlice;

/// The host's code, cut where the source's tail begins.
pub struct Split<'a> {
    call: &'a NvccCall<'a>,
    /// The host compile, of a copy of its input in a folder of ours.
    invocation: Invocation,
    start: Vec<u8>,
    pub tail: Vec<u8>,
    /// The length of the start's text that is left to the tail, and its digest without the names of this compile.
    headers_in_tail: usize,
    headers_digest: Option<Digest>,
}

impl<'a> Split<'a> {
    pub fn new(
        call: &'a NvccCall<'a>,
        host: &NvccStep,
        source: &Source,
        text: &[u8],
        module_id: &[u8],
    ) -> Option<Self> {
        let name = call.invocation.source.as_slice();
        let all = || markers(text).filter_map(|(at, line)| Some((at, line, LineMarker::parse(line)?)));
        // What cudafe++ puts before the first header also counts as line 1 of the source.
        let mut after_preamble = all().skip_while(|(.., marker)| marker.file == name);
        let (mut cut, ..) = after_preamble.find(|(.., it)| source.is_in_tail(it.file, it.number as usize))?;
        let own_code = cut;
        // No other compile has the same process id.
        if has_process_id(module_id)
            && let Some(at) = text[..cut].find(module_id)
        {
            cut = last_top_level_marker(&text[..at])?;
        }
        let (mut start, mut copied) = (Vec::new(), 0);
        if !has_debug_info(host) && source.start_is_shareable() {
            for (at, line, _) in all().take_while(|(at, ..)| *at < cut).filter(|(.., marker)| marker.file == name) {
                start.extend(&text[copied..at]);
                start.extend(line.replace(concat(&[b"\"", name]), "\"source.cu"));
                copied = at + line.len();
            }
        }
        start.extend(&text[copied..cut]);
        let code = host.command.args.iter().nth_back(2)?;
        let copy = call.scratch.join("host").join(as_path(split_path(code).1));
        let mut command = host.replacing(code, as_bytes(&copy));
        // A miss sets it to watch the clock, which preprocessed code cannot read.
        command.environment.remove(EPOCH);
        let invocation = Invocation::parse(Family::Gcc, command).ok()?;
        let headers = text[cut..own_code].replace(module_id, "").replace(name, "");
        let headers_digest = if headers.is_empty() { None } else { Some(Digest::of(&headers)) };
        Some(Self {
            call,
            invocation,
            start,
            tail: text[cut..].to_vec(),
            headers_in_tail: own_code - cut,
            headers_digest,
        })
    }

    fn generated(&self) -> Generated<'_> {
        let NvccCall { toolchain, config, cache, cwd, .. } = *self.call;
        let folder = if self.invocation.has_debug_info() { cwd } else { b"" };
        let compiler = self.call.hasher("cuda host compiler").add(folder).finish();
        let (invocation, built_in_folders) = (&self.invocation, Default::default());
        let unit = Unit { invocation, toolchain, compiler, config, cwd, cache, built_in_folders };
        let Self { headers_in_tail, headers_digest, .. } = *self;
        Generated { unit, start: &self.start, tail: &self.tail, headers_in_tail, headers_digest }
    }

    pub fn key(&self) -> Digest {
        self.generated().key()
    }

    pub fn find(&self) -> Result<StartPch, crate::reason::pch::Refusal> {
        self.generated().find(self.call.scratch)
    }

    /// `stubs` is the name of the file that the tail includes.
    pub fn build(&self, stubs: &[u8]) -> anyhow::Result<()> {
        let folder = as_path(split_path(&self.invocation.source).0);
        std::fs::create_dir(folder)?;
        // The real stubs would take the whole compile of the device's code, and use nothing of the start but types.
        std::fs::write(folder.join(as_path(stubs)), "")?;
        let name = split_path(&self.call.invocation.source).1;
        self.generated().build(concat(&[b"// The host code that nvcc generates for the start of ", name]))?;
        demand::restart(self.call, self.key());
        Ok(())
    }
}

/// The offset of the last marker that names a file, and stands between two declarations outside any namespace. It goes
/// by cudafe++'s layout, and the PCH's trial shows if that has misled it.
fn last_top_level_marker(text: &[u8]) -> Option<usize> {
    let (mut found, mut at, mut depth, mut has_ended) = (None, 0, 0usize, false);
    for line in text.lines_with_terminator() {
        if !line.starts_with(b"#") {
            let (mut bytes, mut quote) = (line.iter(), None);
            while let Some(&byte) = bytes.next() {
                match (quote, byte) {
                    (Some(_), b'\\') => _ = bytes.next(),
                    (Some(open), _) if byte == open => quote = None,
                    (None, b'"' | b'\'') => quote = Some(byte),
                    (None, b'{') => depth += 1,
                    (None, b'}') => depth = depth.checked_sub(1)?,
                    _ => {}
                }
            }
            has_ended = line.trim_ascii_end().last().map_or(has_ended, |last| b";}".contains(last));
        } else if line == b"#if 0\n" {
            depth += 1;
        } else if line == b"#endif\n" {
            depth = depth.saturating_sub(1);
        } else if depth == 0 && has_ended && LineMarker::parse(line).is_some() {
            found = Some(at);
        }
        at += line.len();
    }
    found
}

pub fn has_debug_info(host: &NvccStep) -> bool {
    host.command.args.iter().any(|word| word.starts_with(b"-g"))
}

/// Whether all of gcc's messages are about the source's tail. A PCH forgets which warnings the start had
/// silenced, so a message about any other place might not be the bare compiler's.
pub fn is_about_tail(messages: &[u8], files: &[(&[u8], usize)]) -> bool {
    messages.lines().all(|line| {
        let line = line.strip_prefix(b"\x1b[01m\x1b[K").unwrap_or(line);
        let named =
            files.iter().find_map(|(name, lines)| Some((line.strip_prefix(*name)?.strip_prefix(b":")?, *lines)));
        let Some((place, start_lines)) = named else {
            // A quoted line of code is indented.
            return line.starts_with(b" ");
        };
        let number = place.split_str(":").next().and_then(|digits| digits.to_str().ok()?.parse::<usize>().ok());
        number.is_none_or(|number| number > start_lines.max(1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_messages_about_the_tail_are_trusted() {
        let is_trusted = |text: &str| is_about_tail(text.as_bytes(), &[(b"a.cu", 2)]);
        assert!(is_trusted("") && is_trusted("a.cu: In function 'f':\na.cu:3:9: warning: w\n    3 | code\n"));
        assert!(
            !is_trusted("a.cu:2:1: warning: w\n") && !is_trusted("a.cu:3:9: required from here\nb.h:7:1: warning: w\n")
        );
    }
}
