//! Finding and reading headers, and noting each look-up as a fact for the cache.

use super::lex::{Outline, outline};
use super::stand_ins::{self, OLDEST_LIBCUDACXX};
use super::toolkit::defined_number;
use crate::bytes::{as_bytes, as_path, join, split_path, tidy, without_bom};
use crate::digest::Digest;
use crate::inputs::{AbsentNames, Fact, Stamp, Unwanted};
use anyhow::{Context, Result, ensure};
use bstr::{BString, ByteSlice};
use foldhash::HashMap;
use std::io::Read;
use std::rc::Rc;

const MAX_FILE_BYTES: u64 = 32 << 20;

pub type FileId = usize;

pub struct File {
    /// This is `None` for a file that is not on disk, such as a stand-in.
    pub path: Option<BString>,
    /// The user's program supplies this header, so the bundle holds only the `#include`.
    pub at_run_time: bool,
    /// What the bundle will call it, unless that is taken.
    pub name: BString,
    /// Its contents, less any byte order mark, which NVRTC refuses in memory.
    pub text: Vec<u8>,
    pub outline: Outline,
}

/// A file as one `#include` reached it. One file can be reached by several paths.
#[derive(Clone)]
pub struct OpenHeader {
    pub file: FileId,
    pub path: BString,
    /// The search folder where `#include_next` goes on.
    next_folder: usize,
}

/// The operand of `#include` or `__has_include`.
pub struct Wanted {
    pub name: BString,
    pub quoted: bool,
    pub next: bool,
}

/// Where headers are looked for, in the order of the fields.
#[derive(Default)]
pub struct Search<'a> {
    pub at_run_time: &'a [BString],
    pub beside_includer: bool,
    pub folders: &'a [BString],
    pub stand_ins: StandIns,
    pub toolkit_folders: &'a [BString],
}

#[derive(Clone, Copy, Default, PartialEq, serde::Serialize)]
pub enum StandIns {
    None,
    #[default]
    Small,
    /// libcu++ where it is found and has the header, and else the small ones.
    Libcudacxx,
}

#[derive(Default)]
pub struct Files<'a> {
    search: Search<'a>,
    pub all: Vec<Rc<File>>,
    /// The paths read, the source's first.
    pub read: Vec<BString>,
    /// The source wanted a standard header or name that the small stand-ins lack.
    pub wants_libcudacxx: bool,
    by_path: HashMap<BString, Option<FileId>>,
    by_identity: HashMap<(u64, u64), FileId>,
    by_digest: HashMap<Digest, Vec<BString>>,
    facts: Vec<Fact>,
}

impl<'a> Files<'a> {
    pub fn new(search: Search<'a>) -> Self {
        Self { search, ..Self::default() }
    }

    /// The source becomes file 0, with `prologue` before its text.
    pub fn open_source(&mut self, path: &[u8], prologue: &[u8]) -> Result<OpenHeader> {
        let file = self.load(path, split_path(path).1, prologue)?;
        Ok(OpenHeader { file, path: path.into(), next_folder: 0 })
    }

    /// Text that is in no file.
    pub fn add_text(&mut self, name: &[u8], text: &[u8]) -> OpenHeader {
        OpenHeader { file: self.add(None, name, text.to_vec()), path: name.into(), next_folder: 0 }
    }

    pub fn find(&mut self, wanted: &Wanted, includer: &OpenHeader) -> Result<Option<OpenHeader>> {
        let name = &wanted.name;
        if self.search.at_run_time.contains(name) {
            return Ok(Some(self.open_text(name, "")));
        }
        if name.starts_with(b"/") {
            return self.try_path(name.clone(), split_path(name).1, 0);
        }
        let including = self.all[includer.file].clone();
        if wanted.quoted && !wanted.next && self.search.beside_includer && including.path.is_some() {
            let bundled = join(split_path(&including.name).0, name);
            let found = self.try_path(join(split_path(&includer.path).0, name), &bundled, includer.next_folder)?;
            if found.is_some() {
                return Ok(found);
            }
        }
        let first = if wanted.next { includer.next_folder } else { 0 };
        if let Some(found) = self.search_folders(self.search.folders, 0, first, name)? {
            return Ok(Some(found));
        }
        // The toolkit comes last, because the stand-ins for `cuda.h` and `cuda_runtime.h` are far smaller than its own.
        match self.stand_in(name)? {
            Some(text) => Ok(Some(self.open_text(name, text))),
            None => self.search_folders(self.search.toolkit_folders, self.search.folders.len(), first, name),
        }
    }

    /// `folders` are numbered from `offset`, and those before number `first` are skipped.
    fn search_folders(
        &mut self,
        folders: &[BString],
        offset: usize,
        first: usize,
        name: &[u8],
    ) -> Result<Option<OpenHeader>> {
        for (number, folder) in (offset..).zip(folders).filter(|(number, _)| *number >= first) {
            if let Some(found) = self.try_path(join(folder, name), name, number + 1)? {
                return Ok(Some(found));
            }
        }
        Ok(None)
    }

    fn stand_in(&mut self, name: &[u8]) -> Result<Option<&'static str>> {
        let (small, full) = (stand_ins::small(name), stand_ins::with_libcudacxx(name));
        self.wants_libcudacxx |= small.is_none() && full.is_some();
        Ok(match (self.search.stand_ins, full) {
            (StandIns::None, _) => None,
            (StandIns::Libcudacxx, Some(text)) if self.has_libcudacxx()? => Some(text),
            _ => small,
        })
    }

    fn has_libcudacxx(&mut self) -> Result<bool> {
        let folders = [self.search.folders, self.search.toolkit_folders].concat();
        let found = self.search_folders(&folders, 0, 0, b"cuda/std/__cccl/version.h")?;
        let version = found.and_then(|found| defined_number(&self.all[found.file].text, "CCCL_VERSION"));
        Ok(version >= Some(OLDEST_LIBCUDACXX))
    }

    /// As `add_text`, but each name becomes one file, however often it is included.
    fn open_text(&mut self, name: &[u8], text: &str) -> OpenHeader {
        let known = self.all.iter().position(|file| file.path.is_none() && file.name == name);
        let file = known.unwrap_or_else(|| self.add(None, name, text.into()));
        OpenHeader { file, path: name.into(), next_folder: usize::MAX }
    }

    /// While these hold, every look-up would go as it did.
    pub fn facts(&self) -> Vec<Fact> {
        let mut absent = AbsentNames::default();
        for (path, _) in self.by_path.iter().filter(|(_, file)| file.is_none()) {
            let (folder, name) = split_path(path);
            absent.add(folder, name, |_| false);
        }
        self.facts.iter().cloned().chain(absent.facts(Unwanted::File)).collect()
    }

    fn try_path(&mut self, path: BString, name: &[u8], next_folder: usize) -> Result<Option<OpenHeader>> {
        let path = without_dots(&path);
        let file = match self.by_path.get(&path) {
            Some(&known) => known,
            None => {
                let exists = as_path(&path).metadata().is_ok_and(|status| !status.is_dir());
                let file = if exists { Some(self.load(&path, name, b"")?) } else { None };
                *self.by_path.entry(path.clone()).or_insert(file)
            }
        };
        Ok(file.map(|file| OpenHeader { file, path, next_folder }))
    }

    fn load(&mut self, path: &[u8], name: &[u8], prologue: &[u8]) -> Result<FileId> {
        let (identity, text) = read(path).with_context(|| format!("cannot read {}", path.as_bstr()))?;
        let digest = Digest::of(&text);
        self.facts.push(Fact::Content { path: path.into(), digest });
        // Whether two paths are one file decides what `#pragma once` skips.
        let twins = self.by_digest.entry(digest).or_default();
        self.facts.extend(twins.iter().rev().take(8).filter_map(|twin| Fact::twins([twin.clone(), path.into()])));
        twins.push(path.into());
        if let Some(&known) = self.by_identity.get(&identity) {
            return Ok(known);
        }
        self.read.push(path.into());
        let text = super::patches::apply(split_path(path).1, [prologue, without_bom(&text)].concat());
        let file = self.add(Some(path.into()), as_bytes(&tidy(as_path(name))), text);
        self.by_identity.insert(identity, file);
        Ok(file)
    }

    fn add(&mut self, path: Option<BString>, name: &[u8], text: Vec<u8>) -> FileId {
        let at_run_time = path.is_none() && self.search.at_run_time.iter().any(|supplied| supplied == name);
        self.all.push(Rc::new(File { path, at_run_time, name: name.into(), outline: outline(&text), text }));
        self.all.len() - 1
    }
}

fn read(path: &[u8]) -> Result<((u64, u64), Vec<u8>)> {
    let status = as_path(path).metadata()?;
    ensure!(status.is_file(), "it is not a regular file");
    ensure!(status.len() <= MAX_FILE_BYTES, "it is larger than 32 MiB");
    let mut text = Vec::with_capacity(status.len() as usize);
    std::fs::File::open(as_path(path))?.take(MAX_FILE_BYTES).read_to_end(&mut text)?;
    ensure!(!text.contains(&0), "it holds a NUL byte, which would end the text for NVRTC; is it UTF-16?");
    Ok((Stamp::identity_of(path).unwrap_or_default(), text))
}

/// `..` stays, as it may follow a link.
fn without_dots(path: &[u8]) -> BString {
    let steps = as_path(path).components().filter(|step| *step != std::path::Component::CurDir);
    as_bytes(&steps.collect::<std::path::PathBuf>()).into()
}
