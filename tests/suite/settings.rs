//! Settings, statistics, eviction and cleaning.

mod ccache;

use crate::sandbox::{Sandbox, files_below};
use sdfg_launch::journal::Cause;
use sdfg_launch::reason::Reason;

#[test]
fn the_environment_beats_the_project_which_beats_the_user() {
    let mut t = Sandbox::new();
    t.run("sdfg-launch config set pch eager");
    t.run("sdfg-launch config set max_size '5 GiB'");
    assert_eq!(t.run("sdfg-launch config get pch"), "eager\n");
    t.write("sdfg-launch.toml", "\u{feff}# ours\r\npch = \"off\" # why\r\n");
    t.cd("src/deep");
    let listing = t.run("sdfg-launch config");
    assert!(listing.contains("pch = off") && listing.contains("sdfg-launch.toml:2"), "{listing}");
    assert!(listing.contains("max_size = 5.0 GiB"), "{listing}");
    t.cd("");
    t.run("sdfg-launch config set --project pch eager");
    assert!(t.read("sdfg-launch.toml").contains("pch = \"eager\" # why"));
    t.set("SDFG_LAUNCH_PCH", "auto");
    t.set("SDFG_LAUNCH_MAX_SIZE", "5G");
    assert_eq!(t.run("sdfg-launch config get pch"), "auto\n");
    assert_eq!(t.stats()["max_size_bytes"], 5_000_000_000u64);
}

#[test]
fn a_bad_setting_is_named_with_its_place_and_never_fails_a_compile() {
    let mut t = Sandbox::new();
    t.write("a.c", "int x;\n");
    for (text, expected) in [
        (
            "\npch_haeder = \"a.h\"\n",
            "sdfg-launch.toml:2: there is no setting `pch_haeder`; did you mean `pch_header`?",
        ),
        ("pch = \"fast\"", "sdfg-launch.toml:1: bad value for `pch`: `fast` is none of auto, eager, broad, off"),
        ("prefix = \"evil\"", "sdfg-launch.toml:1: a project cannot set `prefix`"),
        ("dir = \"here\"", "a project cannot set `dir`"),
        ("\n\npch = off", "sdfg-launch.toml:3: "),
    ] {
        t.write("sdfg-launch.toml", text);
        assert!(t.fails("sdfg-launch config").contains(expected), "{}", t.fails("sdfg-launch config"));
        let compiled = t.observe("sdfg-launch gcc -c a.c");
        assert!(compiled.code == Some(0) && compiled.stderr.contains(expected) && compiled.files.len() == 1);
    }
    t.write("sdfg-launch.toml", "");
    t.set("SDFG_LAUNCH_MAXSIZE", "1G");
    assert!(t.fails("sdfg-launch config").contains("did you mean `max_size`?"));
    assert!(t.fails("sdfg-launch config set max_size big").contains("not a size"));
}

#[test]
fn disable_recache_and_read_only() {
    let mut t = Sandbox::new();
    t.write("a.c", "int x;\n");
    t.set("SDFG_LAUNCH_READ_ONLY", "1");
    t.compile("gcc -c a.c").miss();
    assert_eq!(t.store().entries().count(), 0);
    t.set("SDFG_LAUNCH_READ_ONLY", "");
    t.compile("gcc -c a.c").miss();
    t.set("SDFG_LAUNCH_READ_ONLY", "true");
    t.compile("gcc -c a.c").hit();
    t.set("SDFG_LAUNCH_RECACHE", "yes");
    assert_eq!(t.compile("gcc -c a.c").miss(), Cause::Recache);
    t.write("sdfg-launch.toml", "disable = true");
    t.compile("gcc -c a.c").uncached(Reason::Disabled);
}

#[test]
fn stats_count_zero_and_survive_cleaning() {
    let mut t = Sandbox::new();
    t.write("a.c", "int x;\n");
    t.warm("gcc -c a.c");
    t.compile("gcc -E a.c");
    let counts = |t: &Sandbox| ["hits", "misses", "uncached"].map(|name| t.stats()[name].as_u64().unwrap());
    assert_eq!(counts(&t), [1, 1, 1]);
    assert!(t.stats()["size_bytes"].as_u64() > Some(0));
    assert!(t.run("sdfg-launch stats").contains("50.0%"));
    t.run("sdfg-launch clean --all");
    assert_eq!((counts(&t), &t.stats()["size_bytes"]), ([1, 1, 1], &0.into()));
    t.run("sdfg-launch stats --zero");
    t.set("SDFG_LAUNCH_LOG", t.home().join("log"));
    t.compile("gcc -c a.c").miss();
    assert_eq!(counts(&t), [0, 1, 0]);
    assert!(t.read("../log").contains("run /usr/bin/gcc -c a.c"));
}

#[test]
fn eviction_keeps_what_was_used_last() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_MAX_SIZE", "100 kB");
    for n in 0..12u8 {
        let noise = (0..300u32).flat_map(|k| sdfg_launch::digest::Digest::of(&[&[n][..], &k.to_le_bytes()].concat()).0);
        t.write(
            format!("a{n}.c"),
            format!("char noise[] = {{{}}};\n", noise.map(|byte| format!("{},", byte as i8)).collect::<String>()),
        );
        t.run(&format!("sdfg-launch gcc -c a{n}.c"));
        t.run("sdfg-launch gcc -c a0.c");
        t.last_step().hit();
    }
    let on_disk: u64 =
        files_below(&t.cache().join("v1/entries")).keys().map(|path| path.metadata().unwrap().len()).sum();
    assert!((50_000..=100_000).contains(&on_disk), "{on_disk}");
    assert_eq!(t.stats()["size_bytes"], on_disk);
    t.compile("gcc -c a11.c").hit();
    t.compile("gcc -c a1.c").miss();
}

#[test]
fn a_cache_restored_without_its_index_hits_and_knows_its_size() {
    let mut t = Sandbox::new();
    t.write("a.c", "#include <stdio.h>\n");
    t.warm("gcc -c a.c");
    let size = t.stats()["size_bytes"].clone();
    t.run("mkdir -p ../restored/v1");
    t.run("cp -r ../cache/v1/entries ../restored/v1/");
    t.set("SDFG_LAUNCH_DIR", t.home().join("restored"));
    t.compile("gcc -c a.c").hit();
    assert_eq!(t.stats()["size_bytes"], size);
}

fn last_used_hours_ago(path: &std::path::Path, hours: u64) {
    let time = std::time::SystemTime::now() - std::time::Duration::from_secs(hours * 3600);
    std::fs::File::open(path).unwrap().set_modified(time).unwrap();
}

#[test]
fn clean_trims_by_the_time_of_last_use() {
    let t = Sandbox::new();
    for name in ["a", "b"] {
        t.write(format!("{name}.c"), format!("int {name};\n"));
        t.run(&format!("sdfg-launch gcc -c {name}.c"));
    }
    files_below(&t.cache().join("v1/entries")).keys().for_each(|path| last_used_hours_ago(path, 50));
    t.run("sdfg-launch clean --older-than 3d");
    t.compile("gcc -c a.c").hit();
    assert!(!t.run("sdfg-launch --evict-older-than 2d").contains("Freed 0 B"));
    t.compile("gcc -c a.c").hit();
    t.compile("gcc -c b.c").miss();
    assert!(t.fails("sdfg-launch --evict-older-than soon").contains("`soon` is not an age"));
}

#[test]
fn an_idle_precompiled_header_is_evicted_before_an_older_result() {
    use sdfg_launch::store::{Entry, Kind, Part};
    for (idle_hours, pch_stays) in [(2, false), (0, true)] {
        let mut t = Sandbox::new();
        let store = t.store();
        let result = store.path(Entry { kind: Kind::Bundle, key: store.write_bundle(&[Part::Bytes(b"x")]).unwrap() });
        let pch = store.path(store.adopt_plain(&t.write("pch", [1; 1000])).unwrap());
        last_used_hours_ago(&result, 3);
        last_used_hours_ago(&pch, idle_hours);
        assert_eq!(t.stats()["pch_size_bytes"], 1000);
        t.set("SDFG_LAUNCH_MAX_SIZE", "1001");
        t.run("sdfg-launch clean");
        assert_eq!((pch.exists(), result.exists()), (pch_stays, !pch_stays));
    }
}
