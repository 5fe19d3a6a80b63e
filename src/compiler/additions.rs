//! The flags that settings add to a compile.

use super::family::Quirks;
use super::flags::Paths;
use super::response::ResponseFiles;
use super::{Invocation, Language, Role, Toolchain};
use crate::bytes::concat;
use crate::reason::Declined;
use bstr::BString;

impl Invocation {
    /// Appends flags, as if the user had given them.
    pub fn add(&mut self, words: &[BString]) -> Result<(), Declined> {
        self.args.extend(self.family.rules().split(words, &mut ResponseFiles::default())?);
        self.command.args.extend_from_slice(words);
        Ok(())
    }

    /// Makes the outputs name `folder` as `shown`. With nvcc, the map reaches only `__FILE__` and the host's debug
    /// information.
    pub fn map_prefix(&mut self, toolchain: &Toolchain, folder: &[u8], shown: &[u8]) -> Result<(), Declined> {
        if !self.host_quirks(toolchain).maps_prefixes || folder.contains(&b'=') {
            return Ok(());
        }
        self.add_for_host(&concat(&[b"-ffile-prefix-map=", folder, b"=", shown]))
    }

    /// Whether only flags that record paths as they are spelled keep the outputs from hiding the checkout.
    pub fn hides_relative_paths(&self) -> bool {
        let mut showing = self.all_args().filter(|arg| arg.shows_every_path()).peekable();
        let is_object = self.replaces_output() && !self.quirks().shows_every_path && self.quirks().maps_prefixes;
        is_object && showing.peek().is_some() && showing.all(|arg| arg.effects.paths == Paths::Spelled)
    }

    /// Respells the paths of sources and headers, where `hides_relative_paths` says that it helps.
    pub fn make_paths_relative(&mut self, relative: impl Fn(&[u8]) -> Option<BString>) {
        if !self.hides_relative_paths() {
            return;
        }
        for arg in self.args.iter_mut().filter(|arg| matches!(arg.role, Role::Source | Role::Search(_) | Role::Force)) {
            let Some((path, word)) = relative(&arg.value).zip(arg.words.last_mut()) else { continue };
            *word = concat(&[&word[..word.len() - arg.value.len()], &path]);
            if arg.role == Role::Source {
                self.source = path.clone();
            }
            arg.value = path;
        }
        self.command = self.command_with(|_| true);
    }

    /// Asks which loops were vectorised.
    pub fn report_vectors(&mut self, toolchain: &Toolchain) -> Result<(), Declined> {
        if matches!(self.language, Language::C | Language::Cxx | Language::Cuda | Language::Hip) {
            for flag in self.host_quirks(toolchain).vector_report {
                self.add_for_host(flag.as_bytes())?;
            }
        }
        Ok(())
    }

    pub(super) fn host_quirks(&self, toolchain: &Toolchain) -> &'static Quirks {
        toolchain.host.unwrap_or(self.family).rules().quirks()
    }

    fn add_for_host(&mut self, flag: &[u8]) -> Result<(), Declined> {
        self.add(&self.family.rules().for_host(flag))
    }

    /// `header` is a name to search for, or an absolute path.
    pub fn force_include(&mut self, header: &[u8]) -> Result<(), Declined> {
        self.add(&["-include".into(), header.into()])
    }

    /// Undoes `force_include`, if that was the last change.
    #[must_use]
    pub fn without_forced_include(&self) -> Self {
        let mut plain = self.clone();
        let words = plain.args.pop().map_or(0, |arg| arg.words.len());
        plain.command.args.truncate(plain.command.args.len() - words);
        plain
    }
}
