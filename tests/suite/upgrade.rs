//! What earlier releases stored.
//!
//! Each fixture has a cache, a journal and settings in one release's format. Its compiler is a script, so that its
//! identity is the same on every machine.

use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, files_below};
use bstr::{BString, ByteSlice};
use sdfg_launch::journal::{Cause, Outcome};
use sdfg_launch::store::{Entry, Kind};
use sdfg_launch::technique::Technique;

fn with_fixture(name: &str) -> Sandbox {
    let mut t = Sandbox::new();
    t.run(&format!("cp -r {}/testdata/{name}/. .", env!("CARGO_MANIFEST_DIR")));
    t.run("mv cache ..");
    t.set("SDFG_LAUNCH_CONFIG", t.root.join("config.toml"));
    t.set("SDFG_TEST_COMPILER", "cc");
    assert_eq!(t.stats()["max_size_bytes"], 5u64 << 30);
    t
}

#[test]
fn the_first_format_still_opens_and_hits() {
    let t = with_fixture("format-v1");
    assert_eq!((&t.stats()["hits"], &t.stats()["misses"]), (&1.into(), &1.into()));
    let line = "./cc -Iearly -Ilate -MD -c a.c -o a.o";
    t.compile(line).hit();
    t.write("early/v.h", "shadow\n");
    assert!(!matches!(t.compile(line).0.outcome, Outcome::Hit(_)));
}

fn line(source: &str) -> String {
    format!("./cc -Iearly -Ilate -MD -MF a.d -c {source} -o a.o")
}

#[test]
fn the_second_format_still_opens_and_hits() {
    let mut t = with_fixture("format-v2");
    assert_eq!((&t.stats()["hits"], &t.stats()["misses"]), (&1.into(), &4.into()));
    t.run("sdfg-launch verify --store");
    for _ in 0..2 {
        let step = t.compile(&line("a.c"));
        step.hit();
        assert!(step.used(Technique::Upgrade), "{step:?}");
    }
    t.write("early/v.h", "shadow\n");
    assert!(matches!(t.compile(&line("a.c")).miss(), Cause::HeaderAppeared { .. }));
    t = with_fixture("format-v2");
    t.set("SDFG_LAUNCH_WITHOUT", "comments");
    assert_eq!(t.compile(&line("a.c")).miss(), Cause::SwitchedOff("upgrade".into()));
}

/// The result of precompiled.c is marked as that release marked one that it had made with an automatic PCH.
#[test]
fn results_that_a_fault_of_that_release_may_have_made_are_retired() {
    let t = with_fixture("format-v2");
    for source in ["precompiled.c", "target.c"] {
        assert_eq!(t.compile(&line(source)).miss(), Cause::Retired, "{source}");
        assert!(!t.compile(&line(source)).used(Technique::Upgrade));
    }
    let step = t.compile(&line("computed.S"));
    assert!(!matches!(step.0.outcome, Outcome::Hit(_)), "{step:?}");
}

/// Gives the technique this epoch in each stored manifest, and returns the epochs that it had.
fn swap_epochs(t: &Sandbox, technique: Technique, epoch: u8) -> Vec<u8> {
    let name = [&[technique.name().len() as u8], technique.name().as_bytes()].concat();
    let (store, mut epochs) = (t.store(), Vec::new());
    for path in files_below(&t.cache().join("v1/entries")).into_keys() {
        let Some(key) = path.file_name().unwrap().to_str().unwrap().strip_suffix(".manifests") else { continue };
        let entry = Entry { kind: Kind::Manifests, key: sdfg_launch::digest::Digest::from_hex(key).unwrap() };
        let mut manifests: Vec<BString> = store.read(entry).unwrap();
        for manifest in &mut manifests {
            epochs.extend(manifest.rfind(&name).map(|at| std::mem::replace(&mut manifest[at + name.len()], epoch)));
        }
        store.write(entry, &manifests).unwrap();
    }
    epochs
}

#[test]
fn a_result_of_an_older_epoch_is_checked_and_renewed_at_its_first_hit() {
    for (technique, epoch, line) in [
        (Technique::Scan, 2, "g++ -c a.cpp"),
        (Technique::Pch, 2, "g++ -c a.cpp"),
        (Technique::Trace, 1, "g++ -save-temps -c a.cpp"),
    ] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", if technique == Technique::Pch { "eager" } else { "off" });
        t.write("a.cpp", "#include <cstddef>\nint a;\n");
        assert!(t.compile(line).used(technique));
        let today = swap_epochs(&t, technique, epoch)[0];
        t.compile(line).hit();
        assert!(swap_epochs(&t, technique, 0).contains(&today), "{technique:?}");
        t.set("SDFG_LAUNCH_PCH", "off");
        assert_eq!(t.compile(line).miss(), Cause::Retired, "{technique:?}");
    }
}

#[test]
fn an_older_result_is_retired_only_if_it_may_lack_a_contract_a_priority_or_an_input() {
    let gcc = need!("gcc/bin/g++");
    need!("ld.lld");
    for (technique, epoch, line, is_retired) in [
        (Technique::Pch, 6, format!("{gcc} -std=c++26 -c a.cpp"), true),
        (Technique::Pch, 6, format!("{gcc} -std=c++23 -c a.cpp"), false),
        (Technique::Pch, 6, format!("{gcc} -DEARLY -c a.cpp"), true),
        (Technique::Trace, 2, "g++ -fuse-ld=lld a.cpp -o program".into(), true),
        (Technique::Trace, 2, "g++ a.cpp -o program".into(), false),
    ] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", "eager");
        t.write("early.h", "#pragma once\n#define EARLY_ONE __attribute__((constructor(101)))\n");
        let header = if line.contains("EARLY") { "\"early.h\"" } else { "<iosfwd>" };
        t.write("a.cpp", format!("#include {header}\nint main() {{}}\n"));
        assert!(t.compile(&line).used(technique));
        swap_epochs(&t, technique, epoch);
        assert_eq!(t.compile(&line).0.outcome == Outcome::Miss(Cause::Retired), is_retired, "{line}");
    }
}

#[test]
fn an_older_object_from_clang_s_pch_is_retired_only_if_its_debug_information_may_be_wrong() {
    let cc = need!("clang/bin/clang++");
    for (epoch, flags, is_retired) in [(4, "-g -I./inc", true), (4, "-I./inc", false), (3, "-g -I$PWD/inc", false)] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", "eager");
        t.write("inc/a.h", "#pragma once\nstruct A { int a; };\n");
        t.write("a.cpp", "#include <a.h>\nA a;\n");
        let line = format!("sh -c '{LAUNCHER} {cc} {flags} -c a.cpp'");
        t.run(&line);
        assert!(t.last_step().used_pch(), "{line}");
        swap_epochs(&t, Technique::Pch, epoch);
        t.run(&line);
        assert_eq!(t.last_step().0.outcome == Outcome::Miss(Cause::Retired), is_retired, "{line}");
    }
}

#[test]
fn an_older_result_from_clang_s_pch_is_retired_only_if_its_depfile_may_lack_a_path() {
    for (later, is_retired) in [("#if 0\n#include \"link/a.h\"\n#endif\n", true), ("#include <a.h>\n", false)] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", "eager");
        t.write("inc/a.h", "#pragma once\nstruct A { int a; };\n");
        t.run("ln -s inc link");
        t.write("a.cpp", format!("#include <a.h>\nA a;\n{later}"));
        let line = "clang++ -I./inc -MD -c a.cpp";
        assert!(t.compile(line).used_pch());
        swap_epochs(&t, Technique::Pch, 5);
        assert_eq!(t.compile(line).0.outcome == Outcome::Miss(Cause::Retired), is_retired, "{later}");
    }
}

#[test]
fn an_older_result_whose_output_may_have_hidden_a_header_is_retired() {
    let t = Sandbox::new();
    t.write("late/v.h", "int a;\n");
    t.write("a.c", "#include \"late/v.h\"\n");
    let line = "gcc -save-temps -c a.c -o v.h";
    t.warm(line);
    swap_epochs(&t, Technique::Trace, 1);
    assert_eq!(t.compile(line).miss(), Cause::Retired);
}
