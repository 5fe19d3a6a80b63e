//! Decides what to run: the parsed command, with the settings that hold for its source applied.

use super::cache::Cache;
use super::identity::{self, Identity};
use super::place::{Place, absolute, working_directory};
use crate::bytes::{as_bytes, as_path};
use crate::compiler::{Invocation, Steps, may_compile};
use crate::config::{Config, Relocate};
use crate::inputs::Moment;
use crate::process::{Command, find_program};
use crate::reason::{Declined, Reason};
use bstr::BString;
use std::path::PathBuf;

pub struct Plan {
    /// The compiler as it was called.
    pub called: Command,
    pub invocation: Invocation,
    pub config: Config,
    pub identity: Identity,
    /// The `#include` that `pch_header` has added.
    pub forced_header: Option<crate::pch::Directive>,
    pub place: Place,
    /// Absolute.
    pub source: PathBuf,
    /// From before anything was read.
    pub started: Moment,
}

/// A call that is not cached, and what runs instead.
pub struct Refusal {
    pub declined: Declined,
    pub source: String,
    runs: Runs,
}

enum Runs {
    Command(Command),
    /// The depfile needs our help even so.
    Steps(Box<(Invocation, Steps)>),
}

impl Plan {
    pub(super) fn new(
        called: &Command,
        config: anyhow::Result<Config>,
        cache: Option<&Cache>,
    ) -> Result<Self, Box<Refusal>> {
        let mut refusal = Box::new(Refusal {
            declined: Reason::Link.into(),
            source: String::new(),
            runs: Runs::Command(called.clone()),
        });
        Self::make(called, config, cache, &mut refusal).map_err(|declined| {
            if declined.reason == Reason::BadSetting {
                eprintln!("sdfg-launch: {}; compiling without the cache", declined.detail);
            }
            refusal.declined = declined;
            refusal
        })
    }

    /// Keeps `fallback` up to date with what is known, in case it declines.
    fn make(
        called: &Command,
        config: anyhow::Result<Config>,
        cache: Option<&Cache>,
        fallback: &mut Refusal,
    ) -> Result<Self, Declined> {
        let started = Moment::now();
        let enabled = |config: anyhow::Result<Config>| match config {
            Ok(config) if config.disable => Err(Reason::Disabled.into()),
            config => config.map_err(|error| Reason::BadSetting.with(format_args!("{error:#}"))),
        };
        // Build systems parse what queries print, so those go bare before any setting is judged.
        may_compile(&called.args)?;
        let config = enabled(config)?;
        let mut invocation = Invocation::parse(identity::driver(called, cache)?, called.clone())?;
        let cwd = working_directory()?;
        let source = absolute(&cwd, &invocation.source);
        fallback.source = source.display().to_string();
        let mut config = enabled(config.within(source.parent().unwrap_or(&source)))?;
        let place = Place::new(cwd, &source, &config.relocate);

        invocation.adjust(&config)?;
        let identity = identity::identify(&invocation, &place.cwd, cache)?;
        let revealed = invocation.reveal(&identity.toolchain);
        if config.relocate != Relocate::Off {
            place.anchors.iter().try_for_each(|anchor| invocation.map_prefix(anchor, b"."))?;
        }
        let forced_header = crate::pch::force_header(&mut invocation, &identity.toolchain, &config, &source);
        if !invocation.needs_steps() {
            fallback.runs = Runs::Command(invocation.command.clone());
        }
        revealed?;
        invocation.check()?;
        if !config.prefix.is_empty() && !super::farm::can_take(&invocation, &place.cwd) {
            config.prefix.clear();
        }
        Ok(Self { called: called.clone(), invocation, config, identity, forced_header, place, source, started })
    }

    /// A hit replaces its outputs, which is wrong for a device or a link.
    pub(super) fn check_outputs(&self) -> Result<(), Declined> {
        let depfile = self.invocation.depfile.iter().map(|request| request.path.clone());
        let mut outputs =
            self.invocation.side_outputs().into_iter().chain(depfile).chain([self.invocation.output.clone()]);
        let is_special = |path: &BString| as_path(path).symlink_metadata().is_ok_and(|status| !status.is_file());
        // The compiler refuses to overwrite its source.
        let is_source = |path: &BString| absolute(&self.place.cwd, path) == self.source;
        outputs.find(|path| is_special(path) || is_source(path)).map_or(Ok(()), |path| Err(Reason::Output.with(path)))
    }

    pub(super) fn refuse(self, declined: Declined) -> Refusal {
        let source = self.shown_source();
        let steps = self.invocation.steps(&self.config, b"");
        let runs = match steps.rewrite_depfile {
            true => Runs::Steps(Box::new((self.invocation, steps))),
            false => Runs::Command(with_prefix(&self.config, self.invocation.command)),
        };
        Refusal { declined, source, runs }
    }

    pub fn shown_source(&self) -> String {
        self.source.display().to_string()
    }

    pub(super) fn source_bytes(&self) -> &[u8] {
        as_bytes(&self.source)
    }
}

/// The command behind `prefix`. A prefix that is not installed is left out, not fatal.
pub(super) fn with_prefix(config: &Config, command: Command) -> Command {
    let Some((name, prefix_args)) = config.prefix.split_first() else { return command };
    let Some(program) = find_program(name).filter(|path| as_path(path).exists()) else {
        log::warn!("there is no {name} to use as a prefix");
        return command;
    };
    let args = [prefix_args, &[command.name.unwrap_or(command.program)], &command.args].concat();
    Command { program, name: None, args, env: command.env }
}

impl Refusal {
    pub(super) fn commands(self) -> Vec<Command> {
        match self.runs {
            Runs::Command(command) => vec![command],
            Runs::Steps(steps) => [steps.1.compile].into_iter().chain(steps.1.list).collect(),
        }
    }

    pub(super) fn run(self) -> u8 {
        let (invocation, steps) = match self.runs {
            Runs::Command(command) => return command.exec(),
            Runs::Steps(steps) => *steps,
        };
        let finished = steps.run(&invocation, &steps.compile);
        crate::process::die_if_interrupted();
        let Ok((finished, _)) = finished else { return steps.compile.exec() };
        finished.print();
        crate::process::exit_code(finished.status)
    }
}
