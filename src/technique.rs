//! The means by which a result can be made. Each result says which of them made it, so that one can be switched
//! off, or its results retired, here and on every remote.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

macro_rules! techniques {
    ($($technique:ident, $name:literal, $epoch:literal, $text:literal;)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Technique { $(#[doc = $text] $technique,)* }

        impl Technique {
            pub const ALL: &[Self] = &[$(Self::$technique,)*];

            /// Its name in the setting `without` and in `why`.
            pub fn name(self) -> &'static str {
                match self { $(Self::$technique => $name,)* }
            }

            /// Raise it when a fix shows that results of this technique may be wrong.
            fn epoch(self) -> u32 {
                match self { $(Self::$technique => $epoch,)* }
            }
        }
    };
}

techniques! {
    Scan, "scan", 3, "The inputs of a plain compile were found from its depfile and its directives.";
    Trace, "trace", 3, "Inputs or outputs were found by tracing the command.";
    Comments, "comments", 3, "It was made for files that differ only in their comments.";
    UnusedDefines, "unused_defines", 2, "It was made with other `-D` flags, which the source never uses.";
    SameTokens, "same_tokens", 4, "It was made for other macros or conditions that give the same tokens.";
    OtherCheckout, "other_checkout", 1, "It was made in another checkout.";
    Pch, "pch", 7, "The source's first headers were precompiled.";
    BroadPch, "pch_broad", 2, "The precompiled header of `pch=broad` was forced in.";
    ForcedPch, "pch_header", 2, "The header that `pch_header` names was precompiled.";
    NvccSteps, "nvcc_steps", 1, "The launcher ran nvcc's steps itself.";
    NvccStart, "nvcc_start", 1, "The preprocessed start of a CUDA source was reused.";
    NvccPch, "nvcc_pch", 3, "The start of a CUDA source's host code was precompiled.";
    NvccEarlyHost, "nvcc_early_host", 1, "A CUDA source's host code was compiled before its device code was ready.";
    NvccCubin, "nvcc_cubin", 1, "The cubin of an earlier compile with the same PTX was reused.";
    NvccPtx, "nvcc_ptx", 1, "The PTX of an earlier compile with the same device code was reused.";
    NvccKeptHost, "nvcc_kept_host", 1, "The host code of an earlier compile was kept around new device code.";
    NvccWaiting, "nvcc_waiting", 1, "One of nvcc's front ends had read the start of the source before the compile came.";
    Allocator, "allocator", 1, "The compiler's front end ran with the preloaded allocator.";
    HugeCode, "huge_code", 1, "The kernel keeps the compiler's code on huge pages. No result depends on it.";
    Pipe, "pipe", 1, "gcc's assembler ran beside the compiler.";
    Farm, "farm", 1, "It was compiled on the build farm.";
    Prefix, "prefix", 1, "It was compiled behind the setting `prefix`.";
    CmakeProbes, "cmake_probes", 1, "The `cmake` shim recorded a probe.";
    Upgrade, "upgrade", 1, "A release that named no techniques stored it, and it has passed today's checks.";
}

/// The techniques that made one result, each with its epoch at that time. They are stored by name, so that a
/// result of a later release can name one that this release does not know.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Techniques(BTreeSet<(String, u32)>);

impl Techniques {
    pub fn of(techniques: impl IntoIterator<Item = Technique>) -> Self {
        Self(techniques.into_iter().map(|technique| (technique.name().to_owned(), technique.epoch())).collect())
    }

    /// Describes a result from before techniques were stored. Raising an epoch retires such a result too.
    pub fn at_first_epoch(techniques: impl IntoIterator<Item = Technique>) -> Self {
        Self(techniques.into_iter().map(|technique| (technique.name().to_owned(), 1)).collect())
    }

    pub fn add(&mut self, technique: Technique) {
        self.0.insert((technique.name().to_owned(), technique.epoch()));
    }

    /// Gives the technique today's epoch if it has this one, and says whether it had.
    pub fn renew(&mut self, technique: Technique, epoch: u32) -> bool {
        let had_it = self.0.remove(&(technique.name().to_owned(), epoch));
        if had_it {
            self.add(technique);
        }
        had_it
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.iter().cloned());
    }

    pub fn has(&self, technique: Technique) -> bool {
        self.names().any(|name| name == technique.name())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// `None` if one of them is unknown, or has another epoch today.
    pub fn current(&self) -> Option<Vec<Technique>> {
        let today = |(name, epoch): &(String, u32)| {
            Technique::ALL.iter().copied().find(|it| it.name() == name && it.epoch() == *epoch)
        };
        self.0.iter().map(today).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_epoch_or_an_unknown_name_retires_a_result() {
        let stored = |name: &str, epoch| Techniques([(name.to_owned(), epoch)].into()).current();
        let epoch = Technique::Pch.epoch();
        assert_eq!(stored("pch", epoch), Some(vec![Technique::Pch]));
        assert_eq!([stored("pch", epoch - 1), stored("pch", epoch + 1), stored("next_year", 1)], [None, None, None]);
    }

    #[test]
    fn the_manual_lists_every_technique() {
        for technique in Technique::ALL {
            let row = format!("| `{}` |", technique.name());
            assert!(include_str!("../docs/troubleshooting.md").contains(&row), "{row}");
        }
    }
}
