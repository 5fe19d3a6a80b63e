//! How a compile was served, for the journal.

use super::hit::Hit;
use crate::journal::{Event, Outcome, PchUse};

pub struct Served {
    pub outcome: Outcome,
    /// What the bare compiler would have taken, where we did better.
    pub bare_ms: u64,
    pub pch: Option<PchUse>,
}

impl From<Hit> for Served {
    fn from(hit: Hit) -> Self {
        Self { outcome: Outcome::Hit(hit.via), bare_ms: hit.manifest.compile_ms, pch: None }
    }
}

impl Served {
    pub fn complete(self, event: impl FnOnce(Outcome) -> Event) -> Event {
        let event = event(self.outcome);
        Event { saved_ms: self.bare_ms.saturating_sub(event.wall_ms), pch: self.pch, ..event }
    }
}
