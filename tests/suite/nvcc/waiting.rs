//! cudafe++ and cicc start ahead of the next edit. Where only cicc matters, the output is PTX.

use super::{NEWEST, compare, launch, obstacle, program};
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, wait_until};
use sdfg_launch::technique::Technique::NvccWaiting;
use std::path::Path;

fn at_a_desk() -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.set("SDFG_TEST_IDLE_CORES", "");
    sandbox.set("SDFG_LAUNCH_WITHOUT", "nvcc_start,nvcc_pch");
    sandbox
}

/// Two compiles show that the source is being edited.
fn edit_twice(sandbox: &Sandbox, line: &str, start: &str) {
    for edit in ["100", "101"] {
        sandbox.write("a.cu", program(start, edit, "0"));
        launch(sandbox, line).miss();
    }
}

/// The process ids of the waiting tools, once those that are to start have read their input.
fn waiting(sandbox: &Sandbox) -> Vec<u64> {
    for slot in std::fs::read_dir(sandbox.cache().join("v1/local/locks")).unwrap().flatten() {
        if slot.file_name().to_string_lossy().starts_with("job-waiting") {
            std::fs::File::open(slot.path()).unwrap().lock().unwrap();
        }
    }
    let tools = sandbox.stats()["waiting"].as_array().unwrap().clone();
    assert!(tools.iter().all(|tool| tool["is_ready"] == true), "{tools:?}");
    tools.iter().map(|tool| tool["process"].as_u64().unwrap()).collect()
}

fn status_field(process: impl std::fmt::Display, name: &str) -> Option<String> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(":\t").map(str::to_owned))
}

fn wait_for_end(process: u64) {
    wait_until("the tool's end", || status_field(process, "State").is_none_or(|state| state.starts_with('Z')));
}

#[test]
fn an_edit_gets_the_bare_object_and_messages_from_waiting_tools() {
    let mut sandbox = at_a_desk();
    // With this, the comparison also sees temporary files that are left behind.
    sandbox.set("TMPDIR", sandbox.write("tmp/other", "").parent().unwrap());
    let line = format!("{} -lineinfo -MD -c a.cu", need!("cuda13/bin/nvcc"));
    // The first external definition is in the start, so cicc reads the module's id before it waits.
    sandbox.write("warns.h", "__global__ void first() { int unused; }\nstatic __device__ int v;\n#include <stdio.h>\n");
    let start = "#include \"warns.h\"\n#include <wchar.h>";
    edit_twice(&sandbox, &line, start);
    for (device, host) in [("v; int idle", "1"), ("undeclared", "1"), ("2", "3")] {
        assert_eq!(waiting(&sandbox).len(), 2);
        assert!(compare(&sandbox, &line, &program(start, device, host)).used(NvccWaiting), "{device}");
    }
    let tools = waiting(&sandbox);
    assert!(sandbox.run("sdfg-launch stats").contains("a.cu: cicc for compute_"));
    assert!(sandbox.run("sdfg-launch clean").contains("Ended 2 waiting"));
    tools.into_iter().for_each(wait_for_end);
}

#[test]
fn a_new_first_definition_gives_the_bare_module_id() {
    let sandbox = at_a_desk();
    let line = format!("{} -rdc=true -c a.cu", need!("cuda12/bin/nvcc"));
    edit_twice(&sandbox, &line, "static __device__ int v;");
    assert_eq!(waiting(&sandbox).len(), 2);
    assert!(
        compare(&sandbox, &line, &program("static __device__ int v;\nvoid first() {}", "++v", "0")).used(NvccWaiting)
    );
}

#[test]
fn a_tool_that_has_seen_something_else_is_dropped() {
    let mut sandbox = at_a_desk();
    let line = format!("{} -ptx a.cu", need!(NEWEST));
    let start = "#include \"early.h\"\n#include <wchar.h>";
    sandbox.write("early.h", "const int early = 1;\n");
    sandbox.set("LD_LIBRARY_PATH", sandbox.home().join("libraries"));
    std::fs::create_dir(sandbox.home().join("libraries")).unwrap();
    edit_twice(&sandbox, &line, start);
    let mut edits = 0..;
    let mut is_dropped_for = |sandbox: &Sandbox, line: &str, reason: &str| {
        let step = compare(sandbox, line, &program(start, &format!("early + {}", edits.next().unwrap()), "0"));
        assert!(obstacle(&step, NvccWaiting).contains(reason), "{step:?}");
        assert_eq!(waiting(sandbox).len(), 1);
    };
    assert_eq!(waiting(&sandbox).len(), 1);
    sandbox.write("early.h", "const int early = 2;\n");
    is_dropped_for(&sandbox, &line, "the edit came before");
    sandbox.run("sh -c 'ln -s $(gcc -print-file-name=libdl.so.2) ../libraries'");
    is_dropped_for(&sandbox, &line, "libdl.so.2 has changed");
    sandbox.set("LC_ALL", "POSIX");
    is_dropped_for(&sandbox, &line, "another command, environment or limit");
    sandbox.write("a.cu", program(start, "-1", "0"));
    sandbox.run(&format!("sh -c 'ulimit -n 500; {LAUNCHER} {line}'"));
    assert!(obstacle(&sandbox.last_step(), NvccWaiting).contains("or limit"));
}

#[test]
fn waiting_tools_are_good_guests() {
    let mut sandbox = at_a_desk();
    let line = format!("{} -ptx a.cu", need!("cuda13/bin/nvcc"));
    let mut edits = 0..;
    let mut edit = |sandbox: &Sandbox| compare(sandbox, &line, &program("", &edits.next().unwrap().to_string(), "0"));
    edit_twice(&sandbox, &line, "");
    let [tool] = waiting(&sandbox)[..] else { panic!("cicc is not waiting") };
    let holder = status_field(tool, "PPid").unwrap();
    let priority = |process: &str| sandbox.run(&format!("cut -d ' ' -f 19,41 /proc/{process}/stat"));
    assert_eq!(priority(&tool.to_string()), priority("self"));
    for descriptor in std::fs::read_dir(format!("/proc/{tool}/fd")).unwrap().flatten() {
        let file = descriptor.path().read_link().unwrap();
        let is_own_pipe = |own: std::fs::DirEntry| own.path().read_link().is_ok_and(|own| own == file);
        let is_holders = std::fs::read_dir(format!("/proc/{holder}/fd")).unwrap().flatten().any(is_own_pipe);
        assert!(is_holders || file.starts_with(sandbox.cache()) || file == Path::new("/dev/null"), "{file:?}");
    }
    sandbox.run(&format!("kill -KILL {holder}"));
    wait_for_end(tool);
    assert!(!edit(&sandbox).used(NvccWaiting));
    sandbox.run(&format!("kill -KILL {}", waiting(&sandbox)[0]));
    sandbox.set("SDFG_TEST_FREE_MEMORY", "1000000");
    assert!(!edit(&sandbox).used(NvccWaiting));
    assert_eq!(waiting(&sandbox).len(), 0);
    sandbox.env.remove("SDFG_TEST_FREE_MEMORY");
    sandbox.set("CI", "true");
    assert!(obstacle(&edit(&sandbox), NvccWaiting).contains("CI"));
    assert_eq!(waiting(&sandbox).len(), 0);
}

#[test]
fn messages_on_a_terminal_have_their_colours() {
    need!("script");
    let mut sandbox = at_a_desk();
    sandbox.set("TERM", "xterm");
    let line = format!("{} -ptx a.cu", need!("cuda13/bin/nvcc"));
    let on_terminal = |line: &str| sandbox.run(&format!("script -qec '{line}' /dev/null"));
    for edit in 0..2 {
        sandbox.write("a.cu", program("", &edit.to_string(), "0"));
        on_terminal(&format!("{LAUNCHER} {line}"));
    }
    assert_eq!(waiting(&sandbox).len(), 1);
    sandbox.write("a.cu", program("", "2; int unused", "0"));
    let ours = on_terminal(&format!("{LAUNCHER} {line}"));
    assert!(sandbox.last_step().used(NvccWaiting) && ours.contains("\x1b["), "{ours}");
    assert_eq!(ours, on_terminal(&line));
}
