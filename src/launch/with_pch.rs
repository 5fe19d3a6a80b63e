//! Joins a plan to the `pch` module: in the foreground for a miss, in the background for a build.

use super::call::Call;
use super::plan::Plan;
use crate::cache::Cache;
use crate::compiler::Invocation;
use crate::pch::{Compile, Directive, Prefix};
use crate::process::{Command, Job};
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

#[derive(serde::Serialize, serde::Deserialize)]
pub struct BuildPch {
    pub(super) called: Command,
    pub(super) prefix: Prefix,
}

impl BuildPch {
    /// For the compile `words`, and sources that start by including each `<name>`.
    pub fn of_headers(words: &[BString], names: Vec<BString>) -> Option<Self> {
        let directives = names.into_iter().zip(1..).map(|(name, line)| Directive::angled(name, line)).collect();
        Some(Self { called: Call::new(words).ok()?.command, prefix: Prefix { directives, forced: false } })
    }
}

impl Job for BuildPch {
    const NAME: &str = "pch";

    fn run(self) -> anyhow::Result<()> {
        let (plan, cache) = Plan::again(&self.called)?;
        let built = PchPlan::new(&plan, &cache).compile().build(&self.prefix);
        cache.settle();
        built
    }
}
