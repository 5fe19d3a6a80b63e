//! Evidence of reuse: counts how often each prefix was parsed with its headers unchanged, and says
//! when that has cost about as much as a PCH would.

use super::catalogue::{Catalogue, update_note};
use super::{Compile, Prefix};
use crate::digest::{Digest, Hasher};
use crate::inputs::Inputs;
use crate::inputs::directives::Operand;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MAX_SIGHTINGS: usize = 1024;
/// A PCH costs about two compiles and saves half of each. Three sightings promise more; so do two
/// of one source that is being edited.
const SIGHTINGS_NEEDED: u32 = 3;
/// A gain below either of these is not worth 50 MB.
const MIN_GAIN_MS: u64 = 60;
const MIN_GAIN_PERCENT: u64 = 15;
/// A small header at the end, such as a `config.h`, adds only the risk of going out of date.
const MIN_STEP_PERCENT: u64 = 1;
/// Bounds the estimate for a source whose time goes into code generation and not into its headers.
const SLOWEST_PARSE_BYTES_PER_MS: u64 = 2000;

#[derive(Serialize, Deserialize)]
struct Sighting {
    /// The directives, and the contents of every header under them.
    id: u64,
    count: u32,
    /// Builds that were started for it.
    tries: u32,
    /// The latest source's path and contents.
    source: [u64; 2],
}

fn short(digest: Digest) -> u64 {
    digest.0.iter().take(8).fold(0, |short, &byte| short << 8 | u64::from(byte))
}

impl Compile<'_> {
    /// Counts a compile that took `cpu_ms` with its first `loaded` directives in a PCH. Returns the
    /// prefix to build, if one is now due.
    pub fn observe(&self, prefix: &Prefix, inputs: &Inputs, cpu_ms: u64, loaded: usize) -> Option<Prefix> {
        let candidates = self.worthwhile(prefix, inputs, cpu_ms, loaded);
        if candidates.is_empty() {
            return None;
        }
        let catalogue = Catalogue::load(self.store);
        let chains = prefix.chains(self.family());
        let allowed = self.before_rejection(prefix, &catalogue).0.directives.len();
        let source =
            [Digest::of(&crate::bytes::join(self.cwd, &self.invocation.source)), inputs.files[0].digest].map(short);
        let is_idle = self.build_lock(prefix).is_some();
        let key = Hasher::new("sightings").add(chains[0]).finish();
        let due = update_note(self.store, key, Duration::from_millis(10), |sightings: &mut Vec<Sighting>| {
            let mut due = None;
            for &(length, id) in candidates.iter().rev().filter(|(length, _)| *length <= allowed) {
                let known = sightings.iter().position(|sighting| sighting.id == id).map(|at| sightings.remove(at));
                let mut sighting = known.unwrap_or(Sighting { id, count: 0, tries: 0, source: [0; 2] });
                let is_edit = sighting.source[0] == source[0] && sighting.source[1] != source[1];
                (sighting.count, sighting.source) = (sighting.count + 1 + u32::from(is_edit), source);
                // Each PCH that failed, or went out of date unpaid, doubles the evidence needed.
                let last = catalogue.pchs.iter().find(|pch| pch.chain == chains[length - 1]);
                let setbacks =
                    sighting.tries + last.filter(|pch| pch.saved_ms < pch.build_ms).map_or(0, |pch| pch.wasted + 1);
                if due.is_none() && is_idle && sighting.count >= SIGHTINGS_NEEDED << setbacks.min(10) {
                    (due, sighting.count, sighting.tries) = (Some(length), 0, sighting.tries + 1);
                }
                sightings.insert(0, sighting);
            }
            sightings.truncate(MAX_SIGHTINGS);
            due
        });
        Some(prefix.cut(due??))
    }

    /// Each length that would gain enough over `loaded`, with its sighting's id.
    fn worthwhile(&self, prefix: &Prefix, inputs: &Inputs, cpu_ms: u64, loaded: usize) -> Vec<(usize, u64)> {
        let bytes = |files: &[crate::inputs::SourceFile]| files.iter().map(|file| file.stamp.size()).sum::<u64>();
        let mut hasher = Hasher::new("sighting");
        let mut reached_by = inputs.reached_by.iter();
        let (mut reached, mut in_pch) = (1, 1);
        let (mut candidates, mut last_gained) = (Vec::new(), 0);
        for ((directive, chain), length) in prefix.directives.iter().zip(prefix.chains(self.family())).zip(1..) {
            let Some(name) = &directive.name else { continue };
            let is_it = |(operand, _): &&(Operand, usize)| matches!(operand, Operand::Quoted(it) | Operand::Angled(it) if it == name);
            let Some(&(_, now)) = reached_by.find(is_it) else { break };
            hasher.add(chain).add_all(inputs.files[reached..now].iter().map(|file| file.digest));
            reached = now;
            if length <= loaded {
                in_pch = reached;
                continue;
            }
            let gained = bytes(&inputs.files[in_pch..reached]);
            let parsed = bytes(&inputs.files[in_pch..]) + inputs.files[0].stamp.size();
            // Much of a compile that has a PCH already goes into loading it and into its templates.
            let share_of = parsed + bytes(&inputs.files[1..in_pch]) / 2;
            let gain_ms = (cpu_ms * gained / share_of.max(1)).min(gained / SLOWEST_PARSE_BYTES_PER_MS);
            let adds_enough = (gained - last_gained) * 100 >= gained * MIN_STEP_PERCENT;
            if adds_enough && gain_ms >= MIN_GAIN_MS.max(cpu_ms * MIN_GAIN_PERCENT / 100) {
                last_gained = gained;
                candidates.push((length, short(hasher.finish())));
            }
        }
        candidates
    }
}
