//! Follows a traced program and its children to their end.

use super::calls::{self, Logged, Named, Watched};
use super::log::{Answer, Caller, Gap, Shortage, Use};
use super::recorder::{Recorder, site_of};
use super::start::{start, wait};
use super::tracee::{Registers, Stop, Tracee};
use super::{Ended, Streams, Tracer};
use crate::bytes::{as_bytes, split_path};
use crate::inputs::programs::is_toolchain;
use crate::inputs::{Access, is_known_tool};
use crate::process::{Collector, Command, forward_to, interrupted};
use bstr::{BString, ByteSlice};
use foldhash::{HashMap, HashSet};
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};
use std::io;
use std::ops::Range;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

/// A program that outlives the first by more than this is a daemon. mold, for one, cleans up in the background.
const STRAGGLER_TIME: Duration = Duration::from_millis(500);

pub fn run(tracer: &Tracer, command: &Command, streams: Streams) -> io::Result<Ended> {
    let home = if command.folder.is_empty() { as_bytes(&std::env::current_dir()?).into() } else { BString::default() };
    let _pinned = if tracer.shares_core { Pinned::to_this_core() } else { None };
    let watched = Watched { printing: streams.collector.keeps_order, results: tracer.checks_results };
    let (alive, processes, recorders, calls, ended) = Default::default();
    let collector = streams.collector;
    let mut tree =
        ProcessTree { tracer, collector, watched, home, alive, ended, processes, recorders, calls, has_started: false };
    tracer.trace().has_checked_results = watched.results;
    let (status, cpu) = start(command, &streams, watched, |root| {
        tree.follow(root).inspect_err(|_| tree.alive.iter().for_each(|tracee| tracee.kill()))
    })??;
    // A driver that is killed leaves its compiler running, which says nothing about the next.
    if tree.outlast_stragglers() && status.code().is_some() {
        tracer.trace().gap = Some(Gap::Daemon);
    }
    match &tracer.trace().gap {
        _ if !tree.has_started => Err(io::Error::other("the program did not start")),
        // What it read from there is gone, so it cannot run again.
        Some(Gap::Descriptor(_)) => Ok((status, cpu)),
        // Being traced may be what made it fail.
        Some(gap) if gap.disturbs_programs() || !status.success() => Err(io::Error::other(gap.to_string())),
        _ => Ok((status, cpu)),
    }
}

/// While this lives, our thread and the programs that it starts stay on one core. It holds the cores allowed before.
struct Pinned(CpuSet);

impl Pinned {
    fn to_this_core() -> Option<Self> {
        let (allowed, mut one) = (sched_getaffinity(None).ok()?, CpuSet::new());
        one.set(sched_getcpu());
        sched_setaffinity(None, &one).ok().map(|()| Self(allowed))
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        let _ = sched_setaffinity(None, &self.0);
    }
}

/// A program and all that it starts.
struct ProcessTree<'a> {
    tracer: &'a Tracer,
    collector: &'a Collector,
    watched: Watched,
    /// Paths that are relative to this folder stay so.
    home: BString,
    alive: HashSet<Tracee>,
    /// A child may come and go before its parent is seen to start it.
    ended: HashSet<Tracee>,
    processes: HashMap<Tracee, Process>,
    recorders: HashMap<Tracee, Recorder>,
    /// The call whose result each tracee will stop for, with the paths that it names.
    calls: HashMap<Tracee, (u64, Vec<Named>)>,
    has_started: bool,
}

#[derive(Clone, Default)]
struct Process {
    program: BString,
    /// Where the dynamic loader lies in its memory.
    loader: Range<u64>,
}

impl Process {
    fn new(tracee: Tracee, mappings: &[(Range<u64>, BString)]) -> Self {
        let program = tracee.link("exe").unwrap_or_default();
        let is_loader = |file: &BString| split_path(file).1.starts_with(b"ld-") && *file != program;
        let parts = mappings.iter().filter(|(_, file)| is_loader(file)).map(|(range, _)| range.clone());
        let loader = parts.reduce(|first, last| first.start..last.end).unwrap_or_default();
        Self { program, loader }
    }
}

/// The files in a process's memory, and where each part of them lies.
fn mappings(tracee: Tracee) -> Vec<(Range<u64>, BString)> {
    let parse = |line: &[u8]| {
        let address = |n| u64::from_str_radix(line.split(|byte| b"- ".contains(byte)).nth(n)?.to_str().ok()?, 16).ok();
        Some((address(0)?..address(1)?, line[line.find_byte(b'/')?..].into()))
    };
    tracee.read_file("maps").unwrap_or_default().lines().filter_map(parse).collect()
}

impl ProcessTree<'_> {
    fn follow(&mut self, root: Tracee) -> io::Result<Ended> {
        self.alive.insert(root);
        self.processes.insert(root, Process::default());
        self.handle(root, Stop::Call);
        let mut has_forwarded = false;
        loop {
            if interrupted() && !std::mem::replace(&mut has_forwarded, true) {
                forward_to(root.0);
            }
            match wait(-1, 0)? {
                Some((tracee, Stop::Ended(status), cpu)) if tracee == root => {
                    self.alive.remove(&root);
                    self.tracer.trace().note_exit(status);
                    return Ok((status, cpu));
                }
                Some((tracee, stop, _)) => self.handle(tracee, stop),
                None => has_forwarded = false,
            }
        }
    }

    /// With the filter on and no tracer, a program could open no file. So none may stay behind. Returns whether any
    /// had to be killed.
    fn outlast_stragglers(&mut self) -> bool {
        let deadline = Instant::now() + STRAGGLER_TIME;
        while !self.alive.is_empty() && Instant::now() < deadline {
            match wait(-1, libc::WNOHANG) {
                Ok(Some((tracee, stop, _))) => self.handle(tracee, stop),
                Ok(None) => std::thread::sleep(Duration::from_micros(200)),
                Err(_) => return false,
            }
        }
        self.alive.iter().for_each(|straggler| straggler.kill());
        !self.alive.is_empty()
    }

    fn handle(&mut self, tracee: Tracee, stop: Stop) {
        let mut signal_to_deliver = 0;
        match stop {
            Stop::Ended(status) => return self.note_end(tracee, status),
            Stop::Exec => self.note_exec(tracee),
            Stop::Call => {
                let outcome = self.note_call(tracee);
                if self.unless_gap(outcome) == Some(Next::StopAtResult) {
                    return tracee.resume_until_result();
                }
            }
            Stop::Result => self.check_result(tracee),
            Stop::Fork => self.note_fork(tracee),
            Stop::Signal(signal) => {
                // Programs catch these, which a full disk or stack causes, and then exit as after any error.
                if [libc::SIGBUS, libc::SIGSEGV, libc::SIGXCPU, libc::SIGXFSZ].contains(&signal) {
                    self.tracer.trace().shortage = Some(Shortage::Killed(ExitStatus::from_raw(signal)));
                }
                self.stop_patching(tracee);
                // It may end the process, and its log with it.
                self.read_logs(tracee);
                signal_to_deliver = signal;
            }
            Stop::Other => _ = self.alive.insert(tracee),
        }
        tracee.resume(signal_to_deliver);
    }

    fn unless_gap<T>(&self, outcome: Result<T, Gap>) -> Option<T> {
        match outcome {
            Ok(value) => return Some(value),
            // It was killed while it was stopped.
            Err(Gap::Unreadable(error)) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(gap) => _ = self.tracer.trace().gap.get_or_insert(gap),
        }
        None
    }

    fn stop_patching(&mut self, tracee: Tracee) {
        if let Some(recorder) = self.recorders.get_mut(&tracee) {
            recorder.stop_patching();
        }
    }

    fn note_fork(&mut self, parent: Tracee) {
        self.stop_patching(parent);
        let Some(child) = parent.new_child().filter(|child| !self.ended.contains(child)) else { return };
        // A new child may not be seen until its parent has ended.
        self.alive.insert(child);
        if let Some(process) = self.processes.get(&parent).cloned() {
            self.processes.entry(child).or_insert(process);
        }
    }

    fn note_end(&mut self, tracee: Tracee, status: ExitStatus) {
        self.ended.insert(tracee);
        self.processes.remove(&tracee);
        self.calls.remove(&tracee);
        let mut trace = self.tracer.trace();
        trace.note_exit(status);
        // The loader exits with 127 if a library is missing, and no fact is kept about the usual ones.
        if self.alive.remove(&tracee) && matches!(status.code(), None | Some(127)) {
            trace.shortage = Some(Shortage::Killed(status));
        }
        // Only this signal ends a process without a stop.
        trace.has_lost_calls |= self.recorders.remove(&tracee).is_some() && status.signal() == Some(libc::SIGKILL);
    }

    fn note_exec(&mut self, tracee: Tracee) {
        self.has_started = true;
        self.calls.remove(&tracee);
        let (mut trace, mappings) = (self.tracer.trace(), mappings(tracee));
        let process = self.processes.entry(tracee).insert_entry(Process::new(tracee, &mappings)).into_mut();
        trace.runs.push((process.program.clone(), tracee.arguments().unwrap_or_default()));
        if tracee.wants_privileges() {
            trace.gap = Some(Gap::Privileges);
        }
        // The kernel has opened the program and its loader, so no call names them.
        let caller = Caller { home: &self.home, program: &process.program, is_loader: true, author: &|| None };
        for (_, file) in mappings {
            trace.note(file, Use::Input(Access::Read), Answer::Unknown, &caller);
        }
        // Any other program might check its own code, or restrict its own calls.
        self.recorders.remove(&tracee);
        let is_known = is_known_tool(&process.program);
        if self.tracer.refuses_other_programs && !(is_known && is_toolchain(&process.program)) {
            // After an ordinary failure, the driver removes its temporary files and writes no report of a crash.
            if tracee.exit_instead(1).is_err() {
                tracee.kill();
            }
        } else if is_known {
            self.recorders.extend(Recorder::new(tracee, self.watched).map(|recorder| (tracee, recorder)));
        }
    }

    fn note_call(&mut self, tracee: Tracee) -> Result<Next, Gap> {
        let registers = tracee.registers()?;
        let is_printing = self.watched.stops_to_print(&registers);
        if is_printing {
            self.collector.catch_up();
        }
        let paths = calls::paths_used(tracee, &registers, &self.home)?;
        let only_reads = paths.iter().all(|named| matches!(named.usage, Use::Input(_)));
        if only_reads && calls::is_loggable(registers.call, self.watched) && !is_printing {
            let site = site_of(tracee, registers.instruction);
            if site != registers.instruction {
                // The stub lets calls stop once its log is full.
                self.read_log(tracee, true);
            } else if let Some(recorder) = self.recorders.get_mut(&tracee)
                && recorder.patch(site)?
            {
                return Ok(Next::Resume);
            }
            self.note_paths(tracee, site, &paths, Answer::Unknown);
        } else if !paths.is_empty() || calls::OUTDATING.contains(&(registers.call as i64)) {
            // What was logged must be judged by the files and the working directory as they are before this call.
            self.read_logs(tracee);
            self.note_paths(tracee, registers.instruction, &paths, Answer::Unknown);
        }
        let may_lose_log = calls::is_exec(registers.call) && self.recorders.contains_key(&tracee);
        if !self.watched.results && !may_lose_log {
            return Ok(Next::Resume);
        }
        self.calls.insert(tracee, (registers.call, paths));
        Ok(Next::StopAtResult)
    }

    /// `site` is the place in its code from which the tracee has made the call.
    fn note_paths(&mut self, tracee: Tracee, site: u64, paths: &[Named], answer: Answer) {
        for Named { path, usage, address } in paths {
            let process = self.processes.entry(tracee).or_insert_with(|| Process::new(tracee, &mappings(tracee)));
            let is_loader = process.loader.contains(&site);
            let author = || mappings(tracee).into_iter().find(|(range, _)| range.contains(address)).map(|it| it.1);
            let caller = Caller { home: &self.home, program: &process.program, is_loader, author: &author };
            self.tracer.trace().note(path.clone(), *usage, answer, &caller);
        }
    }

    /// Notes what all processes have logged.
    fn read_logs(&mut self, stopped: Tracee) {
        for tracee in Vec::from_iter(self.recorders.keys().copied()) {
            // The log of a process that is loading a program has been read, and may be gone.
            if !self.calls.get(&tracee).is_some_and(|(call, _)| calls::is_exec(*call)) {
                self.read_log(tracee, tracee == stopped);
            }
        }
    }

    fn read_log(&mut self, tracee: Tracee, is_stopped: bool) {
        let outcome = self.note_logged_calls(tracee, is_stopped);
        self.unless_gap(outcome);
    }

    fn note_logged_calls(&mut self, tracee: Tracee, is_stopped: bool) -> Result<(), Gap> {
        let Some(recorder) = self.recorders.get_mut(&tracee) else { return Ok(()) };
        let logged = recorder.take_calls(is_stopped)?;
        let (mut folder, mut seen) = (None, HashSet::with_capacity_and_hasher(logged.len(), Default::default()));
        for call @ Logged { registers, result, path } in &logged {
            // To resolve a path, a program asks about each of its steps again.
            if calls::is_readlink(registers.call) && !seen.insert((registers.instruction, path, result)) {
                continue;
            }
            let named = call.path_used(tracee, &self.home, &mut folder)?;
            let error = calls::error_in(*result);
            self.note_paths(tracee, registers.instruction, named.as_slice(), Answer::of(error));
            self.note_error(registers.call, named.as_slice(), error);
        }
        Ok(())
    }

    /// At the end of a call, the place of its number holds its result.
    fn check_result(&mut self, tracee: Tracee) {
        if let (Some((call, paths)), Ok(Registers { call: result, .. })) =
            (self.calls.remove(&tracee), tracee.registers())
        {
            self.note_error(call, &paths, calls::error_in(result as i64));
        }
    }

    fn note_error(&self, call: u64, paths: &[Named], error: Option<i32>) {
        let Some(error) = error else { return };
        let mut trace = self.tracer.trace();
        if calls::is_lack_of_resources(call, error) {
            trace.shortage = Some(Shortage::CallFailed(error));
        }
        // Somebody else may have removed a temporary file.
        let is_own = |named: &Named| named.usage == Use::Input(Access::Read) && trace.written.contains_key(&named.path);
        trace.has_unusual_error |= !calls::is_usual_error(error) || paths.iter().any(is_own);
    }
}

#[derive(PartialEq, Eq)]
enum Next {
    Resume,
    StopAtResult,
}
