//! Compiles a miss on the farm. Whatever goes wrong there, it is then compiled here, in one of the local slots.

mod first;
mod inputs;
mod stay;
mod toolchain;
mod trip;
mod variables;

pub use first::FirstOfKind;
pub use stay::Stay;

use super::attempt::{Attempt, Compiled, Runner};
use super::pch::PchRunner;
use crate::bytes::as_path;
use crate::compiler::{Family, Role, objects};
use crate::farm::{Farm, first_line, take_idle_slot, wait_for_slot};
use crate::inputs::{Fact, Inputs};
use crate::journal::PassedOver;
use crate::launch::plan::{Compile, Plan};
use crate::launch::served::Served;
use crate::process::{Finished, defer_signals};
use crate::reason::Declined;
use crate::technique::Technique;
use bstr::ByteSlice;
use inputs::Prediction;
use toolchain::Travelling;
use trip::Trip;

pub struct FarmRunner<'a> {
    /// A PCH serves a compile wherever it runs.
    pch: PchRunner<'a>,
    compile: Compile<'a>,
    stay: Option<Stay>,
}

impl<'a> FarmRunner<'a> {
    pub fn new(compile: Compile<'a>) -> Self {
        Self { pch: PchRunner::new(compile), compile, stay: None }
    }

    fn run_on_farm(&mut self, attempt: &Attempt) -> Result<Compiled, Stay> {
        let compile @ Compile { plan, cache, .. } = self.compile;
        let farm = Farm::open(&plan.config, cache).map_err(|error| Stay::BadSetting(format!("{error:#}")))?;
        check_may_travel(plan)?;
        let residue = attempt.observer.predicted().ok_or(Stay::NeedsTrace)?;
        farm.check_not_paused()?;
        if take_idle_slot(&plan.config, &cache.store.folder) {
            return Err(Stay::IdleCore);
        }
        let toolchain = Travelling::find(&farm, compile, residue)?;
        let mut prediction = Prediction::new(compile, residue)?;
        loop {
            let (is_recalled, mut tree) = (prediction.is_recalled, toolchain.tree(plan, residue)?);
            prediction.add_to(&mut tree, compile)?;
            let (prints_alike, stay) = (toolchain.prints_alike, None.into());
            match self.make_trip(Trip { farm: &farm, attempt, residue, prints_alike, tree: tree.into(), stay }) {
                Err(stay) if is_recalled && stay.may_lack_input() => self.start_again(attempt),
                done => return done,
            }
            prediction = Prediction::by_preprocessor(compile)?;
        }
    }

    fn make_trip(&mut self, trip: Trip) -> Result<Compiled, Stay> {
        let (attempt, invocation) = (trip.attempt, &self.compile.plan.invocation);
        let compiled = match self.pch.run_through(attempt, &|command, files| trip.run_step(command, files)) {
            Some(compiled) => Ok(compiled),
            None => attempt.run(attempt.command(), &|command| trip.run_step(command, &[])),
        };
        if let Some(stay) = trip.stay.into_inner() {
            return Err(stay);
        }
        let mut compiled = compiled.map_err(Stay::Unvouched)?;
        let (_, inputs) = compiled.read.as_ref().map_err(|declined| Stay::Unvouched(declined.clone()))?;
        inputs::check(inputs, &mut trip.tree.into_inner(), !compiled.finished.is_silent())?;
        check_object(self.compile.plan, inputs)?;
        if let Some(path) = invocation.removed_file() {
            let _ = std::fs::remove_file(as_path(&path));
        }
        compiled.techniques.add(Technique::Farm);
        Ok(compiled)
    }

    fn start_again(&mut self, attempt: &Attempt) {
        attempt.remove_outputs();
        self.pch = PchRunner::new(self.compile);
    }
}

impl Runner for FarmRunner<'_> {
    fn run(&mut self, attempt: &Attempt) -> Result<Option<Compiled>, Declined> {
        match self.run_on_farm(attempt) {
            Ok(compiled) => return Ok(Some(compiled)),
            Err(stay) => self.stay = Some(stay),
        }
        log::debug!("it stays here: {:?}", self.stay);
        self.start_again(attempt);
        wait_for_slot(&self.compile.plan.config, &self.compile.cache.store.folder);
        // This fails after a signal, which must not start a local compile.
        defer_signals()?;
        self.pch.run(attempt)
    }

    fn learn(&mut self, finished: &Finished, inputs: Option<&Inputs>) {
        self.pch.learn(finished, inputs);
    }

    fn report(&self, compiled: &Compiled, served: &mut Served) {
        self.pch.report(compiled, served);
        let stay = match &self.stay {
            Some(Stay::Failed(_)) if !compiled.finished.status.success() => Some(&Stay::FailedHereToo),
            stay => stay.as_ref(),
        };
        served.passed_over.extend(stay.map(|stay| PassedOver::new(Technique::Farm, stay)));
    }
}

/// It goes by the command alone. The trial of the toolchain finds what a driver adds.
fn check_may_travel(Plan { invocation, called, .. }: &Plan) -> Result<(), Stay> {
    let is_known = match invocation.family {
        Family::Gcc | Family::Nvcc => true,
        Family::Clang => !invocation.language.has_device_passes(),
        Family::Hipcc | Family::Intel | Family::Nvhpc => false,
    };
    let is_set = |name| called.environment.get(name).is_some_and(|value| !value.is_empty());
    if !is_known {
        Err(Stay::OtherCompiler)
    } else if invocation.makes_pch() {
        Err(Stay::MakesPch)
    } else if invocation.values(Role::Target).any(|value| value.contains_str("native")) {
        Err(Stay::Native)
    } else if is_set("LD_PRELOAD") || is_set("LD_AUDIT") {
        Err(Stay::Preloads)
    } else {
        Ok(())
    }
}

/// clang writes things of the machine that it runs on into some objects.
fn check_object(Plan { invocation, .. }: &Plan, inputs: &Inputs) -> Result<(), Stay> {
    if invocation.family == Family::Clang && objects::has_time(&invocation.output) {
        return Err(Stay::Clock);
    }
    let flags = invocation.all_args().flat_map(|arg| &arg.words);
    let identities: Vec<Fact> = objects::identity_facts(flags, std::slice::from_ref(&invocation.output), &inputs.facts);
    if identities.is_empty() { Ok(()) } else { Err(Stay::NamesInodes) }
}

fn first_error(finished: &Finished) -> String {
    let mut lines = finished.stderr.lines();
    match lines.clone().find(|line| line.contains_str("error")).or(lines.next_back()) {
        Some(line) => first_line(line),
        None => finished.status.to_string(),
    }
}
