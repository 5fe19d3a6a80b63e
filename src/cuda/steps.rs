//! Turns a plan's steps into tasks, each with its shortcut.

use super::demand::Due;
use super::graph::Task;
use super::host::HostCompile;
use super::module_id::ModuleId;
use super::plan::{MAKES_MODULE_ID, Plan, Step, Tool};
use super::source::Source;
use super::{Compile, listing, ptxas, start};
use crate::bytes::as_path;
use crate::process::Finished;
use bstr::BString;
use std::io;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

pub struct Steps<'a> {
    compile: &'a Compile<'a>,
    plan: &'a Plan,
    source: Option<&'a Source>,
    host: Option<HostCompile<'a>>,
    module_id: Option<ModuleId<'a>>,
    /// For each step: whether it has succeeded.
    is_done: Vec<AtomicBool>,
    /// For each cicc: its run beside cudafe++.
    early_runs: Vec<Mutex<Option<Finished>>>,
    /// The passes that were preprocessed whole.
    unserved: Mutex<Vec<start::Pass<'a>>>,
}

impl<'a> Steps<'a> {
    pub fn new(compile: &'a Compile<'a>, plan: &'a Plan, source: Option<&'a Source>) -> Self {
        Self {
            compile,
            plan,
            source,
            host: source.and_then(|source| HostCompile::new(compile, plan, source)),
            module_id: plan.with_tool(Tool::Cudafe).next().map(|(_, step)| ModuleId::new(compile, step, source)),
            is_done: plan.steps.iter().map(|_| AtomicBool::new(false)).collect(),
            early_runs: plan.steps.iter().map(|_| Mutex::default()).collect(),
            unserved: Mutex::default(),
        }
    }

    /// In nvcc's order. Before cicc and the host compile comes a task that tries them early, and prints nothing.
    pub fn tasks(&self) -> Vec<Task<'_>> {
        let (mut tasks, mut task_of) = (Vec::new(), Vec::new());
        for (index, step) in self.plan.steps.iter().enumerate() {
            let tasks_of = |steps: &[usize]| steps.iter().map(|&step| task_of[step]).collect::<Vec<usize>>();
            let mut needs = tasks_of(&step.needs);
            if let Some(early_needs) = self.early_needs(step) {
                needs.push(tasks.len());
                let run = move || self.run_early(index, step).map(|()| Finished::default());
                tasks.push(Task { needs: tasks_of(&early_needs), run: Box::new(run) });
            }
            let note =
                move |finished: &Finished| self.is_done[index].store(finished.status.success(), Ordering::SeqCst);
            task_of.push(tasks.len());
            tasks.push(Task { needs, run: Box::new(move || self.run(index, step).inspect(note)) });
        }
        tasks
    }

    /// Notes what could have been reused, and says what is now worth preparing.
    pub fn learn(&self) -> Due {
        self.module_id.iter().for_each(ModuleId::learn);
        let passes = std::mem::take(&mut *self.unserved.lock().unwrap_or_else(PoisonError::into_inner));
        // A pass that only lists the headers follows a compile that has counted already.
        let compiles = self.plan.steps.last().is_some_and(|step| step.tool != Tool::DepfileFilter);
        let starts: Vec<_> = passes.iter().filter(|_| compiles).filter_map(start::Pass::count_demand).collect();
        Due { start: starts.into_iter().next(), host_pch: self.host.as_ref().is_some_and(HostCompile::learn) }
    }

    fn early_needs(&self, step: &Step) -> Option<Vec<usize>> {
        match step.tool {
            Tool::Cicc if !step.has(MAKES_MODULE_ID) => {
                let waits = self.module_id.as_ref()?.expects_process_id();
                let early = |&need: &usize| match &self.plan.steps[need] {
                    cudafe @ Step { tool: Tool::Cudafe, .. } if waits => cudafe.needs.clone(),
                    Step { tool: Tool::Cudafe, .. } => Vec::new(),
                    _ => vec![need],
                };
                Some(step.needs.iter().flat_map(early).collect())
            }
            Tool::HostCompiler => self.host.as_ref()?.early_needs(),
            _ => None,
        }
    }

    fn run_early(&self, index: usize, step: &Step) -> io::Result<()> {
        let awaited = if step.tool == Tool::Cicc { Tool::Cudafe } else { Tool::Fatbinary };
        // With one core, the step's turn has come by now.
        if self.plan.with_tool(awaited).all(|(index, _)| self.is_done[index].load(Ordering::SeqCst)) {
            return Ok(());
        }
        if let (Tool::HostCompiler, Some(host)) = (step.tool, &self.host) {
            host.run_early();
        } else if let Some(command) =
            self.module_id.as_ref().and_then(|id| id.early_command(step, &self.own_module_id(index)))
        {
            let finished = self.compile.run_step(&command)?;
            *self.early_runs[index].lock().unwrap_or_else(PoisonError::into_inner) = Some(finished);
        }
        Ok(())
    }

    fn own_module_id(&self, index: usize) -> PathBuf {
        self.compile.scratch.join(format!("module-id-{index}"))
    }

    fn run(&self, index: usize, step: &'a Step) -> io::Result<Finished> {
        match (step.tool, self.source, &self.host) {
            (Tool::Preprocessor, Some(source), _) => {
                self.preprocess(start::Pass::new(self.compile, index, step, source)?)
            }
            (Tool::DepfileFilter, ..) => self.write_depfile(step).map(|()| Finished::default()),
            (Tool::Cudafe, ..) => {
                self.module_id.as_ref().map_or_else(|| self.compile.run_step(&step.command), ModuleId::run_cudafe)
            }
            (Tool::Cicc, ..) => self.early_cicc(index).map_or_else(|| self.compile.run_step(&step.command), Ok),
            (Tool::Ptxas, ..) if self.compile.may_reuse() && index + 1 < self.plan.steps.len() => {
                ptxas::run(self.compile, step, &self.plan.steps[step.needs[0]].writes[0])
            }
            (Tool::HostCompiler, _, Some(host)) => host.run(),
            _ => self.compile.run_step(&step.command),
        }
    }

    fn preprocess(&self, pass: start::Pass<'a>) -> io::Result<Finished> {
        if let Some(finished) = pass.run_on_tail() {
            return Ok(finished);
        }
        let finished = pass.run_whole()?;
        if super::is_clean(&finished) {
            self.unserved.lock().unwrap_or_else(PoisonError::into_inner).push(pass);
        }
        Ok(finished)
    }

    /// The early run, unless its module id is not that of cudafe++. The first external definition may
    /// depend on `__CUDA_ARCH__`.
    fn early_cicc(&self, index: usize) -> Option<Finished> {
        let finished = self.early_runs[index].lock().unwrap_or_else(PoisonError::into_inner).take()?;
        let own = std::fs::read(self.own_module_id(index)).unwrap_or_default();
        let failed_before_id = matches!(finished.status.code(), Some(1 | 2)) && own.is_empty();
        (failed_before_id || self.module_id.as_ref()?.real()? == own).then_some(finished)
    }

    fn write_depfile(&self, step: &Step) -> io::Result<()> {
        let invocation = self.compile.invocation;
        let passes = step.needs.iter().map(|&need| std::fs::read(as_path(&self.plan.steps[need].writes[0])));
        let request = invocation.depfile.as_ref();
        let system_headers = request.is_none_or(|request| request.system_headers);
        let files = listing::files(&invocation.source, &passes.collect::<io::Result<Vec<_>>>()?, system_headers)?;
        let target =
            request.map_or(invocation.output.clone(), |request| BString::from(bstr::join(" ", &request.targets)));
        let text = listing::render(&target, &files, request.is_some_and(|request| request.phony));
        std::fs::write(as_path(&step.writes[0]), text)
    }
}
