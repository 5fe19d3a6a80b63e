//! Evidence of reuse: counts how often each prefix was parsed with its headers unchanged, and says
//! when that has cost about as much as a PCH would.

use super::catalogue::Catalogue;
use super::graph::{FileSet, Graph};
use super::{Loaded, PchHistory, Prefix, Unit, Urgency};
use crate::digest::{Digest, Hasher};
use crate::inputs::Inputs;
use serde::{Deserialize, Serialize};
use std::time::Duration;

const MAX_DEMANDS: usize = 1024;
/// A prefix is due at this many points. That is two compiles of a file that is being edited, three of
/// sources that start alike, or six of sources whose first headers do, as those share by chance.
const POINTS_NEEDED: u32 = 6;
const POINTS_FOR_EDIT: u32 = 5;
const POINTS_FOR_SOURCE: u32 = 2;
const POINTS_FOR_HEADER: u32 = 1;
/// A gain below either of these is not worth 50 MB.
pub(super) const MIN_GAIN_MS: u64 = 60;
const MIN_GAIN_PERCENT: u64 = 15;
/// A small header at the end, such as a `config.h`, adds only the risk of going out of date.
const MIN_STEP_PERCENT: u64 = 1;
/// Bounds the estimate for a source whose time goes into code generation and not into its headers.
pub(super) const SLOWEST_PARSE_BYTES_PER_MS: u64 = 2000;

#[derive(Default, Serialize, Deserialize)]
struct Demand {
    /// Stands for the directives, and the contents of every header under them.
    id: u64,
    points: u32,
    /// Builds that were started for it.
    tries: u32,
    /// The latest source's path, and the contents of that source and of the headers that the prefix enters.
    source: u64,
    contents: u64,
}

impl Demand {
    fn count(&mut self, prefix: &Prefix, source: u64, source_text: u64) {
        let contents = prefix.entered.iter().fold(source_text, |sum, it| sum ^ short(it.digest));
        self.points += if self.source == source && self.contents != contents {
            POINTS_FOR_EDIT
        } else if prefix.entered.is_empty() {
            POINTS_FOR_SOURCE
        } else {
            POINTS_FOR_HEADER
        };
        (self.source, self.contents) = (source, contents);
    }
}

/// A prefix that would gain enough.
struct Candidate<'a> {
    prefix: &'a Prefix,
    id: u64,
    gain_ms: u64,
}

/// The prefixes that should get a PCH.
pub struct Due {
    pub chains: Vec<Digest>,
    pub urgency: Urgency,
    /// What the longest would save.
    pub gain_ms: u64,
}

pub(super) fn short(digest: Digest) -> u64 {
    digest.0.iter().take(8).fold(0, |short, &byte| short << 8 | u64::from(byte))
}

impl Unit<'_> {
    /// Counts a compile that took `cpu_ms`. `history` is from before it.
    pub fn observe(
        &self,
        choices: &[Prefix],
        history: &PchHistory,
        inputs: &Inputs,
        cpu_ms: u64,
        loaded: Option<&Loaded>,
    ) -> Option<Due> {
        if cpu_ms < MIN_GAIN_MS
            || loaded.is_some_and(|loaded| choices.last().is_some_and(|last| last.chain() == loaded.pch.chain))
        {
            return None;
        }
        let catalogue = Catalogue::load(&self.cache.store);
        let folders = self.invocation.reading(self.toolchain).search.folders;
        let graph = Graph::new(inputs, &folders);
        let in_pch: FileSet = graph.files.iter().map(|file| loaded.is_some_and(|it| it.holds(file))).collect();
        let candidates = worthwhile(&self.allowed(choices, &catalogue, history).0, &graph, &in_pch, cpu_ms);
        let source = short(Digest::of(&crate::bytes::join(self.cwd, &self.invocation.source)));
        let family = self.family();

        let mut due: Vec<(Urgency, &Candidate)> = Vec::new();
        // Prefixes that start alike share a note, so that other sources' compiles need not wait for it.
        for group in candidates.chunk_by(|a, b| a.prefix.chains[0] == b.prefix.chains[0]).rev() {
            let key = Hasher::new("pch demands").add(family).add(group[0].prefix.chains[0]).finish();
            self.cache.store.update_note(key, Duration::from_millis(10), |demands: &mut Vec<Demand>| {
                for candidate @ Candidate { prefix, id, .. } in group.iter().rev() {
                    let known = demands.iter().position(|demand| demand.id == *id).map(|at| demands.remove(at));
                    // The edit that has this source compiled again has left the prefix's headers alone.
                    let outlasts_edit = history.has_compiled() && known.is_some();
                    let mut demand = known.unwrap_or(Demand { id: *id, ..Demand::default() });
                    demand.count(prefix, source, short(graph.files[0].digest));
                    // Each PCH that failed, or went out of date unpaid, doubles the evidence needed.
                    let last = catalogue.pchs.iter().find(|pch| pch.family == family && pch.chain == prefix.chain());
                    let wasted = last.filter(|pch| !pch.has_paid()).map_or(0, |pch| pch.wasted + 1);
                    if demand.points >= POINTS_NEEDED << (demand.tries.saturating_sub(1) + wasted).min(10) {
                        if due.iter().all(|(urgency, _)| *urgency == Urgency::Guess) {
                            (demand.points, demand.tries) = (0, demand.tries + 1);
                        }
                        due.push((if history.has_compiled() { Urgency::NextEdit } else { Urgency::Now }, candidate));
                    } else if outlasts_edit && demand.tries == 0 && wasted == 0 {
                        due.push((Urgency::Guess, candidate));
                    }
                    demands.insert(0, demand);
                }
                demands.truncate(MAX_DEMANDS);
            });
        }
        let urgency = due.iter().map(|(urgency, _)| *urgency).max()?;
        due.retain(|(its_urgency, _)| *its_urgency == urgency);
        let chains = due.iter().map(|(_, candidate)| candidate.prefix.chain()).collect();
        Some(Due { chains, urgency, gain_ms: due[0].1.gain_ms })
    }
}

fn worthwhile<'a>(choices: &[&'a Prefix], graph: &Graph, in_pch: &FileSet, cpu_ms: u64) -> Vec<Candidate<'a>> {
    // Much of a compile that has a PCH already goes into loading it and into its templates.
    let work = graph.bytes(|file| !in_pch[file]) + graph.bytes(|file| in_pch[file]) / 2;
    let mut resolved = foldhash::HashMap::default();
    let (mut candidates, mut last_gained, mut last_gained_whole) = (Vec::new(), 0, 0);
    for &prefix in choices {
        let mut header_of = |directive: &'a super::Directive| {
            let (name, by_path) = (directive.name.as_ref()?, directive.text.ends_with(b"\"").then_some(b"".as_slice()));
            *resolved.entry(&directive.text).or_insert_with(|| graph.resolve(name, by_path, None))
        };
        let files = graph.reach(prefix.directives.iter().filter_map(&mut header_of).collect::<Vec<_>>());
        let gained = graph.bytes(|file| files[file] && !in_pch[file]);
        let gain_ms = (cpu_ms * gained / work.max(1)).min(gained / SLOWEST_PARSE_BYTES_PER_MS);
        // A whole header can be shared by more sources than its inside, so it does not compete with that.
        let step = gained.saturating_sub(if prefix.entered.is_empty() { last_gained_whole } else { last_gained });
        if step * 100 >= gained * MIN_STEP_PERCENT && gain_ms >= MIN_GAIN_MS.max(cpu_ms * MIN_GAIN_PERCENT / 100) {
            last_gained = gained;
            last_gained_whole = if prefix.entered.is_empty() { gained } else { last_gained_whole };
            let contents =
                graph.files.iter().zip(&files).filter(|(_, is_in)| **is_in).map(|(file, _)| short(file.digest));
            candidates.push(Candidate { prefix, id: contents.fold(short(prefix.chain()), u64::wrapping_add), gain_ms });
        }
    }
    candidates
}
