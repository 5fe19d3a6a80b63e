//! What an audit needs to know of a command line: which compiles are alike, and which no table describes.

use super::flags::Files;
use super::{Arg, Invocation, Role, TracedLine};
use crate::digest::{Digest, Hasher};
use bstr::BString;

impl Invocation {
    /// The key is equal for compiles that differ only in their source, their outputs, their macros and their folders.
    pub fn audit_key(&self) -> Hasher {
        let mut hasher = Hasher::new("audit");
        hasher.add(&self.command.program).add(self.language.name());
        add_kind(&mut hasher, self.all_args());
        hasher.add_all(self.variables().iter().flat_map(|(name, value)| [name.as_bytes(), value]));
        hasher.add_all(self.driver_variables());
        hasher
    }

    /// The flag, if any, of which only a trace can say what it reads and writes.
    pub fn what_needs_tracing(&self) -> Option<BString> {
        self.all_args().find(|arg| arg.effects.files == Files::Traced).map(Arg::text)
    }
}

impl TracedLine {
    /// It is equal for lines that differ only in their sources, their outputs, their macros and their folders.
    pub fn kind(&self) -> Digest {
        let mut hasher = Hasher::new("kind of line");
        add_kind(&mut hasher, self.args.iter());
        hasher.finish()
    }
}

fn add_kind<'a>(hasher: &mut Hasher, args: impl Iterator<Item = &'a Arg>) {
    for arg in args {
        use Role::*;
        match arg.role {
            Source | Define | Undefine | Search(_) => continue,
            Output | Dep(_) | Force | PrefixMap(_) | IncludePch => hasher.add(arg.name),
            _ if arg.name == "-frandom-seed=" || arg.is_for_module_scan() => hasher.add(arg.name),
            _ => hasher.add_all(&arg.words),
        };
    }
}
