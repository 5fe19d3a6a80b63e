//! Turns a plan's steps into tasks, each with its shortcut.

use super::demand::Due;
use super::edits::Edits;
use super::front_end::{FrontEnd, Parsed};
use super::graph::{Stop, Task};
use super::host::HostCompile;
use super::module_id::ModuleId;
use super::pipeline::{MAKES_MODULE_ID, NvccStep, Pipeline, Tool};
use super::shortcuts::Obstacle;
use super::source::Source;
use super::{NvccCall, Report, listing, lock, ptxas, start, waiting};
use crate::bytes::as_path;
use crate::compiler::Clock;
use crate::process::Finished;
use crate::technique::Technique;
use bstr::BString;
use std::io;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

pub struct PipelineRun<'a> {
    call: &'a NvccCall<'a>,
    pipeline: &'a Pipeline,
    /// The ways to cut the source. There are none if its start cannot be reused.
    cuts: &'a [Source],
    host: Option<HostCompile<'a>>,
    module_id: Option<ModuleId<'a>>,
    /// There is one for each step.
    states: Vec<StepState<'a>>,
}

#[derive(Default)]
struct StepState<'a> {
    has_succeeded: AtomicBool,
    /// It is there for cudafe++ and cicc.
    front_end: Option<FrontEnd<'a>>,
    /// The run of a cicc beside cudafe++.
    early_run: Mutex<Option<Parsed>>,
    /// How a preprocessor got its text, if it printed nothing.
    preprocessed: Mutex<Option<Preprocessed<'a>>>,
}

enum Preprocessed<'a> {
    Whole,
    OnlyTailOf(&'a Source),
}

impl<'a> PipelineRun<'a> {
    pub fn new(call: &'a NvccCall<'a>, pipeline: &'a Pipeline, cuts: &'a [Source]) -> Self {
        let cudafe = pipeline.with_tool(Tool::Cudafe).next();
        let state = |step| StepState { front_end: FrontEnd::new(call, pipeline, step), ..StepState::default() };
        Self {
            call,
            pipeline,
            cuts,
            host: HostCompile::new(call, pipeline, cuts),
            module_id: cudafe.map(|(_, step)| ModuleId::new(call, step, cuts.iter().find(|it| !it.is_cut_in_header()))),
            states: pipeline.steps.iter().map(state).collect(),
        }
    }

    /// The tasks are in nvcc's order. Before cicc and the host compile comes a task that tries them early, and prints nothing.
    pub fn tasks(&self) -> Vec<Task<'_>> {
        let (mut tasks, mut task_of) = (Vec::new(), Vec::new());
        for (index, step) in self.pipeline.steps.iter().enumerate() {
            let tasks_of = |steps: &[usize]| steps.iter().map(|&step| task_of[step]).collect::<Vec<usize>>();
            let mut needs = tasks_of(&step.needs);
            if let Some(early_needs) = self.early_needs(step) {
                needs.push(tasks.len());
                let run = move |stop: &Stop| self.run_early(index, step, stop).map(|()| Finished::default());
                tasks.push(Task { needs: tasks_of(&early_needs), run: Box::new(run) });
            }
            let note =
                move |it: &Finished| self.states[index].has_succeeded.store(it.status.success(), Ordering::SeqCst);
            task_of.push(tasks.len());
            tasks.push(Task { needs, run: Box::new(move |stop| self.run(index, step, stop).inspect(note)) });
        }
        tasks
    }

    /// Ends the run, once its tasks have.
    pub fn finish(&self, mut edits: Edits) -> Report {
        let mut report = Report {
            host_pch: self.host.as_ref().and_then(HostCompile::used_pch),
            may_show_clock: true,
            ..Report::default()
        };
        if let Some(texts) = self.preprocessed_texts() {
            let invocation = self.call.invocation;
            report.may_show_clock = texts.iter().any(|text| Clock::Text.may_show_in(text));
            if invocation.depfile.is_none() {
                report.files = listing::files(&invocation.source, &texts, true).ok();
            }
        }
        // A pass that only lists the headers follows a compile that has learnt all there is.
        if !self.call.config.read_only && self.front_ends().next().is_some() {
            self.await_next_edit(&mut edits);
            report.due = self.learn(&edits);
        }
        report
    }

    /// The host's comes last, as in nvcc's depfile. `None` after a failure.
    fn preprocessed_texts(&self) -> Option<Vec<Vec<u8>>> {
        if !self.states.last()?.has_succeeded.load(Ordering::SeqCst) {
            return None;
        }
        let is_hosts =
            |index: &usize| self.pipeline.with_tool(Tool::Cudafe).any(|(_, step)| step.needs.contains(index));
        let mut passes = Vec::from_iter(self.pipeline.with_tool(Tool::Preprocessor));
        passes.sort_by_key(|(index, _)| is_hosts(index));
        passes.iter().map(|(_, step)| std::fs::read(as_path(&step.writes[0])).ok()).collect()
    }

    fn front_ends(&self) -> impl Iterator<Item = &FrontEnd<'a>> {
        self.states.iter().filter_map(|state| state.front_end.as_ref())
    }

    fn have_succeeded(&self, tool: Tool) -> bool {
        self.pipeline.with_tool(tool).all(|(index, _)| self.states[index].has_succeeded.load(Ordering::SeqCst))
    }

    /// Works out where the source is being edited, and starts the front ends on what comes before that.
    fn await_next_edit(&self, edits: &mut Edits) {
        // After an error in cudafe++, a later pass may not have run.
        let is_whole = |front_end: &&FrontEnd| self.states[front_end.preprocessor].has_succeeded.load(Ordering::SeqCst);
        let forecast = edits.update(&Vec::from_iter(self.front_ends().map(|it| Some(it).filter(is_whole)?.text())));
        if self.have_succeeded(Tool::Cudafe) {
            edits.module_id = self.module_id.as_ref().and_then(ModuleId::real);
        }
        edits.save(self.call);
        if forecast.is_being_edited || self.call.shortcuts.taken().has(Technique::NvccWaiting) {
            waiting::start(
                self.call,
                &Vec::from_iter(self.front_ends().zip(forecast.unchanged)),
                edits.module_id.as_ref(),
            );
        }
    }

    /// Notes what could have been reused of the text before the latest edit, and says what is now worth preparing.
    fn learn(&self, edits: &Edits) -> Due {
        self.module_id.iter().for_each(ModuleId::learn);
        self.host.iter().for_each(HostCompile::learn);
        let way = if edits.is_in_header { edits.header.as_slice() } else { &[] };
        let Some(source) = self.call.cut(way).ok().filter(|_| !self.cuts.is_empty()) else { return Due::default() };
        let mut start = None;
        for (index, step) in self.pipeline.with_tool(Tool::Preprocessor) {
            let is_wanted = match *lock(&self.states[index].preprocessed) {
                Some(Preprocessed::OnlyTailOf(other)) => other.way != way,
                Some(Preprocessed::Whole) => !source.tail_includes(),
                None => false,
            };
            if is_wanted && let Ok(pass) = start::Pass::new(self.call, index, step, &source) {
                start = start.or(pass.count_demand());
            }
        }
        let host_pch = self.host.as_ref().is_some_and(|host| host.count_demand(&source));
        if start.is_none() && !host_pch { Due::default() } else { Due { start, host_pch, way: way.to_vec() } }
    }

    fn early_needs(&self, step: &NvccStep) -> Option<Vec<usize>> {
        match step.tool {
            Tool::Cicc if !step.has(MAKES_MODULE_ID) => {
                let waits = self.module_id.as_ref()?.expects_process_id();
                let early = |&need: &usize| match &self.pipeline.steps[need] {
                    cudafe @ NvccStep { tool: Tool::Cudafe, .. } if waits => cudafe.needs.clone(),
                    NvccStep { tool: Tool::Cudafe, .. } => Vec::new(),
                    _ => vec![need],
                };
                Some(step.needs.iter().flat_map(early).collect())
            }
            Tool::HostCompiler => self.host.as_ref()?.early_needs(),
            _ => None,
        }
    }

    fn run_early(&self, index: usize, step: &NvccStep, stop: &Stop) -> io::Result<()> {
        // With one core, the step's turn has come by now.
        if self.have_succeeded(if step.tool == Tool::Cicc { Tool::Cudafe } else { Tool::Fatbinary }) {
            return Ok(());
        }
        let state = &self.states[index];
        if let (Some(cicc), Some(module_id)) = (&state.front_end, &self.module_id) {
            let parsed = match cicc.reuse(None, stop) {
                Some(parsed) => Some(parsed),
                None => module_id.run_early(step, &self.call.scratch.join(format!("module-id-{index}")))?,
            };
            *lock(&state.early_run) = parsed;
        } else if let (Tool::HostCompiler, Some(host)) = (step.tool, &self.host) {
            host.run_early();
        }
        Ok(())
    }

    fn run(&self, index: usize, step: &'a NvccStep, stop: &Stop) -> io::Result<Finished> {
        if let Some(front_end) = &self.states[index].front_end {
            return Ok(front_end.accept(self.parse(index, front_end, stop)?));
        }
        match (step.tool, &self.host) {
            (Tool::Preprocessor, _) if !self.cuts.is_empty() && self.call.may_use(Technique::NvccStart) => {
                self.preprocess(index, step)
            }
            (Tool::DepfileFilter, _) => self.write_depfile(step).map(|()| Finished::default()),
            (Tool::Ptxas, _) if index + 1 < self.pipeline.steps.len() && self.call.may_use(Technique::NvccCubin) => {
                ptxas::run(self.call, step, &self.pipeline.steps[step.needs[0]].writes[0])
            }
            (Tool::HostCompiler, Some(host)) => host.run(),
            (Tool::HostCompiler, None) => super::host::run_as_nvcc_does(self.call, step),
            _ => self.call.run_step(&step.command),
        }
    }

    fn preprocess(&self, index: usize, step: &'a NvccStep) -> io::Result<Finished> {
        let mut obstacles = Vec::new();
        for source in self.cuts {
            match start::Pass::new(self.call, index, step, source)?.run_on_tail() {
                Ok(finished) => {
                    self.call.shortcuts.take_one(Technique::NvccStart);
                    *lock(&self.states[index].preprocessed) = Some(Preprocessed::OnlyTailOf(source));
                    return Ok(finished);
                }
                Err(obstacle) => obstacles.push(obstacle),
            }
        }
        obstacles.into_iter().for_each(|obstacle: Obstacle| self.call.shortcuts.miss(Technique::NvccStart, obstacle));
        let finished = self.call.run_step(&step.command)?;
        if super::is_clean(&finished) {
            *lock(&self.states[index].preprocessed) = Some(Preprocessed::Whole);
        }
        Ok(finished)
    }

    fn parse(&self, index: usize, front_end: &FrontEnd, stop: &Stop) -> io::Result<Parsed> {
        let module_id =
            self.module_id.as_ref().filter(|_| front_end.given_module_id().is_some()).and_then(ModuleId::real);
        // An early run counts only with the id of cudafe++. The first external definition may depend on `__CUDA_ARCH__`.
        if let Some(early) = lock(&self.states[index].early_run).take() {
            let failed_before_id = matches!(early.finished.status.code(), Some(1 | 2)) && early.module_id.is_none();
            if failed_before_id || module_id.is_some() && early.module_id == module_id {
                return Ok(early);
            }
            if early.techniques.has(Technique::NvccWaiting) {
                self.call.shortcuts.miss(Technique::NvccWaiting, Obstacle::OtherModuleId);
            }
        }
        if let Some(parsed) = front_end.reuse(module_id.as_ref(), stop) {
            return Ok(parsed);
        }
        let finished = match &self.module_id {
            Some(id) if front_end.step.tool == Tool::Cudafe => id.run_cudafe()?,
            _ => self.call.run_step(&front_end.step.command)?,
        };
        Ok(Parsed::fresh(finished, module_id))
    }

    fn write_depfile(&self, step: &NvccStep) -> io::Result<()> {
        let invocation = self.call.invocation;
        let passes = step.needs.iter().map(|&need| std::fs::read(as_path(&self.pipeline.steps[need].writes[0])));
        let request = invocation.depfile.as_ref();
        let system_headers = request.is_none_or(|request| request.system_headers);
        let files = listing::files(&invocation.source, &passes.collect::<io::Result<Vec<_>>>()?, system_headers)?;
        let target =
            request.map_or(invocation.output.clone(), |request| BString::from(bstr::join(" ", &request.targets)));
        let text = listing::render(&target, &files, request.is_some_and(|request| request.phony));
        std::fs::write(as_path(&step.writes[0]), text)
    }
}
