//! A digest of all that the preprocessor passes on to the compiler, for the changes that the text alone cannot judge.

use super::summary::read_layout;
use crate::action::Place;
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{ClockWatch, Invocation, shows_every_macro_use};
use crate::digest::{Digest, Hasher};
use crate::inputs::{Inputs, Layout, LineMarker, Listing, Texts};
use crate::launch::observe;
use crate::launch::plan::Compile;
use crate::process::Stderr;
use bstr::{BString, ByteSlice};

pub struct Tokens {
    pub digest: Digest,
    pub inputs: Inputs,
}

impl Tokens {
    /// `invocation` is the compile's, or the same with other macros. `None` where tokens do not tell the whole story,
    /// or the preprocessor fails.
    pub fn of(invocation: &Invocation, compile @ Compile { plan, cache, .. }: Compile) -> Option<Self> {
        plan.started.wait_until_past();
        let scratch = cache.store.folder.scratch().ok()?;
        let (mut hasher, mut listed, mut macros) = (Hasher::new("same tokens"), Vec::new(), Vec::new());
        for (pass, depfile) in invocation.preprocess_commands(as_bytes(&scratch.path().join("listing")))? {
            let mut pass = pass.args(["-dD"]);
            let watch = ClockWatch::start(plan.identity.toolchain.clock, &mut pass).ok()?;
            let finished = pass.capture(Stderr::NoTerminal).ok()?;
            if !finished.status.success() || watch.tripped(&finished) || !shows_every_macro_use(&finished.stdout) {
                return None;
            }
            hasher.add(without_gaps(&finished.stdout, &plan.place)).add(&finished.stderr);
            macros.append(&mut definitions_in(&finished.stdout));
            listed.extend(crate::depfile::parse(&std::fs::read(as_path(&depfile)).ok()?)?);
        }
        let listing = Listing { files: &listed, complete: true };
        let inputs = observe::scan(compile, listing, &[]).ok().filter(|inputs| !inputs.found_gch)?;
        let dialect = plan.dialect();
        let layouts = inputs.files.iter().map(|file| read_layout(&file.path, file.digest, dialect, compile));
        let mut layouts: Vec<_> = layouts.collect::<Option<_>>()?;
        hasher.add_all(layouts.iter().map(|layout| &layout.code));
        // Warnings ask which macro a token came from, and how its definition is laid out.
        layouts.push(Layout::of(&macros, dialect));
        let texts = Texts::new(layouts);
        let mentions = texts.mentions();
        hasher.add_all(texts.definitions().filter(|it| mentions.is_in_code(it.name())).map(|it| &it.text));
        Some(Self { digest: hasher.add_all(listed.iter().map(|path| plan.place.portable(path))).finish(), inputs })
    }
}

/// The `#define` lines in the output of `-dD`.
pub fn definitions_in(preprocessed: &[u8]) -> BString {
    bstr::concat(preprocessed.lines_with_terminator().filter(|line| line.starts_with(b"#define "))).into()
}

/// Each line of code with its file and number, since a new `#define` changes the blank lines and markers between them.
/// What such a line is in a raw string shows in the layout of its file.
fn without_gaps(preprocessed: &[u8], place: &Place) -> Vec<u8> {
    let mut kept = Vec::with_capacity(preprocessed.len());
    let (mut file, mut last_shown, mut number) = (BString::default(), BString::default(), 0);
    for line in preprocessed.lines_with_terminator() {
        if let Some(marker) = LineMarker::parse(line) {
            // With its flag that says whether warnings are silenced.
            (number, file) = (marker.number, place.portable(marker.file));
            file.push(u8::from(marker.is_in_system_header()));
            continue;
        }
        if !line.trim_ascii().is_empty() && !line.starts_with(b"#define ") && !line.starts_with(b"#undef ") {
            if last_shown != file {
                kept.extend(file.iter());
                last_shown = file.clone();
            }
            kept.extend(number.to_le_bytes().iter().chain(line));
        }
        number += 1;
    }
    kept
}
