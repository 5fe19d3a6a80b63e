//! Runs tasks side by side as cores allow, with the outcome that running them in order would have had.

use crate::process::{Cores, Finished, defer_signals, survive};
use rustix::process::{Pid, Signal, kill_process};
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{OnceLock, mpsc};
use std::time::Duration;

/// How soon an interruption is noticed, and a task that is no longer wanted is told again.
pub const TICK: Duration = Duration::from_millis(25);

pub struct Task<'a> {
    /// Earlier tasks that must have succeeded.
    pub needs: Vec<usize>,
    pub run: Box<Work<'a>>,
}

/// The programs that it runs must be children of the calling thread. It waits for anything else only until its `Stop`.
type Work<'a> = dyn Fn(&Stop) -> io::Result<Finished> + Sync + 'a;

/// The means to end a task that is no longer wanted.
#[derive(Default)]
pub struct Stop {
    thread: OnceLock<Pid>,
    is_asked: AtomicBool,
}

impl Stop {
    pub fn is_asked(&self) -> bool {
        self.is_asked.load(Ordering::SeqCst)
    }

    fn ask(&self) {
        self.is_asked.store(true, Ordering::SeqCst);
        self.thread.get().into_iter().for_each(end_programs);
    }
}

enum State {
    Waiting,
    Running,
    Done(io::Result<Finished>),
}

impl State {
    fn has_succeeded(&self) -> bool {
        matches!(self, Self::Done(Ok(finished)) if finished.status.success())
    }
}

/// What the tasks printed, in order, up to the first that fails. Those after it are stopped.
pub fn run(tasks: &[Task], cores: &mut Cores) -> io::Result<Finished> {
    let mut states: Vec<State> = tasks.iter().map(|_| State::Waiting).collect();
    let stops: Vec<Stop> = tasks.iter().map(|_| Stop::default()).collect();
    let (sender, results) = mpsc::channel();
    defer_signals()?;
    std::thread::scope(|scope| {
        loop {
            let has_failed = |state: &State| matches!(state, State::Done(_)) && !state.has_succeeded();
            let wanted =
                if defer_signals().is_ok() { states.iter().position(has_failed).unwrap_or(tasks.len()) } else { 0 };
            let running: Vec<_> = (0..tasks.len()).filter(|&index| matches!(states[index], State::Running)).collect();
            running.iter().filter(|&&index| index >= wanted).for_each(|&index| stops[index].ask());
            let is_ready = |&index: &usize| {
                matches!(states[index], State::Waiting)
                    && tasks[index].needs.iter().all(|&need| states[need].has_succeeded())
            };
            let ready: Vec<_> = (0..wanted).filter(is_ready).collect();
            if running.is_empty() && ready.is_empty() {
                break;
            }
            let allowed = cores.take(running.len(), running.len() + ready.len());
            for &index in ready.iter().take(allowed - running.len()) {
                let (run, stop, sender) = (&tasks[index].run, &stops[index], sender.clone());
                let work = move || {
                    stop.thread.get_or_init(this_thread);
                    let result = survive(|| run(stop)).unwrap_or_else(|| Err(io::Error::other("a step panicked")));
                    let _ = sender.send((index, result));
                };
                states[index] = match std::thread::Builder::new().spawn_scoped(scope, work) {
                    Ok(_) => State::Running,
                    Err(error) => State::Done(Err(error)),
                };
            }
            if let Ok((index, result)) = results.recv_timeout(TICK) {
                states[index] = State::Done(result);
            }
        }
    });
    defer_signals()?;
    let mut whole = Finished::default();
    for state in states {
        let State::Done(result) = state else { break };
        let finished = result?;
        whole.stdout.extend(finished.stdout);
        whole.stderr.extend(finished.stderr);
        whole.cpu += finished.cpu;
        whole.status = finished.status;
        if !whole.status.success() {
            break;
        }
    }
    Ok(whole)
}

pub fn this_thread() -> Pid {
    let link = std::fs::read_link("/proc/thread-self").ok();
    let number = link.and_then(|link| link.file_name()?.to_str()?.parse().ok());
    number.and_then(Pid::from_raw).unwrap_or_else(rustix::process::getpid)
}

/// The programs that a thread or a process has started.
pub fn children(parent: &Pid) -> Vec<Pid> {
    let parent = parent.as_raw_nonzero();
    let children = std::fs::read_to_string(format!("/proc/{parent}/task/{parent}/children")).unwrap_or_default();
    children.split_whitespace().filter_map(|number| Pid::from_raw(number.parse().ok()?)).collect()
}

/// Ends every program below a thread or a process. A compiler driver does not pass signals on.
fn end_programs(parent: &Pid) {
    for child in children(parent) {
        end_programs(&child);
        let _ = kill_process(child, Signal::TERM);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::process::{Command, Stderr};

    fn run_scripts(scripts: &[(&[usize], &str)]) -> Finished {
        let task = |&(needs, script): &(&[usize], &str)| {
            let command = Command::new("sh").args(["-c", script]);
            Task { needs: needs.to_vec(), run: Box::new(move |_| command.capture(Stderr::NoTerminal)) }
        };
        run(&scripts.iter().map(task).collect::<Vec<_>>(), &mut Cores::exactly(4)).unwrap()
    }

    #[test]
    fn output_keeps_its_order_and_ends_with_the_first_failure() {
        let finished = run_scripts(&[
            (&[], "sleep 0.2; echo slow"),
            (&[0], "echo first; exit 2"),
            (&[], "echo second; exit 3"),
            (&[], "echo stopped; sleep 600"),
        ]);
        assert_eq!((finished.status.code(), finished.stdout.as_slice()), (Some(2), b"slow\nfirst\n".as_slice()));
    }
}
