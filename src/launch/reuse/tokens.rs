//! A digest of all that the preprocessor passes on to the compiler, for the changes that the text alone cannot judge.

use super::summary::{LiveFile, Preprocessed, name_in_flag, read_text};
use crate::action::{Manifest, Place};
use crate::bytes::{AnyOf, as_bytes, as_path};
use crate::compiler::{ClockWatch, Invocation, shows_every_macro_use};
use crate::digest::{Digest, Hasher};
use crate::inputs::text::identifier;
use crate::inputs::{Dialect, Inputs, Layout, LineMarker, Listing, Printed, Texts};
use crate::launch::observe;
use crate::launch::plan::Compile;
use crate::pch::declarable_builtin;
use crate::process::Stderr;
use crate::technique::Technique;
use bstr::{BString, ByteSlice};
use foldhash::HashMap;

/// A file with a higher line number counts as live throughout.
const MAX_LINES: u64 = 1 << 24;

pub struct Tokens {
    pub preprocessed: Preprocessed,
    pub inputs: Inputs,
}

impl Tokens {
    /// `invocation` is the compile's, or the same with other macros. `None` where tokens do not tell the whole story,
    /// or the preprocessor fails.
    pub fn of(invocation: &Invocation, compile @ Compile { plan, key, cache }: Compile) -> Option<Self> {
        plan.started.wait_until_past();
        let scratch = cache.store.folder.scratch().ok()?;
        let (mut hasher, mut listed, mut outputs) = (Hasher::new("same tokens 2"), Vec::new(), Vec::new());
        for (pass, depfile) in invocation.preprocess_commands(as_bytes(&scratch.path().join("listing")))? {
            let mut pass = pass.args(["-dD", "-dI"]);
            let watch = ClockWatch::start(plan.identity.toolchain.clock, &mut pass).ok()?;
            let mut finished = pass.capture(Stderr::NoTerminal).ok()?;
            if !finished.status.success() || watch.tripped(&finished) || !shows_every_macro_use(&finished.stdout) {
                return None;
            }
            hasher.add(without_gaps(&finished.stdout, &plan.place)).add(&finished.stderr);
            outputs.append(&mut finished.stdout);
            listed.extend(crate::depfile::parse(&std::fs::read(as_path(&depfile)).ok()?)?);
        }
        let listing = Listing { files: &listed, complete: true };
        let inputs = observe::scan(compile, listing, &[]).ok().filter(|inputs| !inputs.found_gch)?;
        let dialect = Dialect { is_for_linux: false, ..plan.dialect() };
        let printed = printed_lines(&outputs, &inputs, compile).unwrap_or_default();
        let mut layouts = Vec::new();
        for file in &inputs.files {
            let text = read_text(&file.path, file.digest, compile)?;
            // The compiler answers by the declarations that it has seen, and the preprocessor alone sees none.
            if file
                .has(b"asks for a declarable builtin", &cache.stamps, |it| declarable_builtin(it, || false).is_some())
            {
                return None;
            }
            layouts.push(match printed.get(&file.digest) {
                Some(printed) => Layout::of_live(&text, dialect, printed),
                None => Layout::of(&text, dialect),
            });
        }
        hasher.add_all(layouts.iter().map(|layout| &layout.code));
        let codes = Vec::from_iter(layouts.iter().map(|layout| Digest::of(&layout.code)));
        // Warnings ask which macro a token came from, and how its definition is laid out.
        // Each is read alone, so that one odd line does not make all of them count as code.
        layouts.extend(definitions_in(&outputs).lines_with_terminator().map(|line| Layout::of(line, dialect)));
        let texts = Texts::new(layouts);
        let mentions = texts.mentions();
        hasher.add_all(texts.definitions().filter(|it| mentions.is_in_code(it.name())).map(|it| it.shape()));
        let (order, places) = digests_of_directives(&outputs, |name| mentions.is_in_code(name), &plan.place);
        hasher.add(order);
        let files = inputs.files.iter().zip(codes).zip(texts.layouts()).map(|((file, code), layout)| {
            let lines = printed.get(&file.digest).map(|printed| printed.code.clone());
            let used = layout.definitions.iter().filter(|it| mentions.is_in_code(it.name()));
            (file.digest, LiveFile::new(lines, code, used))
        });
        let used_flags = key.macro_flags().map(name_in_flag).filter(|name| mentions.is_in_code(name));
        let preprocessed = Preprocessed {
            digest: hasher.add_all(listed.iter().map(|path| plan.place.portable(path))).finish(),
            files: files.collect(),
            used_flags: used_flags.map(BString::from).collect(),
            macros: digest_of_macros(&outputs, dialect),
            places,
        };
        Some(Self { preprocessed, inputs })
    }

    /// Whether they are those that this result of the same command was made from.
    pub fn belong_to(&self, manifest: &Manifest) -> bool {
        let read: HashMap<_, _> = manifest.facts.iter().filter_map(|fact| Some((fact.file_read()?, fact))).collect();
        !manifest.techniques.has(Technique::BroadPch)
            && self.inputs.facts.iter().all(|fact| fact.file_read().is_none_or(|path| read.get(path) == Some(&fact)))
    }
}

/// The `#define` lines in the output of `-dD`.
pub fn definitions_in(preprocessed: &[u8]) -> BString {
    bstr::concat(preprocessed.lines_with_terminator().filter(|line| line.starts_with(b"#define "))).into()
}

fn digest_of_macros(preprocessed: &[u8], dialect: Dialect) -> Digest {
    let mut hasher = Hasher::new("macros");
    for line in lines(preprocessed).filter(Line::is_definition) {
        match &Layout::of(line.text, dialect).definitions[..] {
            [definition] if definition.is_literal() => hasher.add(definition.name()),
            _ => hasher.add(line.text),
        };
    }
    hasher.finish()
}

/// Two digests of the includes, and of the lines that define or undefine a macro that `is_used`. The first has what
/// decides on warnings and on the depfile: where they stand among the code, and whether in a system header. The second has
/// their files and lines, which only a message shows.
fn digests_of_directives(preprocessed: &[u8], is_used: impl Fn(&[u8]) -> bool, place: &Place) -> (Digest, Digest) {
    let (mut order, mut places, mut code_lines) = (Hasher::new("order"), Hasher::new("places"), 0_u64);
    for line in lines(preprocessed) {
        let subject = match line.macro_name() {
            Some(name) if is_used(name) && !line.file.starts_with(b"<") => name,
            Some(_) => continue,
            None if line.is_include() => line.text,
            None => {
                code_lines += 1;
                continue;
            }
        };
        order.add(&line.text[..2]).add(subject).add(code_lines.to_le_bytes()).add([u8::from(line.is_in_system_header)]);
        places.add(place.portable(line.file)).add(line.number.to_le_bytes());
    }
    (order.finish(), places.finish())
}

/// A line of the preprocessor's output, and where it comes from.
struct Line<'a> {
    text: &'a [u8],
    file: &'a [u8],
    number: u64,
    is_in_system_header: bool,
}

impl<'a> Line<'a> {
    fn is_definition(&self) -> bool {
        self.macro_name().is_some()
    }

    /// The macro that it defines or undefines.
    fn macro_name(&self) -> Option<&'a [u8]> {
        let rest = self.text.strip_prefix(b"#define ").or(self.text.strip_prefix(b"#undef "))?;
        Some(identifier(rest).0)
    }

    fn is_include(&self) -> bool {
        self.text.starts_with_any(&["#include", "#import", "#__include_macros"])
    }
}

/// All but the markers and the blank lines.
fn lines(preprocessed: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let (mut file, mut next, mut is_in_system_header) = (&preprocessed[..0], 0_u64, false);
    preprocessed.lines_with_terminator().filter_map(move |text| {
        if let Some(marker) = LineMarker::parse(text) {
            (file, next, is_in_system_header) = (marker.file, marker.number, marker.is_in_system_header());
            return None;
        }
        let line = Line { text, file, number: next, is_in_system_header };
        next = next.saturating_add(1);
        Some(line).filter(|_| !text.trim_ascii().is_empty())
    })
}

/// Each line of code with its file and number, since a new `#define` changes the blank lines and markers between them.
/// What such a line is in a raw string shows in the layout of its file.
fn without_gaps(preprocessed: &[u8], place: &Place) -> Vec<u8> {
    let mut kept = Vec::with_capacity(preprocessed.len());
    let mut last_shown = None;
    for line in lines(preprocessed).filter(|line| !line.is_definition() && !line.is_include()) {
        // With its flag that says whether warnings are silenced.
        let file = Some((line.file, line.is_in_system_header));
        if std::mem::replace(&mut last_shown, file) != file {
            kept.extend(place.portable(line.file).iter().chain(&[u8::from(line.is_in_system_header)]));
        }
        kept.extend(line.number.to_le_bytes().iter().chain(line.text));
    }
    kept
}

/// What was printed for each of the files, by their digests. `None` unless each line can be traced to its place.
fn printed_lines(preprocessed: &[u8], inputs: &Inputs, compile: Compile) -> Option<HashMap<Digest, Printed>> {
    if inputs.files.iter().any(|file| file.line_directives().next().is_some()) {
        return None;
    }
    let mut files: HashMap<_, _> = inputs.files.iter().map(|file| (file.digest, Printed::default())).collect();
    let mut digests = HashMap::default();
    for line in lines(preprocessed).filter(|line| !line.is_include()) {
        let is_predefined = line.is_definition() && line.file.starts_with(b"<");
        if is_predefined {
            continue;
        }
        let digest = digests.entry(line.file).or_insert_with(|| compile.cache.stamps.digest(as_path(line.file)).ok());
        let printed = files.get_mut(digest.as_ref()?).filter(|_| line.number < MAX_LINES)?;
        if line.is_definition() { &mut printed.definitions } else { &mut printed.code }.insert(line.number as usize);
    }
    Some(files)
}
