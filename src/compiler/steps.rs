//! The commands that a miss runs, and how they reveal which files they read.

use super::{Invocation, Language, Role, header_log};
use crate::bytes::as_bytes;
use crate::config::Config;
use crate::process::{Command, Finished, SpareCores, Stderr};
use crate::reason::{Declined, Reason};
use bstr::{BString, ByteSlice};
use std::io;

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
    /// The flag that lets passes run side by side, and how many there are.
    pub threads: Option<(&'static str, usize)>,
}

impl Steps {
    /// Runs `compile`, which is `self.compile` or a variant of it, and the rest if that succeeds.
    /// Returns what was printed, and the files listed as read.
    pub fn run(
        &self,
        invocation: &Invocation,
        compile: &Command,
    ) -> io::Result<(Finished, Result<Vec<BString>, Declined>)> {
        let log = self.logs_headers.then(tempfile::NamedTempFile::new).transpose()?;
        let (compile, list) = self.logging_to(compile, log.as_ref().map(|log| as_bytes(log.path()).as_bytes()));
        let mut finished = self.compile_on_spare_cores(&compile)?;
        if let Some(list) = list.filter(|_| finished.status.success()) {
            let listing = list.capture(Stderr::NoTerminal)?;
            finished.cpu += listing.cpu;
            // Otherwise it only repeats the compile's warnings.
            if !listing.status.success() {
                finished.stderr.extend(listing.stderr);
                finished.status = listing.status;
            }
        }
        if !finished.status.success() {
            return Ok((finished, Err(Reason::CompileFailed.into())));
        }
        let mut listed = self.depfile.as_ref().map_or(Ok(Vec::new()), |path| invocation.read_depfile(path));
        if let (Ok(files), Some(log)) = (&mut listed, log) {
            let log = std::fs::read(log.path())?;
            header_log::merge(files, &log);
            if log.is_empty() && self.complete {
                listed = Err(Reason::UnexplainedInput.with("the compiler logged no headers"));
            }
        }
        if let (Ok(listed), true) = (&listed, self.rewrite_depfile) {
            invocation.write_depfile(listed)?;
        }
        Ok((finished, listed))
    }

    /// The commands, for a person to read.
    pub fn shown(&self) -> Vec<Command> {
        let (compile, list) = self.logging_to(&self.compile, self.logs_headers.then_some(b"HEADERS"));
        let added = compile.env[self.compile.env.len()..].iter().map(|(name, value)| format!("{name}={value}"));
        let with_variables = Command::new("env").args(added).args([&compile.program]).args(&compile.args);
        [if compile.env == self.compile.env { compile } else { with_variables }].into_iter().chain(list).collect()
    }

    fn logging_to(&self, compile: &Command, log: Option<&[u8]>) -> (Command, Option<Command>) {
        match (log, self.list.clone()) {
            (Some(log), None) => (header_log::of_all_headers(compile.clone(), log), None),
            (Some(log), Some(list)) => (compile.clone(), Some(header_log::of_user_headers(list, log))),
            (None, list) => (compile.clone(), list),
        }
    }

    fn compile_on_spare_cores(&self, compile: &Command) -> io::Result<Finished> {
        let (flag, passes) = self.threads.unwrap_or_default();
        let spare = SpareCores::borrow(passes.saturating_sub(1));
        if spare.count > 0 {
            // Three passes on two cores take two rounds if one waits, and one and a half if none does.
            let cores = spare.count + 1;
            let threads = if spare.is_unopposed && passes < 2 * cores { passes } else { cores };
            let finished = compile.clone().args([flag, &threads.to_string()]).capture(Stderr::LikeOurs)?;
            // Passes that run side by side print in any order, so such a compile runs again.
            if finished.status.success() && !passes_printed(&finished) {
                return Ok(finished);
            }
        }
        drop(spare);
        compile.capture(Stderr::LikeOurs)
    }
}

/// Whether it printed more than what the driver says before any pass starts.
fn passes_printed(finished: &Finished) -> bool {
    !finished.stdout.is_empty() || finished.stderr.lines().any(|line| !line.starts_with(b"nvcc warning"))
}

impl Invocation {
    pub fn steps(&self, config: &Config, spare_depfile: &[u8]) -> Steps {
        self.driver.rules().steps(self, config, spare_depfile)
    }

    /// The command with nothing that names an output or says what to do.
    pub(super) fn without_outputs(&self) -> Command {
        self.command_with(|arg| !matches!(arg.role, Role::Action(_) | Role::Output | Role::Dep(_)))
    }

    /// Writes a depfile with every header, and compiles nothing.
    pub fn list_command(&self, depfile: &[u8]) -> Command {
        self.driver.rules().list_command(self, depfile)
    }

    /// Commands that print the preprocessed source, one for each pass of the compiler. Each adds
    /// what it reads to a depfile whose name starts with `depfile`, and which is returned with it.
    pub fn preprocess_commands(&self, depfile: &[u8]) -> Option<Vec<(Command, BString)>> {
        let is_source = matches!(self.language, Language::C | Language::Cxx | Language::Cuda);
        let passes = self.driver.rules().preprocess(self).filter(|_| is_source)?;
        let with_depfile = |(n, pass): (usize, Command)| {
            let path = crate::bytes::concat(&[depfile, n.to_string().as_bytes()]);
            (pass.args(["-MD", "-MT", "listing", "-MF"]).args([&path]), path)
        };
        Some(passes.into_iter().enumerate().map(with_depfile).collect())
    }

    /// Equal for two outputs that differ only by chance.
    pub fn fingerprint_output(&self) -> Option<crate::digest::Digest> {
        self.driver.rules().fingerprint(crate::bytes::as_path(&self.output)).ok()
    }

    /// Whether the depfile comes out wrong unless the launcher runs `steps`.
    pub fn needs_steps(&self) -> bool {
        self.args.iter().any(|arg| arg.words.is_empty())
    }
}

/// The user's depfile flags stay as they are. Without any, we add our own where that is invisible.
pub(super) fn with_depfile_flags(invocation: &Invocation, spare_depfile: &[u8]) -> Steps {
    let compile = invocation.command.clone();
    let (compile, depfile, complete) = match &invocation.depfile {
        Some(request) => (compile, Some(request.path.clone()), request.system_headers),
        None if invocation.language == Language::Unpreprocessed => (compile, None, true),
        None if invocation.has(Role::RecordsCommand) => (compile, None, false),
        None => (compile.args(["-MD", "-MF"]).args([spare_depfile]), Some(spare_depfile.into()), true),
    };
    Steps { compile, list: None, depfile, complete, rewrite_depfile: false, logs_headers: false, threads: None }
}

pub(super) fn listing(invocation: &Invocation, depfile: &[u8]) -> Command {
    invocation.without_outputs().args(["-M", "-MT", "listing", "-MF"]).args([depfile])
}
