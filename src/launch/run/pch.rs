//! Compiles a miss with a precompiled header, and asks for one for the next.

use super::attempt::{Attempt, Compiled, Runner};
use super::pch_builder::{request, request_pch};
use crate::cache::Cache;
use crate::compiler::Invocation;
use crate::config::PchMode;
use crate::inputs::Inputs;
use crate::journal::PchUse;
use crate::launch::plan::{self, Plan};
use crate::launch::served::Served;
use crate::pch::{Loaded, PchHistory, Prefix, Purpose, RunStep, Unit};
use crate::process::Finished;
use crate::reason::pch::{NoPch, Refusal};
use crate::reason::{Declined, Reason};
use crate::technique::Technique;
use bstr::BString;
use std::borrow::Cow;
use std::time::Instant;

/// The part that PCHs play in one miss.
pub struct PchRunner<'a> {
    plan: PchPlan<'a>,
    /// It is there once the settings and the flags have allowed a PCH.
    history: Option<PchHistory>,
    evidence: Evidence,
    loaded: Option<Loaded>,
    /// How much of the time that the PCH saved only paid for building it.
    repaid_ms: u64,
    why_not: Refusal,
}

/// The kind of PCH that this miss is evidence for.
enum Evidence {
    Nothing,
    Automatic(Vec<Prefix>),
    Broad,
}

impl<'a> PchRunner<'a> {
    pub fn new(compile: plan::Compile<'a>) -> Self {
        let (plan, why_not) = (PchPlan::new(compile.plan, compile.cache), NoPch::Prefix.into());
        Self { plan, history: None, evidence: Evidence::Nothing, loaded: None, repaid_ms: 0, why_not }
    }

    /// Does what `run` does, but has `run_step` run the compiler.
    pub fn run_through(&mut self, attempt: &Attempt, run_step: RunStep) -> Option<Compiled> {
        match self.compile(attempt, run_step) {
            Ok(compiled) => Some(compiled),
            Err(why_not) => {
                attempt.remove_outputs();
                self.why_not = why_not;
                None
            }
        }
    }

    /// Compiles with a PCH, or says why not.
    fn compile(&mut self, attempt: &Attempt, run_step: RunStep) -> Result<Compiled, Refusal> {
        let (pch, plan) = (self.plan.unit(), self.plan.plan);
        match &plan.forced_header {
            Some(_) if pch.invocation.forced_includes().next().is_some() => Err(NoPch::OwnForcedInclude.into()),
            Some(_) if !plan.config.allows(Technique::ForcedPch) => Err(NoPch::Off.into()),
            Some(_) => pch.check_possible(),
            None => pch.check_automatic(plan.source_bytes()),
        }?;
        let history = self.history.insert(PchHistory::load(&pch));
        let found = match (&plan.forced_header, plan.config.pch) {
            (Some(directive), _) => pch.find_or_build(&[Prefix::new(Purpose::Forced, [directive.clone()])], history)?,
            (None, _) if plan.config.allows(Technique::BroadPch) => {
                self.evidence = Evidence::Broad;
                let found = pch.find_broad()?;
                self.evidence = Evidence::Nothing;
                match pch.check_hoisting(&found, history) {
                    Ok(()) => found,
                    Err(why_not) => find_automatic(&pch, history, &mut self.evidence).map_err(|_| why_not)?,
                }
            }
            (None, _) => find_automatic(&pch, history, &mut self.evidence)?,
        };
        // Another PCH would not help a source that had to be compiled again.
        let evidence = std::mem::replace(&mut self.evidence, Evidence::Nothing);
        let started = Instant::now();
        let scan = |files: &[BString], forced: &[BString]| attempt.scan(files, forced);
        let compiled = pch.run_with_pch(&found, history, attempt.scratch(), &scan, run_step)?;
        let purpose = compiled.loaded.purpose();
        self.evidence = if purpose == Purpose::Broad { Evidence::Broad } else { evidence };
        (self.loaded, self.repaid_ms) = (Some(compiled.loaded), compiled.repaid_ms);
        // On a loaded machine the wall time says little about the work.
        let own_ms = started.elapsed().min(compiled.finished.cpu).as_millis() as u64;
        let mut techniques = attempt.techniques();
        techniques.add(match purpose {
            Purpose::Automatic => Technique::Pch,
            Purpose::Forced => Technique::ForcedPch,
            Purpose::Broad => Technique::BroadPch,
            Purpose::Generated => Technique::NvccPch,
        });
        Ok(Compiled {
            read: match compiled.finished.status.success() {
                true => Ok((compiled.listed, compiled.inputs)),
                false => Err(Reason::CompileFailed.into()),
            },
            finished: compiled.finished,
            written: attempt.written(),
            techniques,
            bare_ms: own_ms + compiled.saved_ms,
        })
    }
}

impl Runner for PchRunner<'_> {
    fn run(&mut self, attempt: &Attempt) -> Result<Option<Compiled>, Declined> {
        Ok(self.run_through(attempt, &|command, _| attempt.run_step(command)))
    }

    fn report(&self, compiled: &Compiled, served: &mut Served) {
        served.pch = Some(match &self.loaded {
            Some(loaded) => {
                served.bare_ms = compiled.bare_ms.saturating_sub(self.repaid_ms);
                PchUse::Used(loaded.name())
            }
            None => PchUse::Unused(self.why_not.clone()),
        });
    }

    /// It may start a builder.
    fn learn(&mut self, finished: &Finished, inputs: Option<&Inputs>) {
        let (pch, PchPlan { plan, .. }) = (self.plan.unit(), &self.plan);
        let Some(mut history) = self.history.take() else { return };
        let before = history.clone();
        if self.loaded.is_none() {
            history.note_bare_compile(finished);
            history.save(&pch);
        }
        let cpu_ms = finished.cpu.as_millis() as u64;
        if let Some(inputs) = inputs.filter(|_| plan.config.pch == PchMode::Broad) {
            pch.count_warnings(inputs, &finished.stderr);
        }
        match (&self.evidence, inputs) {
            (Evidence::Broad, Some(inputs)) if finished.is_silent() => {
                pch.observe_broad(inputs, cpu_ms, self.loaded.as_ref())
            }
            (Evidence::Automatic(choices), Some(inputs)) if plan.config.pch != PchMode::Eager => {
                if let Some(due) = pch.observe(choices, &before, inputs, cpu_ms, self.loaded.as_ref()) {
                    request_pch(&pch, request(plan, due));
                }
            }
            _ => {}
        }
    }
}

fn find_automatic(pch: &Unit, history: &mut PchHistory, evidence: &mut Evidence) -> Result<crate::pch::Match, Refusal> {
    pch.check_exact()?;
    let choices = pch.choices()?;
    let found = pch.find_or_build(&choices, history);
    *evidence = Evidence::Automatic(choices);
    found
}

/// A plan's invocation as a PCH sees it.
pub(super) struct PchPlan<'a> {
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

    pub fn unit(&self) -> Unit<'_> {
        let Plan { identity, config, place, .. } = self.plan;
        Unit {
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
