//! A command line as a key has it: without what cannot reach the outputs.

use super::flags::{Arg, Dep, Role};
use super::{Exposure, Invocation};
use crate::bytes::{as_path, concat};
use bstr::BString;

impl Invocation {
    /// The arguments that a key must cover. `portable` rewrites those that are paths to sources.
    pub fn key_args(&self, exposure: Exposure, portable: impl Fn(&[u8]) -> BString) -> Vec<(Role, BString)> {
        let records_command = self.has(Role::RecordsCommand);
        let shows_output = exposure == Exposure::Everything;
        let spell = |arg: &Arg| match arg.role {
            _ if records_command => Some(bstr::join("\0", &arg.words).into()),
            Role::Output if !shows_output => None,
            Role::Dep(Dep::UserHeaders) => Some("-MMD".into()),
            Role::Dep(_) => None,
            Role::Source | Role::Search(_) | Role::Force | Role::PrefixMap(_) => {
                Some(concat(&[arg.name.as_bytes(), &portable(&arg.value)]))
            }
            Role::Define | Role::Undefine => Some(concat(&[arg.name.as_bytes(), &arg.value])),
            _ => Some(bstr::join("\0", &arg.words).into()),
        };
        let mut args: Vec<_> = self.args.iter().filter_map(|arg| Some((arg.role, spell(arg)?))).collect();
        args.extend(self.key_notes.iter().map(|note| (Role::Opaque, portable(note))));
        if self.has(Role::ChecksFolders) {
            let folders = self.all_args().filter(|arg| matches!(arg.role, Role::Search(_)));
            let missing = folders.filter(|arg| !as_path(&arg.value).is_dir());
            args.extend(
                missing.map(|arg| (Role::ChecksFolders, concat(&[b"(no folder ", &portable(&arg.value), b")"]))),
            );
        }
        args
    }
}
