//! What a toolchain keeps of its specs and configuration files. Each family reads its own kind.

use super::flags::Effects;
use super::gnu_flags::is_harmless_macro_flag;
use super::{Arg, Role, Toolchain};
use crate::bytes::as_path;
use bstr::BString;

impl Toolchain {
    pub(super) fn add_flag_file(&mut self, path: &[u8]) {
        self.reorders_folders = true;
        self.flag_files.push(path.into());
        self.files.push(path.into());
    }

    /// The text of all those files.
    pub fn flag_text(&self) -> Vec<u8> {
        bstr::join("\n", self.flag_files.iter().filter_map(|path| std::fs::read(as_path(path)).ok()))
    }

    /// Takes in their flags, or what in them could not be followed.
    pub(super) fn add_flags_of_files(&mut self, args: Result<Vec<Arg>, BString>) {
        use Role::*;
        let args = args.inspect_err(|word| self.unfollowed = Some(word.clone())).unwrap_or_default();
        for arg in args {
            match arg.role {
                _ if self.can_pass_over(&arg) => {}
                Plain | Debug | Define | Undefine | Search(_) => {
                    // An earlier release could overlook these, so its results must not be found.
                    if arg.effects != Effects::NONE || arg.role != Plain || arg.name == "-O" {
                        self.description.extend(arg.words.clone());
                    }
                    self.added_flags.extend(arg.words);
                }
                ChecksFolders | MayRead | Reads | Side(_) | Profile | RecordsCommand => {
                    self.added_flags.extend(arg.words);
                }
                _ => self.unfollowed = Some(arg.text()),
            }
        }
    }

    /// Whether the flag is for the linker, or the probe has shown all that comes of it.
    fn can_pass_over(&self, arg @ Arg { value, .. }: &Arg) -> bool {
        match (arg.name, arg.role) {
            ("-Wl," | "-Xlinker" | "-L" | "-l" | "-T", _) => true,
            ("-I" | "-isystem" | "-idirafter", _) => {
                let driver_completes_it = value.starts_with(b"=") || value.contains(&b'%');
                driver_completes_it || self.folders.contains(value) || self.watched.contains(value)
            }
            (_, Role::Define | Role::Undefine) => is_harmless_macro_flag(&arg.words.concat()),
            (_, Role::Force) => {
                // With `%s`, the driver looks for the file.
                let name = value.strip_suffix(b"%s").unwrap_or(value);
                arg.effects == Effects::NONE && self.forced.iter().any(|path| path.ends_with(name))
            }
            (_, Role::Target | Role::TargetPath) => arg.effects == Effects::NONE,
            _ => false,
        }
    }
}
