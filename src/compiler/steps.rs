//! The commands that a miss runs, and how they reveal which files they read.

use super::{Family, Invocation, Language, Role, header_log};
use crate::bytes::{as_bytes, as_path};
use crate::config::Config;
use crate::process::{Command, Finished, Stderr};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use std::io;

#[derive(Default)]
pub struct Steps {
    pub compile: Command,
    /// A separate pass that writes `depfile`, after the compile.
    pub list: Option<Command>,
    /// Where the files that were read get listed, if anywhere.
    pub depfile: Option<BString>,
    /// Whether that list has the system headers too.
    pub complete: bool,
    /// The user's depfile is ours to write from that list.
    pub rewrite_depfile: bool,
    /// The device's passes log their headers: in `list` if there is one, else in the compile.
    pub logs_headers: bool,
    /// The user's depfile, if the compiler writes `depfile` in its place.
    pub copy_depfile_to: Option<BString>,
}

/// The files that the compiler says it has read, or why there is no such list.
type Listed = Result<Vec<BString>, Declined>;

/// Stands in a depfile of ours until the compiler writes or removes it.
const UNTOUCHED: &[u8] = b"untouched";

impl Steps {
    /// Runs `compile`, which is `self.compile` or a variant of it, and the rest if that succeeds.
    pub fn run(&self, invocation: &Invocation, compile: &Command) -> io::Result<(Finished, Listed)> {
        self.run_with(invocation, compile, &|command| invocation.run_step(command, Stderr::LikeOurs))
    }

    /// Does what `run` does, but has `run_command` run each command.
    pub fn run_with(
        &self,
        invocation: &Invocation,
        compile: &Command,
        run_command: &dyn Fn(&Command) -> io::Result<Finished>,
    ) -> io::Result<(Finished, Listed)> {
        // To a trace, adding to a file that was there before would make it an output.
        let folder = self.logs_headers.then(tempfile::tempdir).transpose()?;
        let log = folder.as_ref().map(|folder| folder.path().join("headers"));
        let (compile, list) = self.logging_to(compile, log.as_ref().map(|log| as_bytes(log).as_bytes()));
        let depfiles = self.depfile.as_ref().zip(self.copy_depfile_to.as_ref());
        if let Some((ours, _)) = depfiles {
            std::fs::write(as_path(ours), UNTOUCHED)?;
        }
        let mut finished = run_command(&compile)?;
        if finished.has_lost_order() {
            return Err(io::Error::other("it printed to both stdout and stderr, in an order that only a trace shows"));
        }
        if let Some(list) = list
            && finished.status.success()
        {
            let listing = run_command(&list)?;
            finished.cpu += listing.cpu;
            // Otherwise it only repeats the compile's warnings.
            if !listing.status.success() {
                if invocation.depfile.is_none() {
                    return Ok((finished, Err(Reason::UnexplainedInput.with("its headers cannot be listed"))));
                }
                finished.stderr.extend(listing.stderr);
                finished.status = listing.status;
            }
        }
        // A compile that fails may write its depfile, remove it or leave it alone.
        if let Some((ours, users)) = depfiles {
            match std::fs::read(as_path(ours)) {
                Ok(text) if text == UNTOUCHED => {}
                Ok(text) => crate::depfile::write_in_place(as_path(users), &text)?,
                Err(error) if finished.status.success() => return Err(error),
                Err(_) => _ = std::fs::remove_file(as_path(users)),
            }
        }
        if !finished.status.success() {
            return Ok((finished, Err(Reason::CompileFailed.into())));
        }
        let mut listed = self.depfile.as_ref().map_or(Ok(Vec::new()), |path| invocation.read_depfile(path));
        if let (Ok(files), Some(log)) = (&mut listed, log) {
            let log = std::fs::read(log).unwrap_or_default();
            header_log::merge(files, &log);
            if log.is_empty() && self.complete {
                listed = Err(Reason::UnexplainedInput.with("the compiler logged no headers"));
            }
        }
        if self.rewrite_depfile
            && let Ok(listed) = &listed
        {
            invocation.write_depfile(listed)?;
        }
        Ok((finished, listed))
    }

    /// The commands, for a person to read.
    pub fn shown(&self) -> Vec<Command> {
        let (compile, list) = self.logging_to(&self.compile, self.logs_headers.then_some(b"HEADERS"));
        let added =
            compile.environment.iter().filter(|(name, value)| self.compile.environment.get(name) != Some(value));
        let added: Vec<_> = added.map(|(name, value)| format!("{name}={value}")).collect();
        let with_variables = Command::new("env").args(&added).args([&compile.program]).args(&compile.args);
        [if added.is_empty() { compile } else { with_variables }].into_iter().chain(list).collect()
    }

    fn logging_to(&self, compile: &Command, log: Option<&[u8]>) -> (Command, Option<Command>) {
        match (log, self.list.clone()) {
            (Some(log), None) => (header_log::of_all_headers(compile.clone(), log), None),
            (Some(log), Some(list)) => (compile.clone(), Some(header_log::of_user_headers(list, log))),
            (None, list) => (compile.clone(), list),
        }
    }
}

impl Invocation {
    pub fn steps(&self, config: &Config, spare_depfile: &[u8]) -> Steps {
        self.family.rules().steps(self, config, spare_depfile)
    }

    /// Runs one command of the compile, under the tracer or with the allocator if there is one.
    pub fn run_step(&self, command: &Command, stderr: Stderr) -> io::Result<Finished> {
        match (self.tracer.get(), self.allocator.get()) {
            (Some(tracer), _) => tracer.capture(command, stderr),
            (None, Some(allocator)) => allocator.run(command, |command| command.capture(stderr)),
            (None, None) => command.capture(stderr),
        }
    }

    /// For a depfile nvcc runs every preprocessor first, and adds passes that it would not run otherwise. That changes
    /// the messages, and which files a compile of device code alone reads.
    pub fn depends_on_depfile(&self, has_printed: bool) -> bool {
        self.family == Family::Nvcc && (has_printed || !self.has(Role::Action("o")))
    }

    /// The command with nothing that names an output or says what to do.
    pub(super) fn without_outputs(&self) -> Command {
        self.command_with(|arg| !matches!(arg.role, Role::Action(_) | Role::Output | Role::Dep(_) | Role::Side("ddi")))
    }

    /// Writes a depfile with every header, and compiles nothing.
    pub fn list_command(&self, depfile: &[u8]) -> Command {
        self.family.rules().list_command(self, depfile)
    }

    /// Commands that print the preprocessed source, one for each pass of the compiler. Each adds
    /// what it reads to a depfile whose name starts with `depfile`, and which is returned with it.
    pub fn preprocess_commands(&self, depfile: &[u8]) -> Option<Vec<(Command, BString)>> {
        let is_source = matches!(self.language, Language::C | Language::Cxx | Language::Cuda);
        let passes = self.family.rules().preprocess(self).filter(|_| is_source)?;
        let with_depfile = |(n, pass): (usize, Command)| {
            let path = crate::bytes::concat(&[depfile, n.to_string().as_bytes()]);
            (pass.args(["-MD", "-MT", "listing", "-MF"]).args([&path]), path)
        };
        Some(passes.into_iter().enumerate().map(with_depfile).collect())
    }

    /// A digest of the output, which is equal for two outputs that differ only by chance.
    pub fn fingerprint_output(&self) -> Option<crate::digest::Digest> {
        self.family.rules().fingerprint(crate::bytes::as_path(&self.output)).ok()
    }

    /// Whether the depfile comes out wrong unless the launcher runs `steps`.
    pub fn needs_steps(&self) -> bool {
        self.args.iter().any(|arg| arg.words.is_empty())
    }
}

/// Has the compiler list what it reads in `spare_depfile`, which is empty for a compile that is not cached.
/// The user's depfile is no witness, since two compiles may write the same one at once.
pub(super) fn with_depfile_flags(invocation: &Invocation, spare_depfile: &[u8]) -> Steps {
    let as_called = Steps { compile: invocation.command.clone(), ..Steps::default() };
    let spare = Some(BString::from(spare_depfile));
    match &invocation.depfile {
        None if invocation.language == Language::Unpreprocessed => Steps { complete: true, ..as_called },
        None if invocation.has(Role::RecordsCommand) => as_called,
        None => Steps {
            compile: as_called.compile.clone().args(["-MD", "-MF"]).args([spare_depfile]),
            depfile: spare,
            complete: true,
            ..as_called
        },
        Some(request) => {
            let is_as_called = spare_depfile.is_empty() || request.path == spare_depfile;
            let complete = request.system_headers;
            match invocation.writing_depfile_to(spare_depfile).filter(|_| !is_as_called) {
                Some(compile) => Steps {
                    compile,
                    depfile: spare,
                    complete,
                    copy_depfile_to: Some(request.path.clone()),
                    ..as_called
                },
                // Without a listing of our own, every header that can be reached counts as read.
                None => Steps { depfile: Some(request.path.clone()), complete: complete && is_as_called, ..as_called },
            }
        }
    }
}

pub(super) fn listing(invocation: &Invocation, depfile: &[u8]) -> Command {
    invocation.without_outputs().args(["-M", "-MT", "listing", "-MF"]).args([depfile])
}
