//! What a compile does to outputs that are there already. A file that is written into keeps its mode, owner and links.

use super::Plan;
use crate::action::{absolute, is_like_new_file};
use crate::bytes::{as_path, join, split_path};
use crate::compiler::{Family, Language, Role};
use crate::inputs::{Fact, Stamp, split_names};
use crate::reason::{Declined, Reason};
use std::os::unix::fs::MetadataExt;

#[derive(PartialEq, Eq)]
enum Overwriting {
    /// The old file is removed, whatever its permissions.
    Removes,
    /// A new file is renamed over the old one, if that may be written.
    Renames,
    WritesInto,
    Unknown,
}

impl Plan {
    /// Declines unless a hit would leave each old output as the compiler does.
    pub fn check_outputs(&self) -> Result<(), Declined> {
        let invocation = &self.invocation;
        let depfile = invocation.depfile.as_ref().map(|request| request.path.clone());
        for path in invocation.outputs().into_iter().chain(depfile) {
            // The compiler refuses to overwrite its source.
            if !self.can_overwrite(&path) || absolute(&self.place.cwd, &path) == self.source {
                return Err(Reason::Output.with(path));
            }
        }
        Ok(())
    }

    /// Whether the compiler writes into `old`, the file that it finds at the path of an output.
    pub fn writes_into(&self, path: &[u8], old: Option<Stamp>) -> bool {
        old.is_some_and(|old| self.overwriting(path, old.size()) == Overwriting::WritesInto)
    }

    /// gcc makes the file for its assembly first, and then finds that where it looks for a header of that name.
    pub fn empties_header(&self, facts: &[Fact]) -> bool {
        let (folder, name) = split_path(&self.invocation.output);
        let identity = |folder: &[u8]| Stamp::identity_of(&join(folder, b"."));
        let is_about_output = |fact: &Fact| match fact {
            Fact::NoFiles { folder: searched, names } => {
                split_names(names).any(|missing| missing == name) && identity(searched) == identity(folder)
            }
            _ => false,
        };
        self.invocation.family == Family::Gcc
            && self.invocation.has(Role::Action("s"))
            && facts.iter().any(is_about_output)
    }

    fn can_overwrite(&self, path: &[u8]) -> bool {
        let Ok(status) = as_path(path).symlink_metadata() else { return true };
        let is_writable = || !status.permissions().readonly() && status.uid() == rustix::process::geteuid().as_raw();
        match self.overwriting(path, status.len()) {
            _ if !status.is_file() => false,
            Overwriting::Removes => true,
            Overwriting::Renames => is_writable(),
            // Another name of the file may be an input.
            Overwriting::WritesInto => is_writable() && status.nlink() == 1,
            Overwriting::Unknown => is_like_new_file(path, &status, false),
        }
    }

    fn overwriting(&self, path: &[u8], old_size: u64) -> Overwriting {
        use Language::*;
        use Overwriting::*;
        let invocation = &self.invocation;
        if invocation.depfile.as_ref().is_some_and(|request| request.path == path) {
            return WritesInto;
        }
        let is_side_output = path != invocation.output;
        let is_object = if is_side_output { path.ends_with(b".dwo") } else { invocation.replaces_output() };
        let changes_writer = || {
            let mut words = invocation.all_args().flat_map(|arg| &arg.words);
            words.any(|word| word.ends_with(b"no-integrated-as") || word.ends_with(b"no-temp-file"))
        };
        match invocation.family {
            // `as` and `objcopy` take an empty file for one that was made for them.
            Family::Gcc if is_object && old_size > 0 => Removes,
            Family::Gcc => WritesInto,
            Family::Clang if changes_writer() => Unknown,
            Family::Clang if is_side_output => WritesInto,
            Family::Clang if matches!(invocation.language, C | Cxx | CHeader | CxxHeader) => Renames,
            Family::Nvcc if is_object && !is_side_output && old_size > 0 => Renames,
            _ => Unknown,
        }
    }
}
