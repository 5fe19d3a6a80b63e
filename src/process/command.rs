//! A command as a value: all that it takes to start a program, here or elsewhere.

use super::carried;
use super::signals::pass_on_ignored_signals;
use crate::bytes::{as_bytes, as_path, shell_line};
use bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::sync::Arc;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Command {
    pub program: BString,
    /// `argv[0]`, where it is not `program`.
    pub name: Option<BString>,
    pub args: Vec<BString>,
    /// Where it starts. It is empty for the launcher's own working directory, which may have no usable path.
    pub folder: BString,
    pub environment: Environment,
}

/// All the variables of a program. Copies share them until one is changed.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Environment(Arc<BTreeMap<BString, BString>>);

impl Environment {
    /// What the build has given to the launcher.
    pub fn ours() -> Self {
        let mut ours: Self =
            std::env::vars_os().map(|(name, value)| (as_bytes(&name).into(), as_bytes(&value).into())).collect();
        carried::names().iter().for_each(|name| ours.remove(name));
        ours
    }

    /// Each of `variables` is `NAME=value`.
    pub fn parse(variables: &[BString]) -> Self {
        variables
            .iter()
            .filter_map(|it| it.split_once_str("="))
            .map(|(name, value)| (name.into(), value.into()))
            .collect()
    }

    pub fn get(&self, name: impl AsRef<[u8]>) -> Option<&BString> {
        self.0.get(name.as_ref().as_bstr())
    }

    /// Names and values, sorted by name.
    pub fn iter(&self) -> impl Iterator<Item = (&BString, &BString)> + Clone {
        self.0.iter()
    }

    pub fn set(&mut self, name: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        Arc::make_mut(&mut self.0).insert(name.as_ref().into(), value.as_ref().into());
    }

    pub fn remove(&mut self, name: impl AsRef<[u8]>) {
        Arc::make_mut(&mut self.0).remove(name.as_ref().as_bstr());
    }
}

impl FromIterator<(BString, BString)> for Environment {
    fn from_iter<T: IntoIterator<Item = (BString, BString)>>(variables: T) -> Self {
        Self(Arc::new(variables.into_iter().collect()))
    }
}

/// A value may be a password, so a log gets only the names.
impl std::fmt::Debug for Environment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl Command {
    /// The command gets the launcher's own folder and environment.
    pub fn new(program: impl Into<BString>) -> Self {
        Self { program: program.into(), environment: Environment::ours(), ..Self::default() }
    }

    #[must_use]
    pub fn args(mut self, args: impl IntoIterator<Item: AsRef<[u8]>>) -> Self {
        self.args.extend(args.into_iter().map(|arg| arg.as_ref().into()));
        self
    }

    #[must_use]
    pub fn env(mut self, name: &str, value: impl AsRef<[u8]>) -> Self {
        self.environment.set(name, value);
        self
    }

    /// The same program, folder and environment, with no arguments.
    #[must_use]
    pub fn without_args(&self) -> Self {
        Self { name: self.name.clone(), ..self.with_program(self.program.clone()) }
    }

    /// Another program in the same folder and environment, with no arguments.
    #[must_use]
    pub fn with_program(&self, program: BString) -> Self {
        Self { program, folder: self.folder.clone(), environment: self.environment.clone(), ..Self::default() }
    }

    /// The arguments from `argv[0]` on.
    pub fn argv(&self) -> impl Iterator<Item = &BString> {
        std::iter::once(self.name.as_ref().unwrap_or(&self.program)).chain(&self.args)
    }

    /// The program's path, and then the arguments.
    pub fn words(&self) -> Vec<BString> {
        std::iter::once(&self.program).chain(&self.args).cloned().collect()
    }

    pub fn shell_line(&self) -> BString {
        shell_line(self.words())
    }

    pub fn to_std(&self) -> std::process::Command {
        let mut command = std::process::Command::new(as_path(&self.program));
        command.arg0(as_path(self.name.as_ref().unwrap_or(&self.program)));
        command.args(self.args.iter().map(|arg| as_path(arg)));
        // An environment that is passed on as it came keeps its order, and whatever else a map cannot hold.
        if self.environment != Environment::ours() || !carried::names().is_empty() {
            command.env_clear().envs(self.environment.iter().map(|(name, value)| (as_path(name), as_path(value))));
        }
        if !self.folder.is_empty() {
            command.current_dir(as_path(&self.folder));
        }
        pass_on_ignored_signals(&mut command);
        command
    }

    /// Replaces this process. Returns only if the program cannot start, with a shell's exit code.
    pub fn exec(&self) -> u8 {
        log::debug!("exec {}", self.shell_line());
        let error = self.to_std().exec();
        eprintln!("sdfg-launch: cannot run {}: {error}", self.program);
        if error.kind() == std::io::ErrorKind::NotFound { 127 } else { 126 }
    }
}
