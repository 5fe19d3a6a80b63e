//! A worker gets what the compile reads, and nothing else.

use super::relay::Relay;
use super::*;
use crate::farm_project;
use crate::remote::SECRET;
use bstr::ByteSlice;
use sdfg_launch::journal::Cause;

#[test]
fn old_outputs_keep_their_modes_as_they_do_here() {
    let project = farm_project!();
    let (line, outputs) = (format!("{COMPILE} -fstack-usage"), ["main.o", "main.d", "main.su"]);
    project.second_miss(&line, "main.c", "").travelled();
    project.edit();
    let over_old = |line: &str| crate::outputs::over_old_files(&project, line, &outputs, "old", 0o600);
    assert!(over_old(&line) == over_old(&format!("sdfg-launch {line}")));
    project.last_step().travelled();
}

#[test]
fn a_changed_a_shadowing_and_an_optional_header_all_reach_the_worker() {
    let project = farm_project!();
    project.warm_up();
    let optional = "#if __has_include(<optional.h>)\n#define VALUE 7\n#else\n#define VALUE 3\n#endif\n";
    for (header, text) in [
        ("late/value.h", "#define VALUE 2\n"),
        ("early/value.h", optional),
        ("late/optional.h", "It is never read."),
        ("early/value.h", "#include_next <value.h>\n"),
    ] {
        project.write(header, text);
        let step = project.compile(COMPILE);
        step.travelled();
        assert!(matches!(step.miss(), Cause::HeaderChanged(_) | Cause::HeaderAppeared { .. }));
        project.compile(COMPILE).hit();
    }
    assert!(!project.log().contains(" -M "), "a preprocessor has run");

    project.edit_to("main.c", "#line 1 \"grammar.y\"\nstatic int unused;");
    project.write("grammar.y", "gcc quotes this line.\n");
    project.compile(COMPILE).stayed("did not have the same files: grammar.y");
}

#[test]
fn for_microsoft_s_target_a_header_beside_an_includer_reaches_the_worker() {
    let project = farm_project!();
    project.write("lib/lib.h", "#include \"value.h\"\n");
    project.write("src/value.h", "#define VALUE 2\n");
    let target = "--target=x86_64-pc-windows-msvc -mno-incremental-linker-compatible";
    let line = format!("{} {target} -Ilib -Ilate -c src/a.c", crate::need!("clang"));
    project.second_miss(&line, "src/a.c", "#include \"lib.h\"\nint value = VALUE;").travelled();
}

#[test]
fn the_last_manifest_says_what_a_pasted_name_comes_to() {
    const PASTED: &str =
        "#include <stddef.h>\n#define QUOTE(x /**/) #x\n#define HEADER(stem) QUOTE(stem.h)\n#include HEADER(value)\n";
    let project = farm_project!();
    let preprocessor_runs = || project.log().matches(" -M ").count();
    project.write("main.c", PASTED);
    project.compile(COMPILE).stayed("it has to be traced");
    project.edit_to("main.c", &format!("{PASTED}int value = VALUE;"));
    project.compile(COMPILE).travelled();
    assert_eq!(preprocessor_runs(), 0);

    // The manifest knows neither of these headers, and only the first is in reach of the scan.
    project.write("late/first.h", "#include \"second.h\"\n");
    project.write("late/second.h", "#define SECOND 2\n");
    project.edit_to("main.c", &format!("{PASTED}#include <first.h>\nint value = SECOND;"));
    project.compile(COMPILE).travelled();
    assert_eq!(preprocessor_runs(), 1);

    project.write("early/value.h", "#define VALUE 5\n");
    project.edit_to("main.c", &format!("{PASTED}int value = VALUE;"));
    project.compile(COMPILE).travelled();
}

/// The prediction has `late/inner.h`, but not the header that shadows it. The worker succeeds with the wrong one, and the
/// scan reaches all that it lists.
#[test]
fn a_result_does_not_count_if_a_look_up_had_another_answer() {
    const START: &str =
        "#include <stddef.h>\n#define QUOTE(x /**/) #x\n#define HEADER(stem) QUOTE(stem.h)\n#include HEADER(value)\n";
    let project = farm_project!();
    project.write("late/inner.h", "#undef VALUE\n#define VALUE 1\n");
    project.write("early/inner.h", "#undef VALUE\n#define VALUE 2\n");
    project.write("outer.h", "#include <inner.h>\n");
    project.write("main.c", START);
    project.compile(COMPILE).miss();
    project.edit_to(
        "main.c",
        &format!("{START}#if 0\n#include \"late/inner.h\"\n#endif\n#include \"outer.h\"\nint value = VALUE;"),
    );
    project.compile(COMPILE).travelled();
    assert_eq!(project.log().matches(" -M ").count(), 1);
}

#[test]
fn only_what_counts_and_is_missing_is_sent() {
    let mut project = farm_project!();
    let relay = Relay::before(project.server.port);
    project.use_port(relay.port);
    for name in ["DEPLOY_TOKEN", "MY_OWN_NOTE", "AWS_SECRET_ACCESS_KEY", "SDFG_LAUNCH_REMOTE_TOKEN"] {
        project.set(name, format!("{SECRET}-of-a-variable"));
    }
    project.set("SDFG_LAUNCH_FARM_PLATFORM", "OSFamily=linux");
    project.set("CPATH", "from-variable");
    project.write("from-variable/value.h", "Another header shadows this one.");
    project.write(format!("late/{SECRET}-of-a-name.h"), format!("{SECRET}-of-a-file"));
    project.warm_up();
    let sent = relay.requests("").concat();
    assert!(!sent.contains_str(format!("{SECRET}-of-a")) && !sent.contains_str("Another header shadows"));
    assert!(["#define VALUE 1", "from-variable", "OSFamily"].iter().all(|text| sent.contains_str(text)));

    relay.reset();
    project.next_miss().travelled();
    let methods = ["GetCapabilities", "FindMissingBlobs", "BatchUpdateBlobs", "Execute", "Read"];
    assert_eq!((methods.map(|method| relay.requests(method).len()), relay.requests("").len()), ([1; 5], 5));
    let sent = relay.requests("BatchUpdateBlobs").concat();
    assert!(sent.contains_str("int version") && !sent.contains_str("#define VALUE 1") && sent.len() < 20_000);
}

#[test]
fn a_name_that_the_protocol_cannot_spell_keeps_a_compile_here() {
    use std::os::unix::ffi::OsStrExt;
    let project = farm_project!();
    project.warm_up();
    project.write(std::ffi::OsStr::from_bytes(b"caf\xe9.h"), "int accent;\n");
    project.write("main.c", b"#include \"caf\xe9.h\"\n");
    project.compile(COMPILE).stayed("its name is not UTF-8");
    project.next_miss().travelled();
}
