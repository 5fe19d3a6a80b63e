//! All that a miss and a hit know of precompiled headers, and the background job that builds one.

use super::call::Call;
use super::plan::Plan;
use crate::cache::Cache;
use crate::compiler::Invocation;
use crate::config::{Config, PchMode};
use crate::inputs::Inputs;
use crate::pch::{Compile, Directive, Loaded, PchHistory, Prefix, Purpose, Scan};
use crate::process::{Command, Finished, Job, wait_for_idle_core};
use crate::reason::{Declined, Reason};
use bstr::BString;
use std::borrow::Cow;
use std::path::Path;
use std::time::{Duration, Instant};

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
    /// It is there once the settings and the flags have allowed a PCH.
    history: Option<PchHistory>,
    wish: Wish,
    loaded: Option<Loaded>,
    repaid_ms: u64,
}

/// The kind of PCH that this miss is evidence for.
enum Wish {
    Nothing,
    Automatic(Vec<Prefix>),
    Broad,
}

impl<'a> PchMiss<'a> {
    pub fn new(plan: &'a Plan, cache: &'a Cache) -> Self {
        Self { plan: PchPlan::new(plan, cache), history: None, wish: Wish::Nothing, loaded: None, repaid_ms: 0 }
    }

    /// Compiles with a PCH, or says why not. The caller then removes any outputs and compiles without.
    pub fn compile(&mut self, scratch: &Path, scan: Scan) -> Result<PchCompile, String> {
        let (pch, plan) = (self.plan.compile(), self.plan.plan);
        match &plan.forced_header {
            Some(_) if pch.invocation.forced_includes().next().is_some() => {
                Err("it has a forced include of its own".into())
            }
            Some(_) => pch.check_possible(),
            None => pch.check_automatic(plan.source_bytes()),
        }?;
        let history = self.history.insert(PchHistory::load(&pch));
        let found = match (&plan.forced_header, plan.config.pch) {
            (Some(directive), _) => pch.find_or_build(&[Prefix::new(Purpose::Forced, [directive.clone()])])?,
            (None, PchMode::Broad) => {
                self.wish = Wish::Broad;
                let found = pch.find_broad()?;
                self.wish = Wish::Nothing;
                match pch.check_hoisting(&found, history) {
                    Ok(()) => found,
                    Err(why_not) => find_automatic(&pch, &mut self.wish).map_err(|_| why_not)?,
                }
            }
            (None, _) => find_automatic(&pch, &mut self.wish)?,
        };
        // Another PCH would not help a source that had to be compiled again.
        let wish = std::mem::replace(&mut self.wish, Wish::Nothing);
        let started = Instant::now();
        let compiled = pch.run_with_pch(&found, history, scratch, scan)?;
        let (name, purpose) = (compiled.loaded.name(), compiled.loaded.purpose());
        self.wish = if purpose == Purpose::Broad { Wish::Broad } else { wish };
        (self.loaded, self.repaid_ms) = (Some(compiled.loaded), compiled.repaid_ms);
        // On a loaded machine the wall time says little about the work.
        let own_ms = started.elapsed().min(compiled.finished.cpu).as_millis() as u64;
        Ok(PchCompile {
            read: match compiled.finished.status.success() {
                true => Ok((compiled.listed, compiled.inputs)),
                false => Err(Reason::CompileFailed.into()),
            },
            finished: compiled.finished,
            kind: match purpose {
                Purpose::Automatic => PchKind::AUTOMATIC,
                Purpose::Forced => PchKind::NONE,
                Purpose::Broad => PchKind::BROAD,
            },
            name,
            bare_ms: own_ms + compiled.saved_ms,
        })
    }

    /// How much of the time that `compile` saved only paid for building the PCH.
    pub fn repaid_ms(&self) -> u64 {
        self.repaid_ms
    }

    /// Ends every miss in a cache that can be written, with or without a PCH. `inputs` are there if
    /// the result was stored. It may start a builder.
    pub fn learn(self, finished: &Finished, inputs: Option<&Inputs>) {
        let (pch, PchPlan { plan, cache, .. }) = (self.plan.compile(), &self.plan);
        let Some(mut history) = self.history else { return };
        let is_rebuild = history.has_compiled();
        if self.loaded.is_none() && finished.status.success() {
            history.note_bare_compile(finished);
            history.save(&pch);
        }
        let cpu_ms = finished.cpu.as_millis() as u64;
        if let Some(inputs) = inputs.filter(|_| plan.config.pch == PchMode::Broad) {
            pch.observe_noise(inputs, &finished.stderr);
        }
        match (&self.wish, inputs) {
            (Wish::Broad, Some(inputs)) if finished.is_silent() => {
                pch.observe_broad(inputs, cpu_ms, self.loaded.as_ref())
            }
            (Wish::Automatic(choices), Some(inputs)) if plan.config.pch != PchMode::Eager => {
                let is_idle = cache.store.folder.lock(&format!("job-{}-0", BuildPch::NAME), Duration::ZERO).is_some();
                let due = pch.observe(choices, inputs, cpu_ms, self.loaded.as_ref(), is_idle);
                if !due.is_empty() {
                    BuildPch { called: plan.called.clone(), choices: due, can_wait: is_rebuild }.start(&pch, cache);
                }
            }
            _ => {}
        }
    }
}

fn find_automatic(pch: &Compile, wish: &mut Wish) -> Result<crate::pch::Match, String> {
    let choices = pch.choices()?;
    let found = pch.find_or_build(&choices);
    *wish = Wish::Automatic(choices);
    found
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
        Compile {
            invocation: &self.invocation,
            toolchain: &identity.toolchain,
            compiler: identity.digest,
            config,
            cwd: &place.cwd,
            cache: self.cache,
            built_in_folders: Default::default(),
        }
    }
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct BuildPch {
    called: Command,
    /// The last that is safe gets the PCH.
    choices: Vec<Prefix>,
    /// It is for the next edit, and the running build would hardly gain from it.
    can_wait: bool,
}

impl BuildPch {
    /// If the last builder was killed, as when a container ends with its compile, this compile builds.
    fn start(self, pch: &Compile, cache: &Cache) {
        if pch.note_builder(true) {
            let _ = pch.build(&self.choices);
            pch.note_builder(false);
        } else if !cache.detach(&self) {
            pch.note_builder(false);
        }
    }

    /// For the compile `words`, and sources that start by including each `<name>`.
    pub fn of_headers(words: &[BString], names: Vec<BString>) -> Option<Self> {
        let first = |count| Prefix::new(Purpose::Automatic, names[..count].iter().cloned().map(Directive::angled));
        Some(Self {
            called: Call::new(words).ok()?.command,
            choices: (1..=names.len()).map(first).collect(),
            can_wait: false,
        })
    }
}

impl Job for BuildPch {
    const NAME: &str = "pch";

    fn run(self) -> anyhow::Result<()> {
        if self.can_wait {
            wait_for_idle_core(Duration::from_secs(15));
        }
        let (plan, cache) = Plan::again(&self.called)?;
        let pch_plan = PchPlan::new(&plan, &cache);
        let pch = pch_plan.compile();
        let built = pch
            .check_automatic(plan.source_bytes())
            .map_err(anyhow::Error::msg)
            .and_then(|()| pch.build(&self.choices));
        pch.note_builder(false);
        cache.settle();
        built
    }
}
