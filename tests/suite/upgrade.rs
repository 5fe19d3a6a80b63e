//! What earlier releases stored.

use crate::sandbox::Sandbox;

/// testdata/format-v1 has a cache, a journal and settings as they were first released. Its compiler is
/// a script, so that its identity is the same on every machine.
#[test]
fn the_stored_format_still_opens_and_hits() {
    let fixture = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/format-v1");
    let mut t = Sandbox::new();
    t.run(&format!("cp -r {fixture}/. ."));
    t.set("SDFG_LAUNCH_CONFIG", t.root.join("config.toml"));
    let line = "./cc -Iearly -Ilate -MD -c a.c -o a.o";
    t.run("mv cache ..");
    assert_eq!((&t.stats()["hits"], &t.stats()["misses"]), (&1.into(), &1.into()));
    assert_eq!(t.stats()["max_size_bytes"], 5u64 << 30);
    t.compile(line).hit();
    t.write("early/v.h", "shadow\n");
    t.compile(line).miss();
}
