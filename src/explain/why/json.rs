//! The answers as JSON.

use super::History;
use crate::explain::Build;
use crate::explain::causes::{self, Group, describe, kind, label};
use crate::explain::text::{Base, seconds};
use crate::journal::{Event, Outcome};
use serde_json::{Value, json};

pub fn build_json(build: &Build) -> Value {
    let counted = |group: &Group| json!({"text": group.text, "count": group.events.len()});
    let cmake = build.events.iter().filter(|event| matches!(event.outcome, Outcome::Cmake(_)));
    json!({
        "start_ms": build.start_ms(),
        "seconds": seconds(build.end_ms() - build.start_ms()),
        "hits": build.totals.hits,
        "misses": build.totals.misses,
        "uncached": build.totals.uncached,
        "saved_seconds": seconds(build.totals.saved_ms()),
        "causes": Value::from_iter(causes::by_cause(build.compiles(), &Base::default()).iter().map(cause)),
        "link_hits": build.totals.link_hits,
        "link_misses": build.totals.link_misses,
        "link_causes": Value::from_iter(causes::by_cause(build.links(), &Base::default()).iter().map(cause)),
        "probe_hits": build.totals.probe_hits,
        "probe_misses": build.totals.probe_misses,
        "pch_uses": build.totals.pch_uses,
        "on_farm": build.totals.on_farm,
        "techniques": build.techniques(),
        "without_pch": Value::from_iter(causes::without_pch(build).iter().map(counted)),
        "passed_over": Value::from_iter(causes::passed_over(build).iter().map(counted)),
        "cmake": Value::from_iter(cmake.map(event_json)),
        "other_calls": Value::from_iter(causes::other_calls(build).iter().map(counted)),
    })
}

fn cause(group: &Group) -> Value {
    let outcome = &group.events[0].outcome;
    json!({
        "outcome": label(outcome),
        "kind": kind(outcome),
        "text": group.text,
        "count": group.events.len(),
        "seconds": seconds(group.lost_ms),
        "sources": group.sources(),
    })
}

pub fn histories_json(histories: &[History]) -> Value {
    let one = |History { source, latest, miss }: &History| {
        let (latest, miss) = (event_json(latest), miss.as_ref().map(event_json));
        json!({"source": source, "latest": latest, "latest_miss": miss})
    };
    json!({"sources": Value::from_iter(histories.iter().map(one))})
}

pub fn event_json(event: &Event) -> Value {
    json!({
        "source": event.source,
        "start_ms": event.start_ms,
        "seconds": seconds(event.wall_ms),
        "saved_seconds": seconds(event.saved_ms),
        "work": event.work,
        "outcome": label(&event.outcome),
        "kind": kind(&event.outcome),
        "text": describe(&event.outcome, &Base::default()),
        "pch": event.pch,
        "techniques": event.techniques,
        "passed_over": event.passed_over,
    })
}
