//! Links and probes are counted and explained apart from compiles.

use super::assert_has;
use crate::sandbox::Sandbox;
use serde_json::Value;

/// One compile, a link that misses, hits and misses again, and a probe that misses and hits.
fn built() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("SDFG_LAUNCH_BUILD", "all");
    sandbox.write("main.c", "int main(void) { return STATUS; }\n");
    sandbox.write("conftest.c", "int main(void) { return 0; }\n");
    sandbox.run("sdfg-launch gcc -O2 -flto -DSTATUS=0 -c main.c");
    for _ in 0..2 {
        sandbox.run("sdfg-launch gcc -O2 -flto main.o -o app");
        sandbox.run("sdfg-launch gcc conftest.c -o conftest");
    }
    sandbox.run("gcc -O2 -flto -DSTATUS=1 -c main.c");
    sandbox.run("sdfg-launch gcc -O2 -flto main.o -o app");
    sandbox
}

#[test]
fn why_says_that_a_link_ran_bare_for_its_ever_new_inputs() {
    let sandbox = Sandbox::new();
    for edit in 0..4 {
        sandbox.write("main.c", format!("int main(void) {{ return {edit}; }}\n"));
        sandbox.run("gcc -c main.c");
        sandbox.run("sdfg-launch gcc main.o -o app");
    }
    assert_has(&sandbox.run("sdfg-launch why app"), &["its inputs have been new each time"]);
}

#[test]
fn stats_why_and_report_keep_them_apart() {
    let sandbox = built();
    let why: Value = serde_json::from_str(&sandbox.run("sdfg-launch why --json")).unwrap();
    for json in [&sandbox.stats(), &why] {
        let names = ["hits", "misses", "link_hits", "link_misses", "probe_hits", "probe_misses"];
        assert_eq!(names.map(|name| json[name].as_u64().unwrap()), [0, 1, 1, 2, 1, 1], "{:#?}", sandbox.events());
    }
    assert_eq!([&why["causes"], &why["link_causes"]].map(|causes| causes.as_array().unwrap().len()), [1, 2]);
    assert_has(&sandbox.run("sdfg-launch stats"), &["Links", "3  1 hit, 2 misses", "Probes", "2  1 hit, 1 miss"]);
    assert_has(
        &sandbox.run("sdfg-launch why"),
        &["0 hits, 1 miss, 1 link hit, 1 probe hit", "Links\n    1 hit, 2 misses", "main.o changed (app)", "Probes\n"],
    );
    assert_has(&sandbox.run("sdfg-launch why app"), &["miss", "main.o changed"]);
    let page = sandbox.run("sdfg-launch report -o -");
    assert_has(&page, &["1 of 3</b>links hit", "1 of 2</b>probes hit", "Causes of link misses", "main.o changed"]);
    assert_eq!(sandbox.run("sdfg-launch report --trace -o -").matches("\"work\":\"link\"").count(), 3);
}
