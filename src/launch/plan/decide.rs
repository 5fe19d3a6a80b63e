//! Decides what to run: the parsed command, with the settings that hold for its source applied.

use super::call::{Call, parent_is_cache};
use super::identity::{self, Identity};
use super::portable::portable_digest;
use super::refusal::{Refusal, Runs};
use super::{prefix, probes};
use crate::action::{Place, absolute, working_directory};
use crate::bytes::{as_bytes, as_path, split_path};
use crate::cache::Cache;
use crate::compiler::{Clock, Exposure, Invocation, is_binutil, may_compile};
use crate::config::{Config, Relocate};
use crate::digest::Digest;
use crate::inputs::{Dialect, Moment};
use crate::process::Command;
use crate::reason::{Declined, Reason};
use crate::technique::Technique;
use anyhow::Context;
use bstr::BString;
use std::path::PathBuf;

pub struct Plan {
    /// The compiler as it was called.
    pub called: Command,
    /// The call of Open MPI's wrapper that `called` was expanded from.
    pub wrapper: Option<Command>,
    pub invocation: Invocation,
    pub config: Config,
    pub identity: Identity,
    /// The `#include` that `pch_header` has added.
    pub forced_header: Option<crate::pch::Directive>,
    /// With `relocate`, a digest of what clang's `-include-pch` was made from. It stands for the PCH and its path.
    pub pch_recipe: Option<Digest>,
    pub place: Place,
    /// The source's absolute path.
    pub source: PathBuf,
    /// A moment before anything was read.
    pub started: Moment,
    /// The compile is over, and its outputs are the build's again.
    pub is_in_background: bool,
}

impl Plan {
    /// `called` runs a compiler or an archiver, and no wrapper.
    pub fn new(
        called: &Command,
        config: &Result<Config, Declined>,
        cache: Option<&Cache>,
    ) -> Result<Self, Box<Refusal>> {
        let mut refusal = Refusal::unchanged(called, Reason::Link.into());
        Self::make(called, config, cache, &mut refusal).map_err(|declined| {
            if declined.reason == Reason::BadSetting {
                eprintln!("sdfg-launch: {}; compiling without the cache", declined.detail);
            }
            Box::new(Refusal { declined, ..refusal })
        })
    }

    /// Plans the compile `called` again, in one of its background jobs.
    pub fn again(called: &Command) -> anyhow::Result<(Self, Cache)> {
        let config = Config::load_outside_projects()?;
        let cache = Cache::open(&config).context("the cache is unusable")?;
        let plan = Self::new(called, &Ok(config), Some(&cache)).ok().context("the compile is no longer cacheable")?;
        Ok((Self { is_in_background: true, ..plan }, cache))
    }

    /// The same for a compile from a queue. This process moves to `folder`, and must have no other thread at work.
    pub fn again_in(folder: &[u8], words: &[BString]) -> anyhow::Result<(Self, Cache)> {
        std::env::set_current_dir(as_path(folder))?;
        // SAFETY: a job's only other thread sleeps, and reads no variable.
        unsafe { std::env::set_var("PWD", as_path(folder)) };
        Self::again(&Call::new(words)?.marked())
    }

    /// Keeps `fallback` up to date with what is known, in case it declines.
    fn make(
        called: &Command,
        config: &Result<Config, Declined>,
        cache: Option<&Cache>,
        fallback: &mut Refusal,
    ) -> Result<Self, Declined> {
        let mut started = Moment::now();
        let enabled = |config: Config| if config.disable { Err(Declined::from(Reason::Disabled)) } else { Ok(config) };
        if is_binutil(&called.program) {
            return Err(Reason::Link.into());
        }
        let command = identity::repaired(called, cache).filter(|_| allows_repair(called, config, cache));
        if let Some(repaired) = &command {
            fallback.runs = Runs::Command(repaired.clone());
        }
        // Build systems parse what queries print, so those go bare before any setting is judged.
        may_compile(&called.args)?;
        if parent_is_cache() {
            return Err(Reason::OuterCache.into());
        }
        let config = enabled(config.clone()?)?;
        let command = command.unwrap_or_else(|| called.clone());
        let mut invocation = Invocation::parse(identity::family(called, cache)?, command)?;
        let cwd = working_directory()?;
        let source = absolute(&cwd, &invocation.source);
        fallback.source = source.display().to_string();
        let mut config = enabled(config.within(source.parent().unwrap_or(&source)).map_err(bad_setting)?)?;
        let place = Place::new(cwd, &source, &config.relocate);

        invocation.adjust(&config, &|question| identity::fails(question, cache))?;
        if let Some(cache) = cache.filter(|_| !probes::needs_identity(&invocation, &config))
            && let Err(declined) = probes::check(&invocation, as_bytes(&source), &config, cache)
        {
            fallback.runs = Runs::uncached(invocation, &config, called);
            return Err(declined);
        }
        let identity = match identity::identify(&invocation, &place.cwd, cache) {
            // nvcc's host compiler is a wrapper, which cannot be probed. It still gets the repairs and settings.
            Err(declined) if declined.reason == Reason::UnexplainedInput => {
                let _ = invocation.finish();
                fallback.runs = Runs::uncached(invocation, &Config { prefix: Vec::new(), ..config }, called);
                return Err(declined);
            }
            identity => identity?,
        };
        // A compile that is refused for the toolchain's flags still gets the settings below.
        let toolchain_flags = invocation.add_toolchain_flags(&identity.toolchain);
        if config.relocate != Relocate::Off {
            let may_link = cache.is_some() && invocation.hides_relative_paths() && invocation.response_files.is_empty();
            let has_links = may_link && place.link_anchors();
            if has_links {
                // Nothing has been read through them yet.
                started = Moment::now();
            }
            invocation.make_paths_relative(|path| {
                place.through_link(path).filter(|_| has_links).or_else(|| place.relative(path))
            });
            place.anchors.iter().try_for_each(|anchor| invocation.map_prefix(&identity.toolchain, anchor, b"."))?;
        }
        if config.vector_report && !invocation.is_build_system_probe(as_bytes(&source)) {
            invocation.report_vectors(&identity.toolchain)?;
        }
        let forced_header = crate::pch::force_header(&mut invocation, &identity.toolchain, &config, &source);
        if let Err(declined) = toolchain_flags.and(invocation.finish()) {
            fallback.runs = Runs::uncached(invocation, &Config { prefix: Vec::new(), ..config }, called);
            return Err(declined);
        }
        if !config.allows(Technique::Prefix) || !config.prefix.is_empty() && !prefix::can_take(&invocation, &place.cwd)
        {
            config.prefix.clear();
        }
        let relocated_pch = invocation.included_pch().filter(|_| config.relocate != Relocate::Off);
        let pch_recipe = relocated_pch.zip(cache).and_then(|(path, cache)| portable_digest(path, &place, cache));
        Ok(Self {
            pch_recipe,
            called: called.clone(),
            wrapper: None,
            invocation,
            config,
            identity,
            forced_header,
            place,
            source,
            started,
            is_in_background: false,
        })
    }

    pub fn dialect(&self) -> Dialect {
        self.invocation.dialect(&self.identity.toolchain)
    }

    pub fn exposure(&self) -> Exposure {
        if self.pch_recipe.is_some() { self.invocation.exposure_without_pch() } else { self.invocation.exposure() }
    }

    /// With `relocate`, the digest of a source that names the checkout only in its includes.
    pub fn portable_source(&self, cache: &Cache) -> Option<Digest> {
        if self.config.relocate == Relocate::Off {
            return None;
        }
        portable_digest(&self.invocation.source, &self.place, cache)
    }

    /// A prefix may load the time zone for its own log, or preprocess on another machine.
    pub fn clock(&self) -> Clock {
        if self.config.prefix.is_empty() { self.identity.toolchain.clock } else { Clock::Text }
    }

    pub fn refuse(self, declined: Declined) -> Refusal {
        let source = self.shown_source();
        Refusal { declined, source, runs: Runs::uncached(self.invocation, &self.config, &self.called) }
    }

    pub fn shown_source(&self) -> String {
        self.source.display().to_string()
    }

    pub fn absolute_output(&self) -> BString {
        crate::bytes::join(&self.place.cwd, &self.invocation.output)
    }

    pub fn source_bytes(&self) -> &[u8] {
        as_bytes(&self.source)
    }
}

fn bad_setting(error: anyhow::Error) -> Declined {
    Reason::BadSetting.with(format_args!("{error:#}"))
}

/// Goes by the settings for its source or, as for a link, by those for the working directory.
fn allows_repair(called: &Command, config: &Result<Config, Declined>, cache: Option<&Cache>) -> bool {
    let (Ok(config), Ok(cwd)) = (config, working_directory()) else { return false };
    let invocation = identity::family(called, cache).and_then(|family| Invocation::parse(family, called.clone()));
    let folder = absolute(&cwd, invocation.as_ref().map_or(b"", |invocation| split_path(&invocation.source).0));
    config.clone().within(&folder).is_ok_and(|config| config.repair && !config.disable)
}
