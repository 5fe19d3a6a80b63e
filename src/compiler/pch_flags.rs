//! What a precompiled header needs to know of flags and of warnings by name.

use super::flags::Pch;
use super::{Arg, Invocation, Role, gnu_flags};
use crate::bytes::concat;

/// Whether a PCH is known to leave the results of a compile with this flag as they are.
pub(super) fn is_safe(arg: &Arg, is_clang: bool) -> bool {
    arg.effects.pch == Pch::Safe || arg.effects.pch == Pch::Gcc && !is_clang
}

impl Invocation {
    /// A flag that is not known to let nvcc reuse the start of a source, as text and as a PCH of gcc's.
    pub fn flag_against_reused_start(&self) -> Option<&Arg> {
        let is_allowed = |arg: &Arg| match arg.role {
            // A specs file may force a header in.
            Role::TargetPath => matches!(arg.name, "-ccbin" | "--compiler-bindir"),
            Role::ChecksFolders => false,
            _ => is_safe(arg, false) && !arg.shows_every_path(),
        };
        self.all_args().find(|arg| !is_allowed(arg))
    }
}

/// What a `-W` flag switches on: `-Wshadow` and `-Werror=shadow` both give `shadow`.
pub fn enabled_warning(word: &[u8]) -> Option<&[u8]> {
    let name = word.strip_prefix(b"-W").filter(|name| !name.starts_with(b"no-") && *name != b"error")?;
    Some(name.strip_prefix(b"error=").unwrap_or(name))
}

pub fn is_safe_warning(name: &[u8]) -> bool {
    gnu_flags::effects_of(concat(&[b"-W", name])).pch == Pch::Safe
}

/// Whether this warning or group has clang look for unused private fields.
pub fn covers_private_fields(name: &[u8]) -> bool {
    matches!(name, b"all" | b"most" | b"unused" | b"unused-private-field")
}
