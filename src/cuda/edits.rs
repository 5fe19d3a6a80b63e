//! Finds where a source is being edited, by comparing its preprocessed text with that of its previous compile.
//!
//! The text is cut into sections wherever the preprocessor enters or leaves a file. A section is thus a run of one
//! file's own code, and the next edit is likely to fall into the same one.

use super::NvccCall;
use super::listing::markers;
use super::source::Inclusion;
use crate::digest::Hasher;
use crate::inputs::LineMarker;
use crate::store::{Entry, Kind};
use bstr::BString;
use serde::{Deserialize, Serialize};
use std::hash::BuildHasher;
use std::time::UNIX_EPOCH;

/// A source that was last compiled longer ago than this was changed by a pull rather than by somebody at work on it.
const EDITING_SECONDS: u64 = 3600;
/// To serve edits in two places, a front end may leave this fraction of its input unread.
const CHEAP_FRACTION: usize = 16;

/// What the compiles of one source into one output have shown.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Edits {
    compiled_at: u64,
    passes: Vec<Pass>,
    /// The way from the source to the header that was edited last. It is empty if there was none.
    pub header: Vec<Inclusion>,
    /// Whether the latest edit was one of that header.
    pub is_in_header: bool,
    pub module_id: Option<BString>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Pass {
    /// A checksum of each section. Equal checksums for different texts only cost time.
    sections: Vec<u64>,
    /// The first section that the latest edit has changed.
    edited: Option<usize>,
    /// The section before which a front end should wait.
    wait_at: usize,
}

/// What one compile has shown about the next.
pub struct Forecast {
    pub is_being_edited: bool,
    /// For each pass, how many bytes of its text the next compile is likely to start with.
    pub unchanged: Vec<usize>,
}

impl Edits {
    pub fn load(call: &NvccCall) -> Self {
        call.cache.store.read(entry(call)).unwrap_or_default()
    }

    pub fn save(&self, call: &NvccCall) {
        let _ = call.cache.store.write(entry(call), self);
    }

    /// Takes in the text of each pass of a compile. A pass that has none keeps what is known of it.
    pub fn update(&mut self, texts: &[Option<&[u8]>]) -> Forecast {
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        let is_recent = now.saturating_sub(std::mem::replace(&mut self.compiled_at, now)) < EDITING_SECONDS;
        if self.passes.len() != texts.len() {
            self.passes = vec![Pass::default(); texts.len()];
        }
        let (mut unchanged, mut way) = (Vec::new(), None);
        for (pass, text) in self.passes.iter_mut().zip(texts) {
            let Some(text) = text else {
                unchanged.push(0);
                continue;
            };
            let bounds = bounds(text);
            unchanged.push(pass.update(text, &bounds));
            if let (None, Some(section)) = (&way, pass.edited) {
                way = Some(way_to(&bounds, section));
            }
        }
        let is_being_edited = is_recent && way.is_some();
        if let Some(way) = way {
            self.is_in_header = !way.is_empty();
            if self.is_in_header {
                self.header = way;
            }
        }
        Forecast { is_being_edited, unchanged }
    }
}

impl Pass {
    /// Returns the offset at which a front end should wait.
    fn update(&mut self, text: &[u8], bounds: &[Bound]) -> usize {
        let offsets = Vec::from_iter([0].into_iter().chain(bounds.iter().map(|(at, _)| *at)).chain([text.len()]));
        let checksum = |ends: &[usize]| foldhash::quality::FixedState::default().hash_one(&text[ends[0]..ends[1]]);
        let sections = Vec::from_iter(offsets.windows(2).map(checksum));
        let edited = sections.iter().zip(&self.sections).position(|(now, then)| now != then);
        let last = bounds.len();
        let is_cheap = |&section: &usize| offsets[last] - offsets[section] <= offsets[last] / CHEAP_FRACTION;
        let cheap = edited.into_iter().chain([self.wait_at.min(last)]).filter(is_cheap);
        // One early change may be a new `#include` or a pull, but two in one place are somebody's work.
        let repeated = edited.filter(|_| edited == self.edited);
        *self = Self { sections, edited, wait_at: cheap.chain(repeated).min().unwrap_or(last) };
        offsets[self.wait_at]
    }
}

/// A marker that starts a section, with its offset.
type Bound<'a> = (usize, LineMarker<'a>);

fn bounds(text: &[u8]) -> Vec<Bound<'_>> {
    let all = markers(text).filter_map(|(at, line)| Some((at, LineMarker::parse(line)?)));
    all.filter(|(_, marker)| marker.enters_file() || marker.returns_to_file()).collect()
}

/// The inclusions that lead from the source to the header with this section. There are none for a section of the
/// source itself, of a system header, or of a header that a flag forces in.
fn way_to(bounds: &[Bound], section: usize) -> Vec<Inclusion> {
    let (before, after) = bounds.split_at(section);
    let mut open = Vec::new();
    for (_, marker) in before {
        if marker.enters_file() {
            open.push(marker);
        } else {
            open.pop();
        }
    }
    // Only the marker that leaves a header says on which line it was included.
    let (mut way, mut depth) = (Vec::new(), 0);
    for (_, marker) in after {
        if marker.enters_file() {
            depth += 1;
        } else if depth > 0 {
            depth -= 1;
        } else if let Some(header) = open.pop() {
            if header.is_in_system_header() || marker.file.starts_with(b"<") {
                return Vec::new();
            }
            way.insert(0, Inclusion { header: header.file.into(), line: (marker.number as usize).saturating_sub(1) });
        }
    }
    way
}

fn entry(call: &NvccCall) -> Entry {
    Entry { kind: Kind::Note, key: Hasher::new("cuda edits").add(call.subject()).finish() }
}

#[cfg(test)]
mod tests {
    use super::*;
    use bstr::ByteSlice;

    fn text(early: &str, late: &str, own: &str) -> String {
        let library = "int library;\n".repeat(500);
        format!(
            "# 1 \"a.cu\"\n# 1 \"early.h\" 1\n{early}\n# 2 \"a.cu\" 2\n# 1 \"outer.h\" 1\n# 1 \"late.h\" 1\n\
            # 1 \"library\" 1 3\n{library}# 3 \"late.h\" 2\n{late}\n# 8 \"outer.h\" 2\n# 5 \"a.cu\" 2\n{own}\n"
        )
    }

    #[test]
    fn a_front_end_waits_before_the_code_that_is_being_edited() {
        let mut edits = Edits::default();
        let mut edit = |early, late, own| {
            let text = text(early, late, own);
            let forecast = edits.update(&[Some(text.as_bytes())]);
            let next_line = text[forecast.unchanged[0]..].lines().next().unwrap().to_owned();
            let way = edits.header.iter().map(|it| format!("{}:{}", it.line, it.header.as_bstr()));
            (forecast.is_being_edited, next_line, way.filter(|_| edits.is_in_header).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(edit("0", "0", "0"), (false, "# 5 \"a.cu\" 2".into(), "".into()));
        assert_eq!(edit("0", "0", "1"), (true, "# 5 \"a.cu\" 2".into(), "".into()));
        assert_eq!(edit("0", "1", "1"), (true, "# 3 \"late.h\" 2".into(), "4:outer.h 7:late.h".into()));
        assert_eq!(edit("0", "1", "2"), (true, "# 3 \"late.h\" 2".into(), "".into()));
        assert_eq!(edit("1", "1", "2"), (true, "# 3 \"late.h\" 2".into(), "1:early.h".into()));
        assert_eq!(edit("2", "1", "2"), (true, "# 1 \"early.h\" 1".into(), "1:early.h".into()));
        assert_eq!(edit("2", "1", "3"), (true, "# 5 \"a.cu\" 2".into(), "".into()));
    }
}
