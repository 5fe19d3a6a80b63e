//! `report`: the page as a real browser shows it, and the trace.

use super::{assert_has, event, record, small_project};
use crate::need;
use crate::sandbox::Sandbox;
use sdfg_launch::journal::{Cause, Event, Outcome, PchUse, Via};
use serde_json::Value;

#[test]
fn a_real_build_gives_a_page_and_a_trace() {
    let (_, _) = (need!("gcc"), need!("make"));
    let sandbox = small_project();
    assert_has(&sandbox.fails("sdfg-launch report"), &["no compile is on record"]);
    for version in 1..=3 {
        sandbox.write("include/version.h", format!("#define VERSION {version}\n"));
        sandbox.run("sdfg-launch run -- make -B -j2");
    }
    assert_has(&sandbox.run("sdfg-launch report"), &["Wrote sdfg-launch-report.html: 1 hit, 2 misses"]);
    let page = sandbox.read("sdfg-launch-report.html");
    let tables = [
        "Causes of misses",
        "version.h changed",
        "2 compiles",
        "Slowest",
        "a.c",
        "edits cost most",
        "version.h",
        "4 misses",
    ];
    assert_has(&page, &tables);
    assert!(!page.contains("src=") && !page.contains("href=") && !page.contains("url("));

    let trace: Value = serde_json::from_str(&sandbox.run("sdfg-launch report --trace -o -")).unwrap();
    let slices: Vec<&Value> =
        trace["traceEvents"].as_array().unwrap().iter().filter(|slice| slice["ph"] == "X").collect();
    let mut seen: Vec<String> =
        slices.iter().map(|slice| format!("{} {}", slice["name"], slice["cat"]).replace('"', "")).collect();
    seen.sort();
    assert_eq!(seen, ["a.c miss", "app miss", "b.c miss", "main.c hit"]);
    for (index, later) in slices.iter().enumerate() {
        let end = |slice: &Value| slice["ts"].as_u64().unwrap() + slice["dur"].as_u64().unwrap();
        assert!(
            slices[..index]
                .iter()
                .all(|earlier| earlier["tid"] != later["tid"] || end(earlier) <= later["ts"].as_u64().unwrap())
        );
    }
}

#[test]
fn a_browser_draws_twenty_thousand_compiles_and_shows_odd_names_as_text() {
    let chromium = need!("chromium");
    let sandbox = Sandbox::new();
    let odd = "/p/<!--<script></script><b id=odd>&amp;\"'{style}.cpp";
    let compiles = (0..19_999).map(|n| {
        let outcome = if n % 4 == 0 { Outcome::Miss(Cause::FirstSeen) } else { Outcome::Hit(Via::Direct) };
        let pch = (n % 8 == 0).then(|| PchUse::Used("p".into()));
        Event { saved_ms: 1000, pch, ..event(n * 10, 300, &format!("/p/{n}.cpp"), outcome) }
    });
    record(&sandbox, compiles.chain([event(100_000, 100_000, odd, Outcome::Miss(Cause::HeaderChanged(odd.into())))]));
    let probe = "<script>const seen = [shown.textContent];\n\
                 const pixels = canvas.getContext('2d').getImageData(0, 0, canvas.width, canvas.height).data;\n\
                 seen.push('green ' + pixels.some((_, at) => at % 4 == 0 && pixels[at] == 0 && pixels[at + 1] == 0x9e));\n\
                 dragStart = 0; canvas.onpointerup({offsetX: canvas.clientWidth / 10}); seen.push(shown.textContent);\n\
                 canvas.ondblclick(); filter.value = 'ID=odd'; filter.oninput(); seen.push(shown.textContent);\n\
                 showTip({offsetX: toX(150000), offsetY: (calls.find(call => call.length > 300).lane + 0.5) * laneHeight});\n\
                 document.title = `${seen} ${document.getElementById('odd')}`;</script>";
    sandbox.write("page.html", sandbox.run("sdfg-launch report -o -") + probe);
    let shown = sandbox.run(&format!(
        "{chromium} --headless --no-sandbox --disable-gpu --disable-background-networking --disable-component-update \
         '--host-resolver-rules=MAP * ~NOTFOUND' --dump-dom file://$W/page.html"
    ));
    let shown = shown.split_once("<script id=\"calls\"").unwrap().0;
    let escaped = "&lt;!--&lt;script&gt;&lt;/script&gt;&lt;b id=odd&gt;&amp;amp;\"'{style}.cpp";
    assert_has(shown, &["<title>20000 of 20000 shown,green true,20", ",1 of 20000 shown null</title>"]);
    assert_has(
        shown,
        &["4 h 9 min</b>saved by hits", "41 min 40 s</b>saved by PCHs", "id=\"tip\"", escaped, "Slowest", escaped],
    );
}
