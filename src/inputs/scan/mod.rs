//! Turns a finished compile into facts, by following its includes again without a preprocessor.
//!
//! The depfile says which files were read, but not how they were spelled or where else the compiler
//! looked. So every directive in those files is resolved here, and each listed file must be reached.

mod computed;
mod expand;
mod follow;
mod gch;
mod source_file;

use super::text::directive_lines;
use super::{Access, Fact, Moment, SearchPath, Stamp, Stamps};
use crate::bytes::as_path;
use crate::reason::{Declined, Reason};
use bstr::BString;
use follow::Scanner;
pub use source_file::{MacroName, SourceFile, unscannable};
use std::borrow::Cow;
use std::collections::BTreeSet;

/// What the command line says about a compile's inputs.
#[derive(Clone, Debug, Default)]
pub struct Reading {
    pub source: BString,
    pub search: SearchPath,
    /// `-include` and its kin.
    pub forced: Vec<BString>,
    /// The headers that code includes which the compiler itself generates.
    pub in_generated_code: &'static [&'static str],
    /// The command line's macros, as `#define` lines.
    pub macros: BString,
    /// gcc takes `NAME.gch` in place of the first header.
    pub looks_for_gch: bool,
    /// For Microsoft's targets, clang looks for `"name"` beside every file that is being included.
    pub looks_beside_includers: bool,
    /// Where the compile writes. If that is a `.gch`, it is not also an input.
    pub output: BString,
    /// Files named by flags, which a depfile may list.
    pub named: Vec<BString>,
    /// How the names end of other files that a depfile may list though no directive leads to them.
    pub unreached_endings: &'static [&'static str],
}

/// What the compiler said that it read.
#[derive(Clone, Copy)]
pub struct Listing<'a> {
    pub files: &'a [BString],
    /// Otherwise, as with `-MMD`, every header that can be reached is taken as read.
    pub complete: bool,
}

#[derive(Default)]
pub struct Inputs {
    pub facts: Vec<Fact>,
    /// The files in the order in which they were first reached, starting with the source.
    pub files: Vec<SourceFile>,
    /// How many of the last of `files` only generated code reads.
    pub read_by_generated_code: usize,
    /// Listed files with the path by which they were reached, where the two differ.
    pub respelled: Vec<(BString, BString)>,
    /// Includes by absolute path, which name the same file from every checkout.
    pub absolute_names: Vec<BString>,
    /// The files that directives lead to, and that were not read.
    pub unread: Vec<BString>,
    /// A `.gch` of the project's own was there to be used.
    pub found_gch: bool,
}

impl Inputs {
    /// Fails if a file had changed when its text was needed. Whatever was judged from the texts is then void.
    pub fn check_texts(&self) -> Result<(), Declined> {
        match self.files.iter().find(|file| file.has_lost_text()) {
            Some(file) => Err(Reason::InputChanged.with(&file.path)),
            None => Ok(()),
        }
    }

    /// The files that `#line` names. Fails where only the preprocessor can tell a name.
    pub fn renamed_files(&self) -> Result<BTreeSet<BString>, Declined> {
        let is_computed = |operands: &[u8]| !operands.contains(&b'"') && !operands.iter().all(u8::is_ascii_digit);
        let mut names = BTreeSet::new();
        for file in self.files.iter().filter(|file| file.line_directives().next().is_some()) {
            if directive_lines(file.text()).any(|(name, operands)| name == b"line" && is_computed(operands))
                || file.line_directives().flatten().any(|name| name.contains(&b'\\'))
            {
                return Err(Reason::UnexplainedInput.with(format_args!("a computed #line in {}", file.path)));
            }
            names.extend(file.line_directives().flatten().map(BString::from));
        }
        Ok(names)
    }

    /// The facts for an output or a message that can quote those files.
    pub fn facts_of_renamed_files(&self, stamps: &Stamps) -> Result<Vec<Fact>, Declined> {
        Ok(self.renamed_files()?.iter().map(|name| Fact::seen(name, Access::Read, stamps)).collect())
    }

    /// Adds the facts for outputs that record the size and time of each source file, even of one that only `#line`
    /// names.
    pub fn add_source_times(&mut self, stamps: &Stamps) -> Result<(), Declined> {
        let time = |path: &[u8], stamp: Stamp| Fact::Modified { path: path.into(), seconds: stamp.modified_seconds() };
        self.facts.extend(self.files.iter().map(|file| time(&file.path, file.stamp)));
        self.facts.extend(self.facts_of_renamed_files(stamps)?);
        for name in self.renamed_files()? {
            self.facts.extend(Stamp::of(as_path(&name)).map(|stamp| time(&name, stamp)));
        }
        Ok(())
    }
}

pub enum Unscanned {
    /// Only a complete listing can show which header is meant, as when a macro names it.
    NeedsCompleteListing,
    Declined(Declined),
}

impl From<Declined> for Unscanned {
    fn from(declined: Declined) -> Self {
        Self::Declined(declined)
    }
}

pub fn scan(reading: &Reading, listing: Listing, stamps: &Stamps, started: Moment) -> Result<Inputs, Unscanned> {
    let inputs = scan_lazily(reading, listing, stamps, started)?;
    inputs.files.iter().for_each(|file| _ = file.text());
    inputs.check_texts()?;
    Ok(inputs)
}

/// Reads only the texts that it needs. A caller that uses others has to call `Inputs::check_texts` afterwards.
pub fn scan_lazily(reading: &Reading, listing: Listing, stamps: &Stamps, started: Moment) -> Result<Inputs, Unscanned> {
    let mut reading = Cow::Borrowed(reading);
    if reading.looks_beside_includers {
        if !listing.complete {
            return Err(Unscanned::NeedsCompleteListing);
        }
        reading.to_mut().search.add_folders_of(listing.files);
    }
    let mut scanner = Scanner::new(&reading, listing, stamps, started)?;
    scanner.follow_source()?;
    scanner.follow_all_macros()?;
    // The headers in a PCH of the project's own can define macros too.
    if scanner.take_unreached()? {
        scanner.follow_all_macros()?;
    }
    scanner.follow_probes()?;
    scanner.follow_generated_code()?;
    scanner.inputs.check_texts()?;
    scanner.finish()
}
