//! The counts behind `stats`.

use super::{Event, Outcome, PchUse, Via, Work};
use crate::reason::Reason;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub hits: u64,
    pub misses: u64,
    pub uncached: u64,
    pub link_hits: u64,
    pub link_misses: u64,
    pub probe_hits: u64,
    pub probe_misses: u64,
    pub remote_hits: u64,
    pub other_checkout_hits: u64,
    pub preprocessed_hits: u64,
    pub pch_uses: u64,
    pub saved_by_hits_ms: u64,
    pub saved_by_pch_ms: u64,
    pub saved_by_cmake_ms: u64,
    pub reasons: BTreeMap<Reason, u64>,
    pub on_farm: u64,
    /// The compiles that ran here although there is a farm, by their reasons without the details.
    pub stayed_here: BTreeMap<String, u64>,
}

impl Totals {
    pub fn add(&mut self, event: &Event) {
        let save = |total: &mut u64| *total = total.saturating_add(event.saved_ms);
        match &event.outcome {
            Outcome::Hit(_) if event.work != Work::Compile => {
                *(if event.work == Work::Link { &mut self.link_hits } else { &mut self.probe_hits }) += 1;
                save(&mut self.saved_by_hits_ms);
            }
            Outcome::Miss(_) if event.work == Work::Link => self.link_misses += 1,
            Outcome::Miss(_) if event.work == Work::Probe => self.probe_misses += 1,
            Outcome::Hit(via) => {
                self.hits += 1;
                self.remote_hits += u64::from(*via == Via::Remote);
                self.other_checkout_hits += u64::from(*via == Via::OtherCheckout);
                self.preprocessed_hits += u64::from(*via == Via::Preprocessed);
                save(&mut self.saved_by_hits_ms);
            }
            Outcome::Miss(_) => self.misses += 1,
            Outcome::Uncached(declined) => {
                self.uncached += 1;
                *self.reasons.entry(declined.reason).or_default() += 1;
            }
            Outcome::Cmake(_) => save(&mut self.saved_by_cmake_ms),
            Outcome::Zeroed => *self = Self::default(),
        }
        self.on_farm += u64::from(event.ran_on_farm());
        if let Some(reason) = event.why_it_stayed().and_then(|reason| reason.split(':').next()) {
            *self.stayed_here.entry(reason.to_owned()).or_default() += 1;
        }
        if let Some(PchUse::Used(_)) = event.pch {
            self.pch_uses += 1;
            save(&mut self.saved_by_pch_ms);
        }
    }

    pub fn saved_ms(&self) -> u64 {
        self.saved_by_hits_ms.saturating_add(self.saved_by_pch_ms).saturating_add(self.saved_by_cmake_ms)
    }
}
