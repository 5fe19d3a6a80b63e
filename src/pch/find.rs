//! Which stored PCH fits a compile: its headers unchanged, its macros the same, its bytes intact.

use super::catalogue::{Catalogue, Details, Pch, note, plain};
use super::{Compile, Prefix};
use crate::compiler::MacroFlag;
use crate::digest::Digest;
use crate::inputs::text::occurrences;
use crate::inputs::{Stamp, check_all};
use crate::store::Entry;

const MAX_TESTED_MACROS: usize = 64;

/// A PCH that fits a compile.
pub(super) struct Match {
    pub pch: Pch,
    pub details: Details,
    /// How many directives it holds.
    pub length: usize,
}

impl Compile<'_> {
    /// The part of `prefix` before its first rejected directive, and why that was rejected.
    pub(super) fn before_rejection(&self, prefix: &Prefix, catalogue: &Catalogue) -> (Prefix, Option<String>) {
        let rejected = prefix.chains(self.family()).into_iter().enumerate().find_map(|(directive, chain)| {
            let rejection = catalogue.rejected.iter().find(|rejection| rejection.chain == chain)?;
            self.valid_details(rejection.details).map(|_| (directive, rejection.reason.clone()))
        });
        rejected.map_or((prefix.clone(), None), |(directive, reason)| (prefix.cut(directive), Some(reason)))
    }

    /// The PCH that holds most of `prefix`, or why there is none.
    pub(super) fn find(&self, prefix: &Prefix, catalogue: &Catalogue) -> Result<Match, String> {
        let mut why_not = None;
        for (last, chain) in prefix.chains(self.family()).into_iter().enumerate().rev() {
            for pch in catalogue.pchs.iter().filter(|pch| pch.chain == chain) {
                match self.check(pch, &prefix.cut(last + 1)) {
                    Ok(details) => return Ok(Match { pch: pch.clone(), details, length: last + 1 }),
                    Err(reason) => drop(why_not.get_or_insert(reason.to_owned())),
                }
            }
        }
        Err(why_not
            .or_else(|| self.before_rejection(prefix, catalogue).1)
            .unwrap_or_else(|| "its first headers have no PCH yet".into()))
    }

    fn check(&self, pch: &Pch, prefix: &Prefix) -> Result<Details, &'static str> {
        let others = self.other_macros(pch).ok_or("the PCH was built with other values of macros that it reads")?;
        let details = self.valid_details(pch.details).ok_or("a header under the PCH has changed")?;
        if !self.is_intact(plain(pch.file)) || !self.is_intact(plain(pch.header)) {
            return Err("the PCH was evicted");
        }
        if self.reads_other_macros(pch, prefix, &others) {
            return Err("the PCH reads a macro that is defined only for this compile");
        }
        Ok(details)
    }

    pub(super) fn valid_details(&self, key: Digest) -> Option<Details> {
        self.store.read::<Details>(note(key)).filter(|details| check_all(&details.facts, self.stamps).is_ok())
    }

    /// The command line's macros that the PCH was built without, if the rest are the PCH's own.
    pub(super) fn other_macros(&self, pch: &Pch) -> Option<Vec<MacroFlag>> {
        let is_own = |flag: &MacroFlag| pch.macros.iter().any(|own| own.name() == flag.name());
        let (own, others): (Vec<_>, Vec<_>) = self.invocation.macro_flags().into_iter().partition(is_own);
        (own == pch.macros && (others.is_empty() || !self.invocation.has_macro_debug_info())).then_some(others)
    }

    fn reads_other_macros(&self, pch: &Pch, prefix: &Prefix, others: &[MacroFlag]) -> bool {
        let tested =
            |name: &[u8]| pch.tested_macros.iter().find(|(tested, _)| tested == name).map(|(_, is_read)| *is_read);
        // Poison does not reach into macros that were defined before it.
        let in_own_macro = |name: &[u8]| pch.macros.iter().any(|own| occurrences(own.body(), name).next().is_some());
        if others
            .iter()
            .any(|flag| flag.name().is_empty() || in_own_macro(flag.name()) || tested(flag.name()) == Some(true))
        {
            return true;
        }
        let untested: Vec<_> = others.iter().map(MacroFlag::name).filter(|name| tested(name).is_none()).collect();
        !untested.is_empty() && !self.invocation.pch_quirks().checks_macros && self.test_macros(pch, prefix, &untested)
    }

    /// Whether the prefix reads any of `names`. Remembers the answer for each.
    pub(super) fn test_macros(&self, pch: &Pch, prefix: &Prefix, names: &[&[u8]]) -> bool {
        let Ok(scratch) = self.store.folder.scratch() else { return true };
        let Ok(any_is_read) = self.reads_any(prefix, &pch.macros, names, scratch.path()) else { return true };
        if any_is_read && names.len() > 1 {
            let (some, rest) = names.split_at(names.len() / 2);
            return self.test_macros(pch, prefix, some) || self.test_macros(pch, prefix, rest);
        }
        self.amend(pch, |pch| {
            pch.tested_macros.splice(..0, names.iter().map(|&name| (name.into(), any_is_read)));
            pch.tested_macros.truncate(MAX_TESTED_MACROS);
        });
        any_is_read
    }

    /// A compiler would load a damaged PCH without a word. Marks the entry as used.
    pub(super) fn is_intact(&self, entry: Entry) -> bool {
        let path = self.store.path(entry);
        let before = Stamp::of(&path);
        let intact = self.stamps.digest(&path).is_ok_and(|digest| digest == entry.key);
        if !intact {
            self.store.remove(entry);
        } else if Stamp::of(&path) == before {
            self.mark_intact(entry);
        }
        intact
    }

    /// Each use changes the stamp, which would otherwise mean hashing 60 MB again.
    pub(super) fn mark_intact(&self, entry: Entry) {
        if let Ok(stamp) = self.store.open_entry(entry).and_then(|file| Stamp::of_file(&file)) {
            self.stamps.vouch(&stamp, entry.key);
        }
    }

    pub(super) fn amend(&self, pch: &Pch, change: impl FnOnce(&mut Pch)) {
        if !self.config.read_only {
            Catalogue::amend(self.store, pch.file, change);
        }
    }
}
