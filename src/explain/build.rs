//! Which events make up a build.

use super::text::{count, duration};
use super::trees::Trees;
use crate::journal::{Event, Journal, Outcome, Totals, Work};
use foldhash::HashMap;

/// With no call running for this long, the next one starts a new build.
const PAUSE_MS: u64 = 10_000;
/// How long a compile may have taken that was not timed, because the launcher became the compiler.
const LONGEST_COMPILE_MS: u64 = 30 * 60_000;

pub struct Build {
    /// The calls, in the order in which they started.
    pub events: Vec<Event>,
    /// Only compiles count as uncached here, and not links, probes or queries.
    pub totals: Totals,
}

/// Whether a call was meant to turn a source into an object.
pub fn is_compile(event: &Event) -> bool {
    event.work == Work::Compile && event.outcome.is_compile()
}

/// Whether a call was a compile, or a link or probe that was looked up in the cache.
fn is_counted(event: &Event) -> bool {
    is_compile(event) || matches!(event.outcome, Outcome::Hit(_) | Outcome::Miss(_))
}

impl Build {
    /// How many of its results each technique had a part in.
    pub fn techniques(&self) -> std::collections::BTreeMap<&str, usize> {
        let mut counts = std::collections::BTreeMap::new();
        for name in self.events.iter().flat_map(|event| &event.techniques) {
            *counts.entry(name.as_str()).or_default() += 1;
        }
        counts
    }

    pub fn new(events: impl IntoIterator<Item = Event>) -> Self {
        let mut events: Vec<Event> =
            events.into_iter().filter(|event| event.outcome != Outcome::Zeroed).map(Event::with_source).collect();
        events.sort_by_key(|event| (event.start_ms, event.wall_ms));
        let mut totals = Totals::default();
        let counted = |event: &&Event| is_counted(event) || matches!(event.outcome, Outcome::Cmake(_));
        events.iter().filter(counted).for_each(|event| totals.add(event));
        Self { events, totals }
    }

    /// The build of the latest compile, link or configure; or, if there is none on record, of the latest call.
    pub fn last(journal: &Journal) -> Self {
        match latest(|| journal.newest_first()) {
            Some(latest) if !latest.build.is_empty() => Self::named(journal, &latest.build, 0),
            _ => Self::last_among(|| journal.newest_first()),
        }
    }

    /// Finds the last build among events that come newest first.
    pub fn last_among<I: Iterator<Item = Event>>(events: impl Fn() -> I) -> Self {
        let Some(latest) = latest(&events) else { return Self::new([]) };
        let alike = events().filter(|event| event.build == latest.build && event.outcome != Outcome::Zeroed);
        if !latest.build.is_empty() {
            return Self::new(alike);
        }
        let mut trees = Trees::default();
        let tree = trees.of(&latest);
        Self::new(until_pause(alike.filter(|event| trees.of(event) == tree), &latest))
    }

    pub fn named(journal: &Journal, name: &str, since_ms: u64) -> Self {
        Self::new(journal.search(name).filter(|event| event.build == name && event.start_ms >= since_ms))
    }

    pub fn since(journal: &Journal, moment_ms: u64) -> Self {
        Self::new(journal.newest_first().filter(|event| event.end_ms() >= moment_ms))
    }

    pub fn compiles(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(|event| is_compile(event))
    }

    /// The links that were looked up in the cache.
    pub fn links(&self) -> impl Iterator<Item = &Event> {
        self.events.iter().filter(|event| event.work == Work::Link && is_counted(event))
    }

    pub fn start_ms(&self) -> u64 {
        self.events.first().map_or(0, |event| event.start_ms)
    }

    pub fn end_ms(&self) -> u64 {
        self.events.iter().map(Event::end_ms).max().unwrap_or(0)
    }

    /// Returns a line such as "3 hits, 1 miss, 2.5 s saved".
    pub fn summary(&self) -> String {
        let totals = &self.totals;
        let mut parts = vec![count(totals.hits, "hit"), count(totals.misses, "miss")];
        if totals.on_farm > 0 {
            parts.push(format!("{} compiled on the farm", totals.on_farm));
        }
        if totals.uncached > 0 {
            parts.push(format!("{} uncached", totals.uncached));
        }
        let others = [(totals.link_hits, "link hit"), (totals.probe_hits, "probe hit")];
        parts.extend(others.into_iter().filter(|(hits, _)| *hits > 0).map(|(hits, noun)| count(hits, noun)));
        format!("{}, {} saved", parts.join(", "), duration(totals.saved_ms()))
    }
}

/// Whether a call is counted, or was a run of CMake that the shim timed.
pub fn is_work(event: &Event) -> bool {
    is_counted(event) || (matches!(event.outcome, Outcome::Cmake(_)) && event.wall_ms > 0)
}

fn latest<I: Iterator<Item = Event>>(newest_first: impl Fn() -> I) -> Option<Event> {
    newest_first().find(is_work).or_else(|| newest_first().find(|event| event.outcome != Outcome::Zeroed))
}

/// The events around `latest`, back to a pause. It is no pause if the same build tool had started a compile
/// before it whose end we did not see. A compile that comes twice shows that two builds followed each other
/// quickly: they are parted at the longest pause between the two.
fn until_pause(newest_first: impl Iterator<Item = Event>, latest: &Event) -> Vec<Event> {
    let mut events: Vec<Event> = Vec::new();
    let mut pauses: Vec<u64> = Vec::new();
    let mut places: HashMap<u64, usize> = HashMap::default();
    let mut start = latest.start_ms;
    // How many events lie after a pause that no compile has explained yet.
    let mut after_pause: Option<usize> = None;
    let is_later = |event: &Event| event.start_ms > latest.end_ms().saturating_add(PAUSE_MS);
    for event in newest_first.skip_while(is_later) {
        let pause = start.saturating_sub(event.end_ms());
        let has_same_driver = event.driver != 0 && event.driver == latest.driver;
        if pause > PAUSE_MS {
            if after_pause.is_some() || !has_same_driver || pause > LONGEST_COMPILE_MS {
                break;
            }
            after_pause = Some(events.len());
        }
        pauses.push(pause);
        if is_compile(&event)
            && event.call != 0
            && let Some(again) = places.insert(event.call, events.len())
        {
            let longest = (again + 1..pauses.len()).max_by_key(|&place| pauses[place]);
            events.truncate(longest.unwrap_or(events.len()));
            break;
        }
        let is_untimed = matches!(event.outcome, Outcome::Uncached(_)) && event.wall_ms == 0;
        if is_untimed && has_same_driver && is_compile(&event) {
            after_pause = None;
        }
        start = start.min(event.start_ms);
        events.push(event);
    }
    events.truncate(after_pause.unwrap_or(events.len()));
    events
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::journal::Cause;
    use crate::reason::Reason;

    /// Each call is a number, a start and a duration, oldest first. The hundreds of the number name its build tool.
    fn last_of(calls: &[(u64, u64, u64)]) -> Vec<u64> {
        let miss = Event::since(std::time::UNIX_EPOCH, String::new(), Outcome::Miss(Cause::FirstSeen));
        let events = calls.iter().rev().map(|&(call, start_ms, wall_ms)| {
            let outcome = if wall_ms == 0 { Outcome::Uncached(Reason::Flag.into()) } else { miss.outcome.clone() };
            Event { call, start_ms, wall_ms, outcome, driver: call as u32 / 100, ..miss.clone() }
        });
        let build = Build::new(until_pause(events.clone(), &events.clone().next().unwrap()));
        build.events.iter().map(|event| event.call).collect()
    }

    #[test]
    fn a_pause_ends_a_build_but_a_long_compile_does_not() {
        assert_eq!(last_of(&[(1, 0, 100), (2, 20_000, 100), (3, 20_000, 60_000), (4, 81_000, 5)]), [2, 3, 4]);
    }

    #[test]
    fn an_untimed_compile_bridges_a_pause_within_one_run_of_a_build_tool() {
        let earlier = [(100, 0, 100), (101, 50_000, 100), (102, 50_100, 0), (103, 50_100, 200)];
        assert_eq!(last_of(&[&earlier[..], &[(104, 90_000, 5)]].concat()), [101, 102, 103, 104]);
        assert_eq!(last_of(&[&earlier[..], &[(204, 90_000, 5)]].concat()), [204]);
    }

    #[test]
    fn a_repeated_call_parts_builds_at_the_longest_pause() {
        assert_eq!(last_of(&[(1, 0, 100), (2, 110, 100), (3, 220, 100), (4, 900, 50), (2, 960, 50)]), [4, 2]);
    }
}
