//! Joins a plan to the `pch` room: in the foreground for a miss, in the background for a build.

use super::cache::Cache;
use super::call::Call;
use super::plan::Plan;
use crate::compiler::Invocation;
use crate::config::Config;
use crate::pch::{Compile, Directive, Prefix};
use crate::process::Command;
use anyhow::Context;
use bstr::BString;
use std::borrow::Cow;

/// A plan's invocation as a PCH sees it.
pub struct PchPlan<'a> {
    plan: &'a Plan,
    cache: &'a Cache,
    invocation: Cow<'a, Invocation>,
}

impl<'a> PchPlan<'a> {
    pub fn new(plan: &'a Plan, cache: &'a Cache) -> Self {
        let invocation = match plan.forced_header {
            Some(_) => Cow::Owned(plan.invocation.without_forced_include()),
            None => Cow::Borrowed(&plan.invocation),
        };
        Self { plan, cache, invocation }
    }

    pub fn compile(&self) -> Compile<'_> {
        let Plan { identity, config, place, .. } = self.plan;
        let Cache { store, stamps } = self.cache;
        Compile {
            invocation: &self.invocation,
            toolchain: &identity.toolchain,
            compiler: identity.digest,
            config,
            cwd: &place.cwd,
            store,
            stamps,
        }
    }

    /// What a PCH could hold for this compile, or why there can be none.
    pub fn prefix(&self) -> Result<Prefix, String> {
        match &self.plan.forced_header {
            Some(directive) => self.compile().forced_prefix(directive),
            None => self.compile().automatic_prefix(self.plan.source_bytes()),
        }
    }
}

/// The background job.
pub fn build_pch((called, prefix): &(Command, Prefix)) -> anyhow::Result<()> {
    let (plan, cache) = plan_again(called)?;
    let built = PchPlan::new(&plan, &cache).compile().build(prefix);
    cache.settle();
    built
}

/// For the compile `words`, and sources that start by including each `<name>`.
pub fn build_pch_of(words: &[BString], names: Vec<BString>) -> anyhow::Result<()> {
    let directives = names.into_iter().zip(1..).map(|(name, line)| Directive::angled(name, line)).collect();
    build_pch(&(Call::new(words).command, Prefix { directives, forced: false }))
}

/// A background job has the working directory and environment of the compile that started it.
pub fn plan_again(called: &Command) -> anyhow::Result<(Plan, Cache)> {
    let config = Config::load_outside_projects()?;
    let cache = Cache::open(&config).ok().context("the cache is unusable")?;
    let plan = Plan::new(called, Ok(config), Some(&cache)).ok().context("the compile is no longer cacheable")?;
    Ok((plan, cache))
}
