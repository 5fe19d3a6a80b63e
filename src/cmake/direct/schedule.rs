//! Running a plan's steps, a few at a time.

use super::plan::Step;
use crate::bytes::concat;
use crate::process::{Command, Finished, Stderr, streams_are_joined};
use std::sync::{Condvar, Mutex};

pub enum Progress {
    Waiting,
    Running,
    /// With the command that failed, if it could be started.
    Failed(Option<Finished>),
    /// It holds what each command printed.
    Done(Vec<Finished>),
}

/// Starts nothing more after a failure.
pub fn run(steps: &[Step], shell: &Command, jobs: usize, before_each: impl Fn(&Step) + Sync) -> Vec<Progress> {
    let board = Mutex::new(Vec::from_iter(steps.iter().map(|_| Progress::Waiting)));
    let changed = Condvar::new();
    let work = || {
        let mut progress = board.lock().unwrap();
        while progress.iter().any(|step| matches!(step, Progress::Waiting))
            && !progress.iter().any(|step| matches!(step, Progress::Failed(_)))
        {
            let is_ready = |&index: &usize| {
                matches!(progress[index], Progress::Waiting)
                    && steps[index].after.iter().all(|&earlier| matches!(progress[earlier], Progress::Done(_)))
            };
            let Some(index) = (0..steps.len()).find(is_ready) else {
                progress = changed.wait(progress).unwrap();
                continue;
            };
            progress[index] = Progress::Running;
            drop(progress);
            before_each(&steps[index]);
            let outcome = run_commands(&steps[index], shell);
            progress = board.lock().unwrap();
            progress[index] = outcome;
            changed.notify_all();
        }
    };
    std::thread::scope(|scope| {
        for _ in 1..jobs.min(steps.len()) {
            // One worker fewer is only slower.
            let _ = std::thread::Builder::new().spawn_scoped(scope, work);
        }
        work();
    });
    board.into_inner().unwrap()
}

fn run_commands(step: &Step, shell: &Command) -> Progress {
    let mut done = Vec::new();
    for line in &step.commands {
        // Only one pipe for both streams keeps their order, for a reader who can see it.
        let line = if streams_are_joined() { concat(&[b"exec >&2; ", line]) } else { line.clone() };
        match shell.clone().args([b"-c", line.as_slice()]).capture(Stderr::NoTerminal) {
            Ok(finished) if finished.status.success() => done.push(finished),
            failed => return Progress::Failed(failed.ok()),
        }
    }
    Progress::Done(done)
}
