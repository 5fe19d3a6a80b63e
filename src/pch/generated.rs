//! A PCH of text that a tool has generated, such as the start of the host's code that nvcc makes of a CUDA source.
//! The text is written to a header, so that the builder, its rules and its checks apply as they do to any source.

use super::catalogue::{Catalogue, Pch, plain};
use super::confirm::check_declarations;
use super::{Directive, Match, PchHistory, Prefix, Purpose, Unit, gcc_numbers, outline};
use crate::bytes::{as_bytes, as_path, concat};
use crate::compiler::is_safe_warning;
use crate::digest::{Digest, Hasher};
use crate::inputs::pragmas::warnings_enabled;
use crate::reason::pch::{NoPch, Refusal};
use anyhow::Result;
use bstr::{BString, ByteSlice};
use std::path::{Path, PathBuf};

/// Generated code, cut in two. The unit's source names a file in a folder that is ours to write in.
pub struct Generated<'a> {
    pub unit: Unit<'a>,
    pub start: &'a [u8],
    pub tail: &'a [u8],
    /// The tail begins with this many bytes of headers that no PCH can hold. They are the same for each compile, so the
    /// trial has shown what they ask of the start, and what they declare is no more a risk than inside a PCH.
    pub headers_in_tail: usize,
    /// It tells those headers from others, if there are any.
    pub headers_digest: Option<Digest>,
}

/// A PCH that can stand for the start.
pub struct StartPch {
    pch: Pch,
    /// They go last among the flags of a compile of the tail alone.
    pub flags: Vec<BString>,
    muted: Vec<BString>,
}

impl Generated<'_> {
    fn header(&self) -> PathBuf {
        as_path(&self.unit.invocation.source).with_file_name("start.h")
    }

    /// Equal for the compiles that could share a PCH.
    pub fn key(&self) -> Digest {
        Hasher::new("generated pch").add(self.unit.family()).add(self.prefix().chain()).finish()
    }

    fn prefix(&self) -> Prefix {
        let path = BString::from(as_bytes(&self.header()));
        let directive =
            Directive { text: concat(&[b"#include \"", &path, b"\""]), trail: Vec::new(), name: Some(path) };
        let mut chain = Hasher::new("generated start");
        chain.add(self.start);
        if let Some(digest) = self.headers_digest {
            chain.add(digest);
        }
        let chains = vec![chain.finish()];
        Prefix { chains, ..Prefix::new(Purpose::Generated, [directive]) }
    }

    fn check_exact(&self) -> Result<(), Refusal> {
        if self.unit.invocation.has_debug_info() && [self.start, self.tail].into_iter().any(gcc_numbers::may_show_for) {
            return Err(NoPch::TracksVariables.into());
        }
        self.unit.check_exact()
    }

    /// The files that load it are written to `scratch`.
    pub fn find(&self, scratch: &Path) -> Result<StartPch, Refusal> {
        self.check_exact()?;
        let store = &self.unit.cache.store;
        let found = self.unit.find(&[&self.prefix()], &Catalogue::load(store));
        let Match { pch, details, .. } = found.map_err(|why| why.unwrap_or(NoPch::NotYet.into()))?;
        // The tail is preprocessed already, so it can be checked before it is compiled.
        if let Some(name) = warnings_enabled(self.tail).flatten().find(|name| !is_safe_warning(name)) {
            return Err(NoPch::EnablesWarning.with(name.as_bstr()));
        }
        check_declarations(&details, &outline::tokens(&self.tail[self.headers_in_tail..]), false)?;
        let flags = self.unit.loading_flags(&store.path(plain(pch.file)), &details, scratch)?;
        Ok(StartPch { pch, flags, muted: details.muted })
    }

    /// `label` stands for the directives in `pch list`. Fails with what keeps the start from having a PCH.
    pub fn build(&self, label: BString) -> Result<()> {
        let (prefix, unit) = (self.prefix(), &self.unit);
        self.check_exact()?;
        let guard = b"#ifndef sdfg_generated_start\n#define sdfg_generated_start\n";
        std::fs::write(self.header(), concat(&[guard, self.start, b"\n#endif\n"]))?;
        std::fs::write(as_path(&unit.invocation.source), concat(&[&prefix.text(), self.tail]))?;
        let (choices, mut history) = ([prefix], PchHistory::default());
        unit.build(&choices, &mut history)?;
        let catalogue = Catalogue::load(&unit.cache.store);
        let (allowed, why_not) = unit.allowed(&choices, &catalogue, &history);
        let found = unit.find(&allowed, &catalogue).map_err(|why| why.or(why_not).unwrap_or(NoPch::NotYet.into()))?;
        unit.amend(&found.pch, |pch| pch.directives = vec![label]);
        Ok(())
    }
}

impl StartPch {
    pub fn file(&self) -> Digest {
        self.pch.file
    }

    pub fn gain_ms(&self) -> u64 {
        self.pch.gain_ms
    }

    /// Whether these messages have a warning that the PCH's flags mute, and that may be an error without it.
    pub fn may_have_changed(&self, printed: &[u8]) -> bool {
        super::messages::has_muted_warning(&self.muted, printed)
    }
}
