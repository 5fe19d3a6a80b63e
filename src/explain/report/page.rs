//! The report's HTML. The tables are written here; `timeline.js` draws the timeline from JSON.

use crate::bytes::tidy;
use crate::explain::Build;
use crate::explain::build::is_compile;
use crate::explain::causes::{self, Group, describe, label};
use crate::explain::text::{Base, count, duration, printable};
use crate::journal::{Event, Journal, Outcome, PchUse};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

const ROWS: usize = 12;

/// Text, then a time that is also drawn as a bar, and what follows it.
struct Row {
    text: String,
    note: String,
    millis: u64,
}

pub fn page(build: &Build, journal: &Journal) -> String {
    let base = Base(common_folder(build));
    let totals = &build.totals;
    // The latest moment that RFC 3339 can write.
    let start = UNIX_EPOCH + Duration::from_millis(build.start_ms().min(253_402_300_799_000));
    let start = humantime::format_rfc3339_seconds(start).to_string().replace('T', " ").replace('Z', " UTC");
    let folder = base.0.as_ref().map(|folder| format!(" · {}", folder.display())).unwrap_or_default();
    let subtitle = format!("{start} · took {}{folder}", duration(build.end_ms() - build.start_ms()));

    let hit_rate = 100 * totals.hits / (totals.hits + totals.misses).max(1);
    let mut figures = vec![
        (totals.hits.to_string(), format!("hits ({hit_rate}%)")),
        (totals.misses.to_string(), format!("misses, {} with a PCH", totals.pch_uses)),
        (totals.uncached.to_string(), "uncached".to_owned()),
        (duration(totals.saved_by_hits_ms), "saved by hits".to_owned()),
        (duration(totals.saved_by_pch_ms), "saved by PCHs".to_owned()),
    ];
    let has_farm = totals.on_farm > 0 || !totals.stayed_here.is_empty();
    if has_farm {
        figures.push((totals.on_farm.to_string(), "compiled on the farm".to_owned()));
    }
    if totals.saved_by_cmake_ms > 0 {
        figures.push((duration(totals.saved_by_cmake_ms), "saved in CMake".to_owned()));
    }
    for (hits, misses, noun) in
        [(totals.link_hits, totals.link_misses, "links"), (totals.probe_hits, totals.probe_misses, "probes")]
    {
        if hits + misses > 0 {
            figures.push((format!("{hits} of {}", hits + misses), format!("{noun} hit")));
        }
    }
    let figures: String = figures.iter().map(|(value, name)| format!("<div><b>{value}</b>{name}</div>")).collect();

    let tables = [
        table("Causes of misses", "", counted(causes::by_cause(build.compiles(), &base), "compile")),
        table("Slowest sources", "", slowest(build, &base)),
        table("Headers whose edits cost most", "in all builds on record", costly_headers(build, journal, &base)),
        table("Why no precompiled header", "", counted(causes::without_pch(build), "compile")),
        if has_farm {
            table("Why compiles stayed here", "", counted(causes::stayed_here(build), "compile"))
        } else {
            String::new()
        },
        match totals.link_misses {
            0 => String::new(),
            _ => table("Causes of link misses", "", counted(causes::by_cause(build.links(), &base), "link")),
        },
    ];
    format!(
        include_str!("page.html"),
        style = include_str!("page.css"),
        script = include_str!("timeline.js"),
        subtitle = escape(&subtitle),
        figures = figures,
        tables = tables.concat(),
        // Only `<` can end a script element.
        calls = timeline(build, &base).to_string().replace('<', "\\u003c"),
    )
}

/// The deepest folder that holds all sources, or failing that most: a few may lie far away.
fn common_folder(build: &Build) -> Option<PathBuf> {
    let mut sources: Vec<PathBuf> = build.compiles().map(|event| tidy(Path::new(&event.source))).collect();
    sources.retain(|source| source.is_absolute());
    sources.sort();
    let folders = sources.get(sources.len() / 2)?.ancestors().skip(1).filter(|folder| folder.parent().is_some());
    let held = |folder: &Path| sources.iter().filter(|source| source.starts_with(folder)).count();
    let holding = |least: usize| folders.clone().find(|folder| held(folder) >= least);
    holding(sources.len()).or_else(|| holding(sources.len() / 2 + 1)).map(Path::to_owned)
}

fn slowest(build: &Build, base: &Base) -> Vec<Row> {
    // A hit stands for the compile that it saved.
    let compile_ms = |event: &Event| match event.outcome {
        Outcome::Hit(_) => event.wall_ms.saturating_add(event.saved_ms),
        _ => event.wall_ms,
    };
    let mut events: Vec<&Event> = build.compiles().filter(|event| compile_ms(event) > 0).collect();
    events.sort_by_key(|event| std::cmp::Reverse(compile_ms(event)));
    let row = |event: &Event| {
        let note = if matches!(event.outcome, Outcome::Hit(_)) { "saved by a hit" } else { label(&event.outcome) };
        Row { text: base.shorten(&event.source), note: note.to_owned(), millis: compile_ms(event) }
    };
    events.into_iter().map(row).collect()
}

/// One build seldom has more than one edit, so earlier builds of the same sources count too.
fn costly_headers(build: &Build, journal: &Journal, base: &Base) -> Vec<Row> {
    let sources: foldhash::HashSet<&str> = build.compiles().map(|event| &*event.source).collect();
    let is_related = |event: &Event| {
        sources.contains(&*event.source)
            || base.0.as_ref().is_some_and(|base| tidy(Path::new(&event.source)).starts_with(base))
    };
    let events: Vec<Event> = journal.search("header_").filter(|event| is_compile(event) && is_related(event)).collect();
    counted(causes::by_header(events.iter(), base), "miss")
}

fn counted(groups: Vec<Group>, noun: &str) -> Vec<Row> {
    let row = |group: Group| Row { note: count(group.events.len(), noun), text: group.text, millis: group.lost_ms };
    groups.into_iter().map(row).collect()
}

/// Lists the start, length, lane, class, source and outcome of each call.
fn timeline(build: &Build, base: &Base) -> Value {
    let call = |(lane, event): (usize, &Event)| {
        let class = if matches!(event.pch, Some(PchUse::Used(_))) { "pch" } else { label(&event.outcome) };
        let (source, mut text) = (base.shorten(&event.source), describe(&event.outcome, base));
        if event.ran_on_farm() {
            text += "; compiled on the farm";
        } else if let Some(reason) = event.why_it_stayed() {
            text += &format!("; stayed here, since {reason}");
        }
        json!([event.start_ms - build.start_ms(), event.wall_ms, lane, class, source, text])
    };
    super::lay_out(build).into_iter().map(call).collect()
}

fn table(title: &str, remark: &str, rows: Vec<Row>) -> String {
    let mut html = format!("<section><h2>{title} <small>{remark}</small></h2><table>");
    let longest = rows.iter().map(|row| row.millis).max().unwrap_or(0).max(1);
    for Row { text, note, millis } in rows.iter().take(ROWS) {
        let share = 100.0 * *millis as f64 / longest as f64;
        let time = if *millis == 0 { "not timed".to_owned() } else { duration(*millis) };
        html += &format!(
            "<tr><td>{}<td class=note>{note}<td class=time style=\"--share:{share:.0}%\">{time}",
            escape(text)
        );
    }
    match rows.len() {
        0 => html += "<tr><td class=note>None",
        length if length > ROWS => html += &format!("<tr><td class=note colspan=3>and {} more", length - ROWS),
        _ => {}
    }
    html + "</table></section>\n"
}

/// Escapes text that stands between tags.
fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
