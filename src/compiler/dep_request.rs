//! The depfile that a command line asks for, and reading and writing one as its compiler does.

use super::flags::{Arg, Dep, Role};
use super::{Invocation, Language, header_log};
use crate::bytes::{as_path, concat};
use crate::depfile::{self, Layout, without_leading_dots};
use crate::process::Command;
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};

/// The depfile that the user asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DepRequest {
    pub path: BString,
    /// The targets are already escaped for Make.
    pub targets: Vec<BString>,
    pub phony: bool,
    pub system_headers: bool,
}

impl Invocation {
    pub(super) fn find_depfile(&self) -> Result<Option<DepRequest>, Declined> {
        let flags: Vec<&Arg> = self.args.iter().filter(|arg| matches!(arg.role, Role::Dep(_))).collect();
        let with = |kinds: &'static [Dep]| {
            flags.iter().copied().filter(|arg| kinds.iter().any(|&kind| arg.role == Role::Dep(kind)))
        };
        let refuse = || Reason::Flag.with(bstr::join(" ", flags.iter().map(|arg| arg.text())).as_bstr());
        let Some(request) = with(&[Dep::All, Dep::UserHeaders]).next() else {
            return if flags.is_empty() { Ok(None) } else { Err(refuse()) };
        };
        let through_wp = request.name.starts_with("-Wp");
        // Compilers disagree on which of several requests wins.
        let conflicts =
            with(&[Dep::All, Dep::UserHeaders]).any(|other| other != request) || through_wp && flags.len() > 1;
        let path = match with(&[Dep::File]).next_back() {
            Some(file) => file.value.clone(),
            None if through_wp => request.value.clone(),
            None => self.beside_output("d"),
        };
        // gcc sorts a mix of these by a rule that changed in release 10.
        let has_unknown_order = self.quirks().preprocessor_names_target
            && self.has(Role::Dep(Dep::Target))
            && self.has(Role::Dep(Dep::QuotedTarget));
        let is_no_own_file = path == "-" || without_leading_dots(&path) == without_leading_dots(&self.output);
        if conflicts || has_unknown_order || is_no_own_file || self.language == Language::Unpreprocessed {
            return Err(refuse());
        }
        let spell = |arg: &Arg| {
            if arg.role == Role::Dep(Dep::Target) { arg.value.clone() } else { depfile::escape(&arg.value) }
        };
        let mut targets: Vec<BString> = with(&[Dep::Target, Dep::QuotedTarget]).map(spell).collect();
        if targets.is_empty() {
            // Without the output's name, the target is an object even where the output is assembly or PTX.
            let knows_output = self.has(Role::Output) && !(through_wp && self.quirks().preprocessor_names_target);
            let target = if knows_output { self.output.clone() } else { self.default_output("o") };
            targets.push(depfile::escape(&target));
        }
        if self.quirks().preprocessor_names_target {
            targets.iter_mut().for_each(|target| *target = without_leading_dots(target).into());
        }
        Ok(Some(DepRequest {
            path,
            targets,
            phony: self.has(Role::Dep(Dep::Phony)),
            system_headers: request.role == Role::Dep(Dep::All),
        }))
    }

    /// Writes the depfile that the user asked for, if any, for a compile that read these files.
    pub fn write_depfile(&self, prerequisites: &[BString]) -> std::io::Result<()> {
        let Some(request) = &self.depfile else { return Ok(()) };
        let layout = match self.quirks().depfile_layout {
            Layout::Clang if self.is_old_clang => Layout::OldClang,
            layout => layout,
        };
        // clang lists the ignore lists of sanitizers before the source.
        let source = prerequisites.iter().position(|name| name == without_leading_dots(&self.source)).unwrap_or(0);
        let text = depfile::render(&request.targets, prerequisites, request.phony.then_some(source), layout);
        depfile::write_in_place(as_path(&request.path), &text)
    }

    /// The same compile with its depfile at `path`. `None` if the outputs would show the change.
    pub(super) fn writing_depfile_to(&self, path: &[u8]) -> Option<Command> {
        let is_through_wp = |arg: &Arg| matches!(arg.role, Role::Dep(_)) && arg.name.starts_with("-Wp");
        let names_depfile = |arg: &Arg| arg.role == Role::Dep(Dep::File) || is_through_wp(arg);
        let flags: Vec<BString> = match self.args.iter().find(|arg| is_through_wp(arg)) {
            _ if self.has(Role::RecordsCommand) => return None,
            Some(_) if path.contains(&b',') => return None,
            Some(arg) => vec![concat(&[arg.name.as_bytes(), path])],
            None => vec!["-MF".into(), path.into()],
        };
        // nvcc warns about a second -MF. Response files stay as they are, unless the flag is in one.
        let mut command = self.command.clone();
        for arg in self.args.iter().filter(|arg| names_depfile(arg) && !arg.words.is_empty()) {
            match command.args.windows(arg.words.len()).rposition(|words| words == arg.words) {
                Some(at) => drop(command.args.drain(at..at + arg.words.len())),
                None => return Some(self.command_with(|arg| !names_depfile(arg)).args(flags)),
            }
        }
        Some(command.args(flags))
    }

    /// The files that one of this compiler's depfiles lists.
    pub fn read_depfile(&self, path: &[u8]) -> Result<Vec<BString>, Declined> {
        let listed = std::fs::read(as_path(path)).ok().and_then(|text| self.family.rules().read_depfile(&text));
        let mut listed = listed.ok_or_else(|| Reason::UnexplainedInput.with("the compiler wrote no depfile"))?;
        if self.language.has_device_passes()
            && let Ok(log) = std::fs::read(as_path(&header_log::beside(path)))
        {
            header_log::merge(&mut listed, &log);
        }
        Ok(listed)
    }
}
