//! How a call was served: its exit status, and what the journal gets to know.

use crate::action::Hit;
use crate::journal::{Event, Outcome, PchUse, Work};
use std::process::ExitStatus;
use std::time::SystemTime;

pub struct Served {
    pub status: ExitStatus,
    pub work: Work,
    outcome: Outcome,
    /// What the bare compiler would have taken, where we did better.
    bare_ms: u64,
    pch: Option<PchUse>,
}

impl Served {
    /// Passes on what the compiler once printed.
    pub fn print(hit: Hit) -> Self {
        hit.finished.print();
        Self { bare_ms: hit.manifest.bare_ms, ..Self::ran(Outcome::Hit(hit.via), hit.finished.status) }
    }

    pub fn ran(outcome: Outcome, status: ExitStatus) -> Self {
        Self { status, work: Work::Compile, outcome, bare_ms: 0, pch: None }
    }

    pub fn with_pch(self, pch: PchUse, bare_ms: u64) -> Self {
        Self { bare_ms: if matches!(pch, PchUse::Used(_)) { bare_ms } else { 0 }, pch: Some(pch), ..self }
    }

    pub fn for_work(self, work: Work) -> Self {
        Self { work, ..self }
    }

    pub fn event(self, started: SystemTime, source: String) -> Event {
        let event = Event::since(started, source, self.outcome);
        Event { saved_ms: self.bare_ms.saturating_sub(event.wall_ms), pch: self.pch, work: self.work, ..event }
    }
}
