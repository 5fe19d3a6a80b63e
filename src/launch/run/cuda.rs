//! Joins a plan to the `cuda` module: in the foreground for a miss, and in the background to prepare the next.

use super::attempt::{Attempt, Compiled, Runner};
use crate::action::{Hit, Manifest, Results};
use crate::bytes::as_bytes;
use crate::cache::Cache;
use crate::config::{Config, PchMode};
use crate::cuda::{Due, Elsewhere, NvccCall, Report, Shortcuts, Tools, render_depfile, runs_steps};
use crate::digest::{Digest, Hasher};
use crate::journal::PchUse;
use crate::launch::observe::check_pasted_clock;
use crate::launch::plan::prefix::with_prefix;
use crate::launch::plan::{Compile, Plan};
use crate::launch::remote;
use crate::launch::served::Served;
use crate::pch::{Catalogue, Pch};
use crate::process::{Command, Finished, Job, survive};
use crate::reason::Declined;
use crate::technique::Technique;
use std::cell::RefCell;
use std::path::Path;

#[derive(Default)]
pub struct CudaRunner {
    shortcuts: Shortcuts,
    /// The PCH of the host's code, if one was used.
    host_pch: Option<Digest>,
}

impl Runner for CudaRunner {
    fn run(&mut self, attempt: &Attempt) -> Result<Option<Compiled>, Declined> {
        let Compile { plan, cache, .. } = attempt.compile;
        if !runs_steps(&plan.invocation, &plan.config) {
            return Ok(None);
        }
        let tools = attempt.observer.predicted().and_then(|facts| postcard::to_stdvec(facts).ok());
        let tools = tools.map(|facts| Tools {
            all: Hasher::new("tools").add(plan.identity.digest).add(&facts).finish(),
            residue: Digest::of(&facts),
        });
        let config = without_prefix(plan);
        let call = nvcc_call(plan, &config, cache, attempt.scratch(), tools, &self.shortcuts);
        // A compile may be followed by a second call of nvcc, which lists the headers.
        let reports = RefCell::new(Vec::<Report>::new());
        let listing = attempt.scratch().join("listing");
        let lists_headers = plan.invocation.list_command(as_bytes(&listing));
        let mut compiled = attempt.run(attempt.command(), &|command| {
            if *command == lists_headers && plan.invocation.depfile.is_none() {
                let reports = reports.borrow();
                let Some(files) = reports.last().and_then(|report| report.files.as_ref()) else {
                    return attempt.run_step(command);
                };
                return std::fs::write(&listing, render_depfile(b"listing", files, false))
                    .map(|()| Finished::default());
            }
            let Some((finished, report)) = call.run(command)? else { return self.run_nvcc(attempt, command) };
            reports.borrow_mut().push(report);
            Ok(finished)
        })?;
        for report in reports.into_inner() {
            if report.may_show_clock
                && let Ok((_, inputs)) = &compiled.read
                && let Err(declined) = check_pasted_clock(attempt.compile, inputs)
            {
                compiled.read = Err(declined);
            }
            if let Some((file, saved_ms)) = report.host_pch {
                self.host_pch = Some(file);
                self.shortcuts.save_ms(saved_ms);
                if !plan.config.read_only {
                    Catalogue::amend(&cache.store, file, |pch| {
                        (pch.uses, pch.saved_ms) = (pch.uses + 1, pch.saved_ms + saved_ms)
                    });
                }
            }
            PrepareCuda { called: plan.called.clone(), tools, due: report.due }.start(plan, cache);
        }
        compiled.techniques.extend(&self.shortcuts.taken());
        compiled.bare_ms += self.shortcuts.saved_ms();
        Ok(Some(compiled))
    }

    fn report(&self, compiled: &Compiled, served: &mut Served) {
        served.passed_over.extend(self.shortcuts.passed_over());
        if self.shortcuts.taken().has(Technique::NvccSteps) {
            served.pch = self.host_pch.map(|file| PchUse::Used(Pch { file, ..Pch::default() }.name()));
            served.bare_ms = if self.shortcuts.saved_ms() > 0 { compiled.bare_ms } else { 0 };
        }
    }
}

impl CudaRunner {
    fn run_nvcc(&self, attempt: &Attempt, command: &Command) -> std::io::Result<Finished> {
        let Some(behind) = attempt.compile.plan.behind_prefix(command) else { return attempt.run_step(command) };
        self.shortcuts.take_one(Technique::Prefix);
        attempt.run_step(&behind)
    }
}

/// The key of a step rests on the variables that the toolchain names, and whoever saw it could test guesses at them.
impl Elsewhere for Plan {
    fn look_up(&self, results: Results) -> Option<Hit> {
        if self.identity.toolchain.variables.is_empty() { remote::look_up(results) } else { None }
    }

    fn share(&self, manifest: &Manifest, results: Results) {
        if self.identity.toolchain.variables.is_empty() {
            remote::share(manifest, results);
        }
    }

    fn behind_prefix(&self, command: &Command) -> Option<Command> {
        if self.config.prefix.is_empty() { None } else { Some(with_prefix(&self.config, command.clone())) }
    }
}

/// A step with a shortcut runs here, so that `prefix` does not rule out its PCH.
fn without_prefix(plan: &Plan) -> Config {
    Config { prefix: Vec::new(), ..plan.config.clone() }
}

fn nvcc_call<'a>(
    plan: &'a Plan,
    config: &'a Config,
    cache: &'a Cache,
    scratch: &'a Path,
    tools: Option<Tools>,
    shortcuts: &'a Shortcuts,
) -> NvccCall<'a> {
    let (invocation, toolchain, cwd) = (&plan.invocation, &plan.identity.toolchain, &plan.place.cwd);
    NvccCall { invocation, toolchain, tools, config, cache, cwd, scratch, elsewhere: plan, shortcuts }
}

#[derive(serde::Serialize, serde::Deserialize)]
pub struct PrepareCuda {
    called: Command,
    tools: Option<Tools>,
    due: Due,
}

impl PrepareCuda {
    fn start(&self, plan: &Plan, cache: &Cache) {
        if self.due == Due::default() {
            return;
        }
        if plan.config.pch == PchMode::Eager {
            survive(|| self.prepare(plan, cache).inspect_err(|error| log::debug!("nothing is prepared: {error:#}")));
        } else {
            cache.detach(self);
        }
    }

    fn prepare(&self, plan: &Plan, cache: &Cache) -> anyhow::Result<()> {
        let scratch = cache.store.folder.scratch()?;
        let (config, shortcuts) = (without_prefix(plan), Shortcuts::default());
        nvcc_call(plan, &config, cache, scratch.path(), self.tools, &shortcuts).prepare(&self.due, plan.started)
    }
}

impl Job for PrepareCuda {
    const NAME: &str = "cuda";
    const TIME_LIMIT_SECONDS: u32 = 600;

    fn run(self) -> anyhow::Result<()> {
        let (plan, cache) = Plan::again(&self.called)?;
        plan.started.wait_until_past();
        let prepared = self.prepare(&plan, &cache);
        cache.settle();
        prepared
    }
}
