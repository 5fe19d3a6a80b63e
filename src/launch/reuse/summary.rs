//! What a result keeps of its files and macros, so that another machine can tell what has changed since.

use crate::bytes::{as_path, split_path};
use crate::compiler::{Checksum, Family};
use crate::digest::{Digest, Hasher};
use crate::inputs::text::identifier;
use crate::inputs::{Definition, Dialect, Inputs, Layout, Lines, Printed, SourceFile, Stamp};
use crate::launch::plan::Compile;
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Listing a file's macros takes time in every miss, and room. So each file has a cost, and the cheapest are listed.
const LISTING_BUDGET: u64 = 256 << 10;
const COST_OF_MACRO: u64 = 256;

type ShortDigest = [u8; 14];

/// The `data` of a manifest that is filed under the key without comments and macros.
#[derive(Clone, Serialize, Deserialize)]
pub struct Summary {
    /// How many of the manifest's facts come from the scan.
    pub scanned: usize,
    /// The files that may change, by the digests of their contents.
    pub files: BTreeMap<Digest, File>,
    pub flags: Macros,
    /// Those `-D` and `-U` flags whose values are too plain to be secrets.
    pub plain_flags: Vec<BString>,
    pub tolerance: Tolerance,
    /// A digest of the output's name.
    pub output: Digest,
    /// Nothing reads these. The stored format has no field names, so they keep their place.
    unused: [Option<Digest>; 2],
    #[serde(deserialize_with = "crate::store::or_default")]
    pub preprocessed: Option<Preprocessed>,
    /// What the object's debug information has for `files` and for the source, if that can be replaced.
    #[serde(deserialize_with = "crate::store::or_default")]
    pub checksums: BTreeMap<Digest, Checksum>,
}

/// What the preprocessor has made of the files. Only the three digests prove a hit. The rest shows most other changes, for
/// which the preprocessor then need not run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Preprocessed {
    pub digest: Digest,
    pub files: BTreeMap<Digest, LiveFile>,
    /// The macros of the command line that the compiled code leads to.
    pub used_flags: Vec<BString>,
    /// A digest of all `#define` and `#undef` lines that were obeyed, in their order, less the values of literals.
    pub macros: Digest,
    /// A digest of the places of the includes and of the definitions that are used, which a message may name.
    pub places: Digest,
}

/// The part of a file that has reached the compiler.
#[derive(Clone, Serialize, Deserialize)]
pub struct LiveFile {
    /// The lines that gave tokens, if that is known.
    lines: Option<Lines>,
    code: ShortDigest,
    /// The start of a digest of each definition that the code leads to.
    definitions: Vec<[u8; 3]>,
}

impl Preprocessed {
    /// What must stay the same for a result with this tolerance.
    pub fn digests(&self, tolerance: Tolerance, has_messages: bool) -> [Option<Digest>; 3] {
        let macros = Some(self.macros).filter(|_| tolerance != Tolerance::Any);
        [Some(self.digest), macros, Some(self.places).filter(|_| has_messages)]
    }
}

impl LiveFile {
    pub fn new<'a>(lines: Option<Lines>, code: Digest, used: impl Iterator<Item = &'a Definition>) -> Self {
        Self { lines, code: short(code), definitions: used.map(Self::mark_of).collect() }
    }

    fn mark_of(definition: &Definition) -> [u8; 3] {
        Digest::of(&definition.shape()).0.first_chunk().copied().unwrap_or_default()
    }

    pub fn has_same_code(&self, text: &[u8], dialect: Dialect) -> bool {
        let Some(code) = self.lines.clone() else { return false };
        short(Digest::of(&Layout::of_live(text, dialect, &Printed { code, ..Printed::default() }).code)) == self.code
    }

    pub fn has_its_definitions_in(&self, layout: &Layout) -> bool {
        let today = foldhash::HashSet::from_iter(layout.definitions.iter().map(Self::mark_of));
        self.definitions.iter().all(|mark| today.contains(mark))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct File {
    pub outline: Outline,
    pub listing: Option<Listing>,
}

/// Digests of the parts of a file's `Layout`. They fill one answer in the table of stamps.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Outline {
    /// It is zero if there is no code.
    pub code: ShortDigest,
    pub directives: ShortDigest,
    macro_count: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Listing {
    pub steering: ShortDigest,
    pub macros: Macros,
}

pub type Macros = BTreeMap<BString, Macro>;

/// All that one file, or the command line, does to one name.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Macro {
    /// Where it is defined and undefined.
    pub places: ShortDigest,
    pub values: ShortDigest,
    pub is_literal: bool,
}

/// Which changes of unused macros are known to leave the messages as they were printed.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tolerance {
    Any,
    /// clang's suggestions name macros that nothing uses, by their names or by what they expand to.
    OtherLiterals,
    Nothing,
}

fn short(digest: Digest) -> ShortDigest {
    digest.0.first_chunk().copied().unwrap_or_default()
}

impl Summary {
    /// `None` if no change is known to be without effect. The tokens are left to the caller.
    pub fn new(compile @ Compile { plan, key, .. }: Compile, inputs: &Inputs, printed: &[u8]) -> Option<Self> {
        // After `#line`, a diagnostic quotes a file under another name.
        let has_renamed_files = || inputs.files.iter().any(|file| file.line_directives().next().is_some());
        let is_unreadable = !printed.is_empty() && (plan.invocation.reshapes_messages() || has_renamed_files());
        if inputs.found_gch || is_unreadable || inputs.check_texts().is_err() {
            return None;
        }
        // Diagnostics quote lines, comments and all, from the files that they name. Copies of those have the same digest.
        let named = inputs.files.iter().filter(|file| printed.contains_str(split_path(&file.path).1));
        let quoted = foldhash::HashSet::from_iter(named.map(|file| file.digest));
        let (dialect, mut files, mut with_macros) = (plan.dialect(), BTreeMap::new(), Vec::new());
        for file in &inputs.files {
            let is_installed = plan.identity.toolchain.folders.iter().any(|folder| file.path.starts_with(folder));
            if is_installed || quoted.contains(&file.digest) {
                continue;
            }
            let outline = Outline::of_scanned(file, dialect, compile)?;
            files.insert(file.digest, File { outline, listing: None });
            // Generated headers tend to have no code.
            let reading = file.stamp.size() * if outline.has_code() { 4 } else { 1 };
            with_macros.extend(
                (outline.macro_count > 0).then_some((reading + COST_OF_MACRO * u64::from(outline.macro_count), file)),
            );
        }
        with_macros.sort_by_key(|(cost, _)| *cost);
        let mut spent = 0;
        for (cost, file) in with_macros {
            spent += cost;
            if spent > LISTING_BUDGET {
                break;
            }
            files.get_mut(&file.digest)?.listing = Some(Listing::of_scanned(file, dialect, compile)?);
        }
        let is_plain = |flag: &&[u8]| matches!(identifier(&flag[2..]).1, [] | [b'=', b'0'..=b'9']);
        Some(Self {
            scanned: inputs.facts.len(),
            checksums: checksums_of(inputs, &files, compile).unwrap_or_default(),
            files,
            flags: macros_of_flags(key.macro_flags()),
            plain_flags: key.macro_flags().filter(is_plain).map(BString::from).collect(),
            tolerance: Tolerance::of(printed, plan.invocation.family),
            output: output_name(compile),
            unused: Default::default(),
            preprocessed: None,
        })
    }

    pub fn add(&mut self, preprocessed: &Preprocessed) {
        let mut preprocessed = preprocessed.clone();
        preprocessed.files.retain(|digest, _| self.files.contains_key(digest));
        self.preprocessed = Some(preprocessed);
    }

    pub fn tokens(&self) -> Option<Digest> {
        self.preprocessed.as_ref().map(|preprocessed| preprocessed.digest)
    }
}

fn checksums_of(
    inputs: &Inputs,
    files: &BTreeMap<Digest, File>,
    compile: Compile,
) -> Option<BTreeMap<Digest, Checksum>> {
    let Compile { plan, cache, .. } = compile;
    if !plan.invocation.has_checksums_only_in_object(&plan.identity.toolchain) {
        return None;
    }
    let wanted = inputs.files.iter().filter(|it| files.contains_key(&it.digest) || it.path == plan.invocation.source);
    wanted.map(|file| Some((file.digest, Checksum::of_file(&file.path, file.digest, &cache.stamps)?))).collect()
}

pub fn output_name(Compile { plan, .. }: Compile) -> Digest {
    Digest::of(&plan.place.portable(&plan.absolute_output()))
}

impl Tolerance {
    fn of(printed: &[u8], family: Family) -> Self {
        // Such a place is `<command-line>:`, in any language. gcc suggests macros for a function that is not declared.
        let names_flag = printed.find_iter(">:").any(|at| printed.get(at + 2) != Some(&b':'));
        if names_flag || printed.contains_str("implicit-function") {
            Self::Nothing
        } else if printed.is_empty() || family == Family::Gcc {
            Self::Any
        } else {
            Self::OtherLiterals
        }
    }
}

impl Outline {
    /// Returns the digest of the file too.
    pub fn of(path: &[u8], dialect: Dialect, compile @ Compile { cache, .. }: Compile) -> Option<(Digest, Self)> {
        let (question, stamp, stamps) = (Self::question(dialect)?, Stamp::of(as_path(path))?, &cache.stamps);
        let (digest, answer) = match stamps.recall(&stamp, b"").zip(stamps.recall(&stamp, &question)) {
            Some(known) => known,
            None => {
                let (digest, text) = read(path, &stamp, compile)?;
                let answer = Self::packed(&Layout::of(&text, dialect));
                stamps.remember(&stamp, &question, answer);
                (digest, answer)
            }
        };
        Some((digest, Self::unpacked(answer)?))
    }

    /// The scan has the file's stamp and digest already. `None` if it has changed since.
    fn of_scanned(file: &SourceFile, dialect: Dialect, compile: Compile) -> Option<Self> {
        match compile.cache.stamps.recall(&file.stamp, &Self::question(dialect)?) {
            Some(answer) => Self::unpacked(answer),
            None => Some(Self::of(&file.path, dialect, compile).filter(|(digest, _)| *digest == file.digest)?.1),
        }
    }

    fn question(dialect: Dialect) -> Option<Vec<u8>> {
        postcard::to_extend(&dialect, b"\0outline 2".to_vec()).ok()
    }

    fn unpacked(answer: Digest) -> Option<Self> {
        let (code, rest) = answer.0.split_first_chunk()?;
        let (directives, count) = rest.split_first_chunk()?;
        Some(Self { code: *code, directives: *directives, macro_count: u32::from_le_bytes(count.try_into().ok()?) })
    }

    fn packed(layout: &Layout) -> Digest {
        let mut directives = layout.steering.clone();
        for definition in &layout.definitions {
            directives.extend(place_of(definition).iter().chain(&definition.text).chain(b"\n"));
        }
        let count = u32::try_from(layout.definitions.len()).unwrap_or(u32::MAX).to_le_bytes();
        let packed = [&digest_of_code(layout)[..], &short(Digest::of(&directives)), &count].concat();
        Digest(packed.try_into().expect("the parts fill a digest"))
    }

    pub fn has_code(&self) -> bool {
        self.code != ShortDigest::default()
    }
}

pub fn digest_of_code(layout: &Layout) -> ShortDigest {
    if layout.code.is_empty() { ShortDigest::default() } else { short(Digest::of(&layout.code)) }
}

impl File {
    /// A file without macros needs no list of them.
    pub fn listing(&self) -> Option<Listing> {
        match self.outline.macro_count {
            0 => Some(Listing { steering: self.outline.directives, macros: Macros::new() }),
            _ => self.listing.clone(),
        }
    }
}

impl Listing {
    pub fn of(layout: &Layout) -> Self {
        let definitions = layout.definitions.iter();
        let macros = gather(definitions.map(|it| (it.name(), place_of(it), it.text.as_slice(), it.is_literal())));
        Self { steering: short(Digest::of(&layout.steering)), macros }
    }

    /// Most sources read the same headers, so the answer is remembered.
    fn of_scanned(file: &SourceFile, dialect: Dialect, compile @ Compile { cache, .. }: Compile) -> Option<Self> {
        let question = postcard::to_extend(&dialect, b"listing".to_vec()).ok()?;
        if let Some(listing) = cache.stamps.recall_record(&file.stamp, &question) {
            return Some(listing);
        }
        let listing = Self::of(&read_layout(&file.path, file.digest, dialect, compile)?);
        cache.stamps.remember_record(&file.stamp, &question, &listing);
        Some(listing)
    }
}

fn place_of(definition: &Definition) -> Vec<u8> {
    let [code, steering] = definition.place.map(|count| (count as u64).to_le_bytes());
    [&[u8::from(definition.is_undef)], &code[..], &steering].concat()
}

pub fn macros_of_flags<'a>(flags: impl Iterator<Item = &'a [u8]>) -> Macros {
    gather(flags.map(|flag| {
        let is_literal = matches!(flag.split_once_str("="), None | Some((_, [b'0'..=b'9', ..] | [b'"', .., b'"'])));
        (name_in_flag(flag), flag[..2].to_vec(), flag, is_literal)
    }))
}

/// All flags that are no plain definition share one name, which no macro has.
pub fn name_in_flag(flag: &[u8]) -> &[u8] {
    match flag {
        [b'-', b'D' | b'U', rest @ ..] if matches!(identifier(rest), ([_, ..], [] | [b'=' | b'(', ..])) => {
            identifier(rest).0
        }
        _ => b"-",
    }
}

/// Each item is a name, a place, a value, and whether that is a literal.
fn gather<'a>(definitions: impl Iterator<Item = (&'a [u8], Vec<u8>, &'a [u8], bool)>) -> Macros {
    let mut macros = Macros::new();
    for (name, place, value, is_literal) in definitions {
        let first = Macro { places: Default::default(), values: Default::default(), is_literal: true };
        let old = macros.entry(name.into()).or_insert(first);
        let [places, values] = [(old.places, &place[..]), (old.values, value)]
            .map(|(earlier, part)| short(Hasher::new("macro").add(earlier).add(part).finish()));
        *old = Macro { places, values, is_literal: old.is_literal && is_literal };
    }
    macros
}

/// This and the next return `None` unless the file has this digest.
pub fn read_layout(path: &[u8], digest: Digest, dialect: Dialect, compile: Compile) -> Option<Layout> {
    Some(Layout::of(&read_text(path, digest, compile)?, dialect))
}

pub fn read_text(path: &[u8], digest: Digest, compile: Compile) -> Option<Vec<u8>> {
    let (_, text) = read(path, &Stamp::of(as_path(path))?, compile).filter(|(now, _)| *now == digest)?;
    Some(text)
}

fn read(path: &[u8], stamp: &Stamp, compile: Compile) -> Option<(Digest, Vec<u8>)> {
    if !stamp.is_file() {
        return None;
    }
    let text = std::fs::read(as_path(path)).ok()?;
    if Stamp::of(as_path(path))? != *stamp {
        return None;
    }
    Some((compile.cache.stamps.digest_of_contents(stamp, &text), text))
}
