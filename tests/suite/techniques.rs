//! Every result says which techniques made it, and each can be switched off by name.

use crate::sandbox::Sandbox;
use sdfg_launch::journal::Cause;
use sdfg_launch::reason::Reason;
use sdfg_launch::technique::Technique;

/// `line` has just been served with `technique`.
#[track_caller]
fn can_be_switched_off(t: &mut Sandbox, line: &str, technique: Technique) {
    let step = t.compile(line);
    step.hit();
    assert!(step.used(technique), "{step:?}");
    t.set("SDFG_LAUNCH_WITHOUT", technique.name());
    let step = t.compile(line);
    assert_eq!(step.miss(), Cause::SwitchedOff(technique.name().into()));
    assert!(!step.used(technique), "{step:?}");
    t.compile(line).hit();
    t.env.remove("SDFG_LAUNCH_WITHOUT");
}

#[test]
fn a_result_that_was_reused_is_not_served_without_its_technique() {
    let mut t = Sandbox::new();
    t.write("a.c", "#include \"v.h\"\nint a; // one\n");
    t.write("v.h", "#define UNUSED 1\n");
    t.compile("gcc -c a.c").miss();
    t.write("a.c", "#include \"v.h\"\nint a; // another\n");
    t.compile("gcc -c a.c").hit();
    assert!(t.run("sdfg-launch why a.c").contains("made with: comments, scan"));
    can_be_switched_off(&mut t, "gcc -c a.c", Technique::Comments);
    can_be_switched_off(&mut t, "gcc -DOTHER -c a.c", Technique::UnusedDefines);
    t.write("v.h", "#define UNUSED 2\n");
    can_be_switched_off(&mut t, "gcc -DOTHER -c a.c", Technique::SameTokens);
}

#[test]
fn a_result_from_a_remote_names_its_techniques_too() {
    let mut t = Sandbox::new();
    std::fs::create_dir(t.home().join("remote")).unwrap();
    t.set("SDFG_LAUNCH_REMOTE", format!("file://{}/remote", t.home().display()));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write("a.cpp", "#include <cstddef>\nint a;\n");
    assert!(t.compile("g++ -c a.cpp").used(Technique::Pch));
    t.run("sdfg-launch stats --wait");
    t.set("SDFG_LAUNCH_DIR", t.home().join("second"));
    can_be_switched_off(&mut t, "g++ -c a.cpp", Technique::Pch);
    t.run("sdfg-launch stats --wait");
    t.set("SDFG_LAUNCH_DIR", t.home().join("third"));
    t.set("SDFG_LAUNCH_WITHOUT", "pch");
    assert!(!t.compile("g++ -c a.cpp").used(Technique::Pch));
}

#[test]
fn the_scan_the_trace_and_other_checkouts_have_switches() {
    let mut t = Sandbox::new();
    for checkout in ["one", "two"] {
        t.write(format!("{checkout}/.git/HEAD"), "");
        t.write(format!("{checkout}/a.c"), "int main(void) { return 0; }\n");
        t.cd(checkout);
        t.compile("gcc -c a.c");
    }
    can_be_switched_off(&mut t, "gcc -c a.c", Technique::OtherCheckout);
    t.set("SDFG_LAUNCH_WITHOUT", "scan");
    t.warm("gcc -c a.c");
    assert_eq!(t.last_step().0.techniques, ["trace"]);
    t.warm("gcc a.o -o program");
    t.set("SDFG_LAUNCH_WITHOUT", "trace, scan");
    t.compile("gcc a.o -o program").uncached(Reason::Link);
    t.compile("gcc -c a.c").uncached(Reason::SwitchedOff);
    assert!(t.fails("sdfg-launch config set without pch,trcae").contains("`trcae` is none of scan, trace"));
}
