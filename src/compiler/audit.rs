//! What an audit needs to know of a command line: which compiles are alike, and which no table describes.

use super::{Arg, Family, Invocation, Role, pch_flags};
use crate::digest::Hasher;
use bstr::{BString, ByteSlice};

/// Further `-f` flags that are known to read and write no file, by how their names start.
#[rustfmt::skip]
const KNOWN_FEATURES: [&str; 14] = [
    "sanitize-", "coverage-mapping", "verbose-asm", "conserve-stack", "min-function-alignment", "no-", "whole-program",
    "split-", "force-", "unique-", "diagnostics-absolute-paths", "profile-abs-path", "embed-bitcode", "graphite",
];

impl Invocation {
    /// Equal for compiles that differ only in their source, their outputs, their macros and their folders.
    pub fn audit_key(&self) -> Hasher {
        let mut hasher = Hasher::new("audit");
        hasher.add(&self.command.program).add(self.language.name());
        hasher.add(self.wrapper_script.as_ref().map_or(b"".as_slice(), |script| &script.program));
        for arg in self.all_args() {
            use Role::*;
            match arg.role {
                Source | Define | Undefine | Search(_) => &mut hasher,
                Output | Dep(_) | Force | PrefixMap(_) | IncludePch => hasher.add(arg.name),
                _ if arg.name == "-frandom-seed=" || arg.is_for_module_scan() => hasher.add(arg.name),
                _ => hasher.add_all(&arg.words),
            };
        }
        hasher.add_all(self.variables().iter().flat_map(|(name, value)| [name.as_bytes(), value]));
        hasher.add_all(super::variables::driver_variables());
        hasher
    }

    /// The flag or program, if any, of which only a trace can say what it reads and writes.
    pub fn what_needs_tracing(&self) -> Option<BString> {
        let wrapper = self.has_unknown_wrapper.then(|| self.command.program.clone());
        wrapper.or_else(|| self.all_args().find(|arg| is_unknown(arg)).map(Arg::text))
    }

    pub fn has_unknown_flags(&self) -> bool {
        self.all_args().any(is_unknown)
    }

    /// A flag that a wrapper gave to the compiler in this trace and not in its probe, and that a key would have to know of.
    pub fn flag_that_wrapper_hid(&self, runs: &[(BString, Vec<BString>)]) -> Option<BString> {
        let is_driver = |words: &&Vec<BString>| {
            words.contains(&self.source)
                && words.iter().any(|word| word == "-c" || word == "-S")
                && !words.iter().any(|word| word.starts_with(b"-cc1"))
        };
        // nvcc in turn gives the host compiler flags of its own.
        let runs = runs.iter().filter(|(program, _)| self.driver.family != Family::Nvcc || program.ends_with(b"nvcc"));
        let words = runs.map(|(_, words)| words).rfind(is_driver).filter(|_| self.has_unknown_wrapper)?;
        let Ok(args) = self.driver.rules().split(&words[1..], &mut Default::default()) else {
            return Some("a response file".into());
        };
        let is_hidden = |arg: &&Arg| {
            use Role::*;
            let is_harmless = matches!(
                arg.role,
                Plain | Target | Define | Undefine | Search(_) | Source | Action(_) | Language | Dep(_)
            );
            !is_harmless && !self.all_args().any(|known| (known.name, &known.value) == (arg.name, &arg.value))
        };
        args.iter().find(is_hidden).map(Arg::text)
    }
}

fn is_unknown(arg: &Arg) -> bool {
    let is_known =
        || pch_flags::is_safe(arg, true) || KNOWN_FEATURES.iter().any(|start| arg.words[0][2..].starts_with_str(start));
    matches!(arg.name, "-fplugin=" | "-fpass-plugin=") || arg.name == "-f" && arg.role != Role::Plain && !is_known()
}
