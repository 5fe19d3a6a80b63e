//! Runs a prefix through the preprocessor with marks between its directives, and reads the result.

use super::Prefix;
use crate::inputs::LineMarker;
use crate::inputs::text::identifier;
use bstr::ByteSlice;

/// The name of the file that holds the marked prefix.
pub const MARKED_HEADER: &str = "sdfg-launch-prefix.h";
const MARK: &str = "sdfg_launch_mark";
const COUNTER: &str = "sdfg_launch_counter";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Item<'a> {
    /// A name, and its definition unless it is undefined.
    Macro(&'a [u8], Option<&'a [u8]>),
    Pragma(&'a [u8]),
    /// The preprocessor has opened the line's file.
    Opened,
    Code(&'a [u8]),
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    pub item: Item<'a>,
    pub file: &'a [u8],
    pub number: u64,
    pub is_system: bool,
    /// The directive of the prefix that led here.
    pub directive: usize,
}

/// One run through the prefix's directives.
#[derive(Default)]
pub struct Pass<'a> {
    pub lines: Vec<Line<'a>>,
    /// How many directives lie before the last mark that came out.
    pub reached: usize,
    /// The value of `__COUNTER__` afterwards.
    pub counter: Option<u64>,
}

/// The prefix with its marks, `passes` times over.
pub fn marked_text(prefix: &Prefix, passes: usize) -> Vec<u8> {
    let mut text = format!("{MARK} 0\n").into_bytes();
    for (directive, number) in prefix.directives.iter().zip(1..) {
        text.extend(directive.text.iter());
        text.extend(format!("\n{MARK} {number}\n").bytes());
    }
    text.extend(format!("{}{COUNTER} __COUNTER__\n", prefix.closing()).bytes());
    text.repeat(passes)
}

/// The output of `-E -dD`. The first pass is what comes before any mark, which is all of an ordinary source.
pub fn read(preprocessed: &[u8]) -> Vec<Pass<'_>> {
    let (mut passes, mut pass) = (Vec::new(), Pass::default());
    let (mut file, mut is_system) = (b"".as_slice(), false);
    let mut next_number = 0;
    for line in preprocessed.lines().map(<[u8]>::trim_ascii) {
        next_number = u64::wrapping_add(next_number, 1);
        let number = |text: &[u8]| text.trim_ascii().to_str().ok()?.parse::<u64>().ok();
        let (word, rest) = line.split_once_str(" ").unwrap_or((line, b""));
        let item = match word {
            b"" => continue,
            b"#define" => Item::Macro(identifier(rest).0, Some(rest)),
            b"#undef" => Item::Macro(rest, None),
            b"#pragma" => Item::Pragma(rest),
            b"#ident" => Item::Pragma(b"ident"),
            _ if word == MARK.as_bytes() => {
                match number(rest) {
                    Some(0) => passes.push(std::mem::take(&mut pass)),
                    reached => pass.reached = reached.unwrap_or(0) as usize,
                }
                continue;
            }
            _ if word == COUNTER.as_bytes() => {
                pass.counter = number(rest);
                continue;
            }
            _ => match LineMarker::parse(line) {
                None => Item::Code(line),
                Some(marker) => {
                    (file, is_system, next_number) = (marker.file, marker.is_in_system_header(), marker.number);
                    if !marker.enters_file() {
                        continue;
                    }
                    Item::Opened
                }
            },
        };
        pass.lines.push(Line { item, file, number: next_number.wrapping_sub(1), is_system, directive: pass.reached });
    }
    passes.push(pass);
    passes
}

/// The code among these lines.
pub fn code<'a>(lines: impl IntoIterator<Item = &'a Line<'a>>) -> Vec<u8> {
    bstr::join("\n", lines.into_iter().filter_map(|it| if let Item::Code(code) = it.item { Some(code) } else { None }))
}

impl<'a> Line<'a> {
    /// The bare compiler's name for its file. `respelled` stands for the current folder, and may go before a relative path.
    pub fn bare_file(&self, respelled: &[u8]) -> &'a [u8] {
        self.file.strip_prefix(respelled).unwrap_or(self.file)
    }

    /// Whether it is one of the prefix's own directives, and not in a header that they include.
    pub fn is_own(&self) -> bool {
        self.file.ends_with_str(MARKED_HEADER)
    }
}
