//! Where and how a compile looks for headers, in the terms of the `inputs` module.

use super::flags::{Role, Search};
use super::{Invocation, Language, Toolchain};
use crate::inputs::{Reading, SearchPath};
use bstr::{BString, ByteSlice};

impl Invocation {
    pub fn reading(&self, toolchain: &Toolchain) -> Reading {
        let mut macros = BString::default();
        for definition in self.values(Role::Define) {
            let (name, value) = definition.split_once_str("=").unwrap_or((definition, b"1"));
            macros.extend([b"#define ", name, b" ", value, b"\n"].concat());
        }
        let preprocessed = self.language != Language::Unpreprocessed;
        Reading {
            source: self.source.clone(),
            search: if preprocessed { self.search_path(toolchain) } else { SearchPath::default() },
            forced: toolchain.forced.iter().chain(self.values(Role::Force)).filter(|_| preprocessed).cloned().collect(),
            in_generated_code: if self.language == Language::Cuda { self.quirks().in_generated_code } else { &[] },
            macros,
            looks_for_gch: preprocessed && toolchain.looks_for_gch,
            looks_beside_includers: toolchain.is_like_microsoft,
            output: self.output.clone(),
            named: Vec::new(),
            // clang lists whatever went into a PCH, and its sanitizers' built-in lists.
            unreached_endings: if self.has_pch_by_flag() && !self.makes_pch() { &[""] } else { &["list.txt"] },
        }
    }

    /// The folders of system headers that flags name.
    pub fn system_folders(&self) -> impl Iterator<Item = &BString> {
        self.values(Role::Search(Search::System)).chain(self.values(Role::Search(Search::After)))
    }

    fn search_path(&self, toolchain: &Toolchain) -> SearchPath {
        let from_variable = |name| {
            let list = self.command.environment.get(name).filter(|list| !list.is_empty());
            let folders = list.iter().flat_map(|list| list.split_str(":"));
            folders.map(|folder| if folder.is_empty() { ".".into() } else { folder.into() }).collect::<Vec<BString>>()
        };
        let from_flags = |kind| self.values(Role::Search(kind)).cloned().collect::<Vec<_>>();
        let is_cxx = matches!(self.language, Language::Cxx | Language::CxxHeader) || self.language.has_device_passes();
        let groups = [
            from_flags(Search::Quote),
            from_flags(Search::Angle),
            from_variable("CPATH"),
            from_flags(Search::System),
            from_variable(if is_cxx { "CPLUS_INCLUDE_PATH" } else { "C_INCLUDE_PATH" }),
            toolchain.folders.clone(),
            from_flags(Search::After),
        ];
        SearchPath { angled_start: groups[0].len(), folders: groups.concat(), unordered: toolchain.reorders_folders }
    }
}
