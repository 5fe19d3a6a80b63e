//! How a call was served: its exit status, and what the journal gets to know.

use crate::action::Hit;
use crate::journal::{Event, Outcome, PassedOver, PchUse, Via, Work};
use crate::technique::{Technique, Techniques};
use std::process::ExitStatus;
use std::time::SystemTime;

pub struct Served {
    pub status: ExitStatus,
    pub work: Work,
    pub outcome: Outcome,
    pub techniques: Techniques,
    /// What the bare compiler would have taken, where we did better.
    pub bare_ms: u64,
    pub pch: Option<PchUse>,
    pub passed_over: Vec<PassedOver>,
}

impl Served {
    /// Passes on what the compiler once printed.
    pub fn print(hit: Hit) -> Self {
        hit.finished.print();
        Self::hit(hit)
    }

    /// For a hit whose messages have been printed.
    pub fn hit(Hit { mut manifest, finished, via }: Hit) -> Self {
        if via == Via::OtherCheckout {
            manifest.techniques.add(Technique::OtherCheckout);
        }
        Self { bare_ms: manifest.bare_ms, ..Self::ran(Outcome::Hit(via), finished.status, manifest.techniques) }
    }

    pub fn ran(outcome: Outcome, status: ExitStatus, techniques: Techniques) -> Self {
        Self { status, work: Work::Compile, outcome, techniques, bare_ms: 0, pch: None, passed_over: Vec::new() }
    }

    pub fn event(self, started: SystemTime, source: String) -> Event {
        let event = Event::since(started, source, self.outcome);
        Event {
            saved_ms: self.bare_ms.saturating_sub(event.wall_ms),
            techniques: self.techniques.names().map(String::from).collect(),
            pch: self.pch,
            passed_over: self.passed_over,
            work: self.work,
            ..event
        }
    }
}
