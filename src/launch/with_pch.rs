//! All that a miss and a hit know of precompiled headers, and the background job that builds one.

use super::call::Call;
use super::plan::Plan;
use crate::cache::Cache;
use crate::compiler::Invocation;
use crate::config::{Config, PchMode};
use crate::inputs::Inputs;
use crate::pch::{Compile, Directive, PchHistory, Prefix};
use crate::process::{Command, Finished, Job};
use crate::reason::Declined;
use bstr::BString;
use std::borrow::Cow;
use std::path::Path;
use std::time::Instant;

/// Which kind of PCH a result was made with. Manifests store the number, and results of different
/// kinds must not replace each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct PchKind(pub u8);

impl PchKind {
    /// Also stands for `pch_header`, whose `-include` is in the key.
    pub const NONE: Self = Self(0);
    /// The number 1 was an automatic PCH under rules that let wrong results through. It is never served.
    const AUTOMATIC: Self = Self(2);
    const BROAD: Self = Self(3);

    /// Whether a stored result of this kind may be served under these settings.
    pub fn may_be_served(self, config: &Config) -> bool {
        match self {
            Self::NONE => true,
            Self::AUTOMATIC => crate::pch::automatic_is_allowed(config),
            Self::BROAD => crate::pch::automatic_is_allowed(config) && config.pch == PchMode::Broad,
            _ => false,
        }
    }
}

/// Finds the facts of a compile from the files that it listed. The second argument names headers
/// that were forced in before the command line's own, as by `-include`.
pub type Scan<'a> = &'a dyn Fn(&[BString], &[BString]) -> Result<Inputs, Declined>;

/// A compile that ran with a PCH. It may have failed. Its outputs and its depfile are written, and
/// its messages are the bare compiler's and not printed yet.
pub struct PchCompile {
    pub finished: Finished,
    /// The depfile's prerequisites and the facts, or why the result cannot be stored.
    pub read: Result<(Vec<BString>, Inputs), Declined>,
    pub kind: PchKind,
    /// The PCH's name, for the journal.
    pub name: String,
    /// What the bare compiler would have taken. It leaves out any time spent building the PCH.
    pub bare_ms: u64,
}

/// The part that PCHs play in one miss.
pub struct PchMiss<'a> {
    plan: PchPlan<'a>,
    prefix: Result<Prefix, String>,
    history: PchHistory,
    /// How many directives came from a PCH.
    loaded: usize,
}

impl<'a> PchMiss<'a> {
    pub fn new(plan: &'a Plan, cache: &'a Cache) -> Self {
        let plan = PchPlan::new(plan, cache);
        let prefix = plan.prefix();
        let history = if prefix.is_ok() { PchHistory::load(&plan.compile()) } else { PchHistory::default() };
        Self { plan, prefix, history, loaded: 0 }
    }

    /// Compiles with a PCH, or says why not. The caller then removes any outputs and compiles without.
    pub fn compile(&mut self, scratch: &Path, scan: Scan) -> Result<PchCompile, String> {
        let (pch, prefix) = (self.plan.compile(), self.prefix.as_ref()?);
        let started = Instant::now();
        let loaded = pch.run_with_pch(prefix, &mut self.history, scratch)?;
        let bare_ms = started.elapsed().as_millis() as u64 + loaded.saved_ms;
        let inputs = scan(&loaded.listed, &[]);
        if let Ok(inputs) = &inputs {
            pch.confirm(&loaded, inputs, &mut self.history)?;
        }
        self.loaded = loaded.length;
        Ok(PchCompile {
            finished: loaded.finished,
            read: inputs.map(|inputs| (loaded.listed, inputs)),
            kind: if prefix.forced { PchKind::NONE } else { PchKind::AUTOMATIC },
            name: loaded.name,
            bare_ms,
        })
    }

    /// Ends every miss in a cache that can be written, with or without a PCH. `inputs` are there if
    /// the result was stored. It may start a builder in the background.
    pub fn learn(mut self, finished: &Finished, inputs: Option<&Inputs>) {
        let (pch, PchPlan { plan, cache, .. }) = (self.plan.compile(), &self.plan);
        let Ok(prefix) = &self.prefix else { return };
        if self.loaded == 0 && finished.status.success() {
            self.history.note_bare_compile(finished);
        }
        self.history.save(&pch);
        let wants_one = !prefix.forced && plan.config.pch == PchMode::Auto && self.history.avoid.is_none();
        let cpu_ms = finished.cpu.as_millis() as u64;
        if let Some(due) = inputs.filter(|_| wants_one).and_then(|it| pch.observe(prefix, it, cpu_ms, self.loaded)) {
            cache.detach(&BuildPch { called: plan.called.clone(), prefix: due });
        }
    }
}

/// A plan's invocation as a PCH sees it.
struct PchPlan<'a> {
    plan: &'a Plan,
    cache: &'a Cache,
    invocation: Cow<'a, Invocation>,
}

impl<'a> PchPlan<'a> {
    fn new(plan: &'a Plan, cache: &'a Cache) -> Self {
        let invocation = match plan.forced_header {
            Some(_) => Cow::Owned(plan.invocation.without_forced_include()),
            None => Cow::Borrowed(&plan.invocation),
        };
        Self { plan, cache, invocation }
    }

    fn compile(&self) -> Compile<'_> {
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
    fn prefix(&self) -> Result<Prefix, String> {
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
