//! When PCHs are built, and in which order.

use super::{before_cc1plus, held, pchs};
use crate::sandbox::{Sandbox, wait_until};
use std::time::Duration;

/// From the cheapest to the dearest.
const HEADERS: [&str; 3] = ["sstream", "fstream", "regex"];

/// Each source has a standard header of its own, and then reads the header that is edited.
fn build(t: &Sandbox, version: u32) -> Vec<crate::sandbox::Step> {
    t.write("version.h", format!("#pragma once\nint version = {version};\n"));
    let compile = |name: &str| {
        t.write(format!("{name}.cpp"), format!("#include <{name}>\n#include \"version.h\"\n"));
        t.run(&format!("sdfg-launch g++ -c {name}.cpp"));
        t.last_step()
    };
    HEADERS.map(compile).into()
}

fn wait_for_builder(t: &Sandbox) {
    wait_until("the builder", || t.store().folder.job_slot("pch", 0, Duration::ZERO).is_some());
}

#[test]
fn after_a_header_edit_its_readers_get_their_pchs_dearest_first_and_the_next_edit_gains() {
    let mut t = Sandbox::new();
    t.set("SDFG_TEST_IDLE_CORES", "1");
    // The first PCH takes until the whole build has asked for its own.
    before_cc1plus(&mut t, "*--output-pch*", "timeout 60 sh -c 'until [ -e built ]; do sleep 0.1; done'");
    build(&t, 1);
    build(&t, 2);
    t.write("built", "");
    wait_for_builder(&t);
    let newest_first = Vec::from_iter(pchs(&t).iter().map(|pch| pch["directives"][0].as_str().unwrap().to_owned()));
    let at = |name: &str| newest_first.iter().position(|it| it.contains(name)).unwrap();
    assert!(at("regex") > at("fstream"), "{newest_first:?}");
    for (step, name) in build(&t, 3).iter().zip(HEADERS) {
        assert_eq!(held(&t, step), format!("#include <{name}>"));
    }
}

#[test]
fn the_edit_of_a_comment_counts_although_it_hits() {
    let mut t = Sandbox::new();
    t.set("SDFG_TEST_IDLE_CORES", "1");
    t.write("a.cpp", "#include <regex>\n#include \"version.h\"\n");
    let compile = |header: &str| {
        t.write("version.h", header);
        t.compile("g++ -c a.cpp")
    };
    compile("int version = 1; // One\n").miss();
    compile("int version = 1; // Two\n").hit();
    wait_until("the PCH", || !pchs(&t).is_empty());
    assert_eq!(held(&t, &compile("int version = 2; // Two\n")), "#include <regex>");
}

#[test]
fn those_take_only_a_share_of_the_cache() {
    let mut t = Sandbox::new();
    t.set("SDFG_TEST_IDLE_CORES", "1");
    t.set("SDFG_LAUNCH_MAX_SIZE", "64MB");
    build(&t, 1);
    build(&t, 2);
    wait_for_builder(&t);
    assert_eq!(pchs(&t).len(), 1);
}

#[test]
fn a_builder_keeps_a_share_of_a_busy_processor() {
    let mut t = Sandbox::new();
    t.set("SDFG_TEST_IDLE_CORES", "1");
    before_cc1plus(&mut t, "*--output-pch*", "read -r status </proc/self/stat; echo $status >status");
    for n in 0..2 {
        t.write("a.cpp", format!("#include <sstream>\nint x = {n};\n"));
        t.run("sdfg-launch g++ -c a.cpp");
    }
    wait_for_builder(&t);
    // Linux gives the idle class next to nothing beside a busy process.
    let class = t.read("status").split(' ').nth(40).unwrap().parse();
    assert_eq!((class, pchs(&t).len()), (Ok(libc::SCHED_OTHER), 1));
}
