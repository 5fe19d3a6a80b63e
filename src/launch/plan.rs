//! Decides what to run: the parsed command, with the settings that hold for its source applied.

use super::cache::Cache;
use super::cause::History;
use super::identity::{self, Identity};
use super::manifest::Manifests;
use super::place::{Place, absolute, working_directory};
use crate::bytes::{as_bytes, as_path, split_path};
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

impl Runs {
    fn uncached(invocation: Invocation, config: &Config, called: &Command) -> Self {
        let steps = invocation.steps(config, b"");
        if steps.rewrite_depfile {
            Self::Steps(Box::new((invocation, steps)))
        } else if invocation.needs_steps() || invocation.front.is_some() {
            Self::Command(called.clone())
        } else {
            Self::Command(with_prefix(config, invocation.command))
        }
    }
}

impl Plan {
    pub(super) fn new(
        called: &Command,
        config: anyhow::Result<Config>,
        cache: Option<&Cache>,
    ) -> Result<Self, Box<Refusal>> {
        let config = config.map_err(bad_setting);
        let attempt = || {
            let runs = Runs::Command(called.clone());
            let mut refusal = Box::new(Refusal { declined: Reason::Link.into(), source: String::new(), runs });
            Self::make(called, &config, cache, &mut refusal).map_err(|declined| {
                refusal.declined = declined;
                refusal
            })
        };
        attempt().or_else(|refusal| match refusal.declined.reason {
            Reason::BadSetting => {
                eprintln!("sdfg-launch: {}; compiling without the cache", refusal.declined.detail);
                Err(refusal)
            }
            Reason::Compiler | Reason::Flag | Reason::Language if identity::wrapper_has_changed(called, cache) => {
                attempt()
            }
            _ => Err(refusal),
        })
    }

    /// Keeps `fallback` up to date with what is known, in case it declines.
    fn make(
        called: &Command,
        config: &Result<Config, Declined>,
        cache: Option<&Cache>,
        fallback: &mut Refusal,
    ) -> Result<Self, Declined> {
        let started = Moment::now();
        let enabled = |config: Config| if config.disable { Err(Declined::from(Reason::Disabled)) } else { Ok(config) };
        let command = identity::repaired(called, cache).filter(|_| allows_repair(called, config, cache));
        if let Some(repaired) = &command {
            fallback.runs = Runs::Command(repaired.clone());
        }
        // Build systems parse what queries print, so those go bare before any setting is judged.
        may_compile(&called.args)?;
        let config = enabled(config.clone()?)?;
        let command = command.unwrap_or_else(|| called.clone());
        let mut invocation = Invocation::parse(identity::driver(called, cache)?, command)?;
        let cwd = working_directory()?;
        let source = absolute(&cwd, &invocation.source);
        fallback.source = source.display().to_string();
        let mut config = enabled(config.within(source.parent().unwrap_or(&source)).map_err(bad_setting)?)?;
        let place = Place::new(cwd, &source, &config.relocate);

        invocation.adjust(&config)?;
        let identity = identity::identify(&invocation, &place.cwd, cache)?;
        let revealed = invocation.reveal(&identity.toolchain);
        if config.relocate != Relocate::Off {
            place.anchors.iter().try_for_each(|anchor| invocation.map_prefix(&identity.toolchain, anchor, b"."))?;
        }
        if config.vector_report && !invocation.is_build_system_probe(as_bytes(&source)) {
            invocation.report_vectors(&identity.toolchain)?;
        }
        let forced_header = crate::pch::force_header(&mut invocation, &identity.toolchain, &config, &source);
        if let Err(declined) = revealed.and(invocation.check()) {
            config.prefix.clear();
            fallback.runs = Runs::uncached(invocation, &config, called);
            return Err(declined);
        }
        if !config.prefix.is_empty() && !super::farm::can_take(&invocation, &place.cwd) {
            config.prefix.clear();
        }
        let mut plan =
            Self { called: called.clone(), invocation, config, identity, forced_header, place, source, started };
        if plan.invocation.has_parallel_passes() && cache.is_some_and(|cache| plan.last_compile_printed(cache)) {
            plan.invocation.keep_passes_in_order();
        }
        Ok(plan)
    }

    /// Or failed. Passes that print side by side must run again in order, which is worse than no threads.
    fn last_compile_printed(&self, cache: &Cache) -> bool {
        History::load(self, cache).closest(self).is_some_and(|seen| {
            let manifests = Manifests::load(&cache.store, seen.key.entry());
            seen.fingerprint.is_none() || manifests.iter(&self.place).next().is_some_and(|it| it.presentation.is_some())
        })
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
        Refusal { declined, source, runs: Runs::uncached(self.invocation, &self.config, &self.called) }
    }

    pub fn shown_source(&self) -> String {
        self.source.display().to_string()
    }

    pub(super) fn source_bytes(&self) -> &[u8] {
        as_bytes(&self.source)
    }
}

fn bad_setting(error: anyhow::Error) -> Declined {
    Reason::BadSetting.with(format_args!("{error:#}"))
}

/// By the settings for its source or, as for a link, those for the working directory.
fn allows_repair(called: &Command, config: &Result<Config, Declined>, cache: Option<&Cache>) -> bool {
    let (Ok(config), Ok(cwd)) = (config, working_directory()) else { return false };
    let invocation = identity::driver(called, cache).and_then(|driver| Invocation::parse(driver, called.clone()));
    let folder = absolute(&cwd, invocation.as_ref().map_or(b"", |invocation| split_path(&invocation.source).0));
    config.clone().within(&folder).is_ok_and(|config| config.repair && !config.disable)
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
            Runs::Steps(steps) => steps.1.shown(),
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
