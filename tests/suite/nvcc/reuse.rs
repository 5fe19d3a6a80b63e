//! What a CUDA compile takes from earlier ones: the preprocessed start, a PCH of the host's code, and cubins.

use super::{NEWEST, blur, compare, launch, obstacle, program, with_log};
use crate::need;
use crate::sandbox::{Sandbox, wait_until};
use sdfg_launch::journal::Cause;
use sdfg_launch::technique::Technique::{NvccCubin, NvccEarlyHost, NvccPch, NvccStart, NvccSteps};

const NAMESPACE: &str = "unshare --map-root-user --pid --fork --mount-proc";

/// What is due is then ready when the compile ends. The first miss is audited, and prepares nothing.
fn eager() -> Sandbox {
    let mut sandbox = with_log(Sandbox::new());
    sandbox.set("SDFG_LAUNCH_PCH", "eager");
    sandbox
}

#[test]
fn the_start_is_reused_under_the_flags_of_cmake_and_makefiles() {
    let (nvcc, mut sandbox) = (need!("cuda13/bin/nvcc"), eager());
    sandbox.set("SDFG_LAUNCH_PREFIX", sandbox.script("../farm", "echo \"$1\" >>../farmed; exec \"$@\""));
    let folder = nvcc.replace("bin/nvcc", "targets/x86_64-linux/include");
    let line = format!("{nvcc} -ccbin g++ -lineinfo -Xcompiler -Wall,-fPIC -isystem {folder} -c a.cu");
    for (edit, line) in [line.replace("-lineinfo", ""), line.clone()].iter().enumerate() {
        sandbox.write("a.cu", program("#include <cstdio>", "1", &format!("EOF + {edit}")));
        launch(&sandbox, line).miss();
    }
    let step = compare(&sandbox, &line, &program("#include <cstdio>", "2", "3"));
    assert!(step.used(NvccStart) && step.used(NvccPch), "{step:?}");
    assert_eq!(sandbox.read("../farmed"), "g++\n", "only a host compile without shortcuts goes there");
}

#[test]
fn what_comes_before_an_edited_header_s_own_code_is_reused() {
    let line = format!("{} -O2 -MD -Xcompiler -Wall -c a.cu", need!("cuda13/bin/nvcc"));
    let sandbox = eager();
    let header = |start: &str, code: &str| {
        let text = format!("#ifndef H\n#define H {start}\n#include <stdio.h>\n{code}\n#endif\n");
        sandbox.write("own/h.cuh", text);
    };
    let source = |host| program("#ifndef NEVER\n#include \"own/outer.cuh\"\n#else\n#error\n#endif", "H", host);
    sandbox.write("own/outer.cuh", "#pragma once\n#include \"h.cuh\"\nconst int outer = __LINE__;\n");
    sandbox.write("a.cu", source("g()"));
    for edit in 0..2 {
        header("1", &format!("#define GONE\ninline int g() {{ return EOF + {edit}; }}"));
        launch(&sandbox, &line).miss();
    }
    header("1", "#ifdef GONE\n#error\n#endif\n\nint g() { return __INCLUDE_LEVEL__ + __LINE__ + sizeof __FILE__; }");
    let step = compare(&sandbox, &line, &source("g() + outer"));
    assert!(step.used(NvccStart) && step.used(NvccPch), "{step:?}");

    let mut sandbox = sandbox;
    sandbox.set("SDFG_LAUNCH_PCH", "auto");
    sandbox.write("own/h.cuh", sandbox.read("own/h.cuh").replace("ifdef GONE", "if !__has_include(\"outer.cuh\")"));
    let step = compare(&sandbox, &line, &source("g()"));
    assert!(obstacle(&step, NvccStart).contains("needs more") && step.used(NvccPch), "{step:?}");
    sandbox.write("own/h.cuh", sandbox.read("own/h.cuh").replace("H 1", "H 2"));
    assert!(obstacle(&compare(&sandbox, &line, &source("g()")), NvccStart).contains("not been prepared"));
}

#[test]
fn a_process_id_in_the_start_leaves_a_pch_of_what_comes_before_it() {
    let (nvcc, sandbox) = (need!("cuda13/bin/nvcc"), eager());
    let start = "#include <early.h>\n#include <hidden.h>\n";
    // In the source's own code, an operator for a type that a concept has seen would rule the PCH out.
    sandbox.write("early.h", "struct Key {};\ntemplate <class T> concept Summed = requires(T t) { t + t; };\n");
    let hidden = "namespace library { namespace { __device__ int hidden; } }\nKey operator+(Key, Key);\n";
    sandbox.write("hidden.h", hidden);
    let compile = |name: &str| {
        sandbox
            .write(format!("{name}.cu"), format!("{start}static __global__ void {name}() {{ library::hidden++; }}\n"));
        launch(&sandbox, &format!("{nvcc} -I. -std=c++20 -rdc=true -w -c {name}.cu"))
    };
    assert_eq!(["one", "two", "three"].map(|name| compile(name).used(NvccPch)), [false, false, true]);
    sandbox.run(&format!("{nvcc} -dlink one.o three.o -o link.o"));
}

#[test]
fn the_host_s_pch_has_the_replay_and_the_rules_of_any_other() {
    let (nvcc, sandbox) = (need!("cuda13/bin/nvcc"), eager());
    let line = format!("{nvcc} -O2 -std=c++20 -Xcompiler -Wall,-Werror -c a.cu");
    let slow = "__attribute__((optimize(\"O0\"))) inline double slow(double x) { return x / 3; }";
    sandbox.write(
        "v.h",
        format!("{slow}\nstruct Key {{}};\ntemplate <class T> concept Hashed = requires(T t) {{ hash(t); }};\n"),
    );
    let start = "#include \"v.h\"";
    for edit in 0..2 {
        sandbox.write("a.cu", program(start, "1", &edit.to_string()));
        launch(&sandbox, &line).miss();
    }
    let edited = program(start, "1", "slow(*p) / 3");
    assert!(compare(&sandbox, &line, &edited).used(NvccPch));
    assert!(!compare(&sandbox, &line, &format!("{edited}int hash(Key);\n")).used(NvccPch));
}

#[test]
fn edits_reuse_the_start_while_it_holds() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut sandbox = eager();
    let line = format!("{nvcc} -O2 -MD -c a.cu");
    let start = "#include <cstdio>\n#include \"v.h\"\n";
    sandbox.write("v.h", "#define V 1\n#pragma GCC poison banned\nconst int used = __COUNTER__;\n");
    for edit in 0..2 {
        sandbox.write("a.cu", program(start, "V", &format!("EOF + {edit}")));
        launch(&sandbox, &line).miss();
    }
    let step = compare(&sandbox, &line, &program(start, "V", "__LINE__"));
    assert!([NvccSteps, NvccStart, NvccPch, NvccCubin].iter().all(|&it| step.used(it)) && step.used_pch(), "{step:?}");
    let listed: serde_json::Value = serde_json::from_str(&sandbox.run("sdfg-launch pch list --json")).unwrap();
    assert_eq!(listed[0]["uses"], 1, "{listed}");
    let step = compare(&sandbox, &line, &program(start, "\n\nV + p[1]", "__COUNTER__"));
    assert!(!step.used(NvccStart) && step.used(NvccPch), "{step:?}");
    compare(&sandbox, &line, &program(start, "V", "sizeof(int banned)"));

    sandbox.set("SDFG_LAUNCH_PCH", "auto");
    sandbox.write("v.h", "#define V 2\n");
    assert!(!compare(&sandbox, &line, &program(start, "V", "V")).used(NvccStart));
}

#[test]
fn a_macro_that_the_tail_redefines_warns_as_it_does_bare() {
    let (line, sandbox) = (format!("{} -ptx a.cu", need!("cuda13/bin/nvcc")), eager());
    sandbox.write("v.h", "#define V 1\n#define JOIN(a, b) a##b\n");
    let source = |tail: &str| format!("#include \"v.h\"\n__device__ int first = V;\n{tail}\n__device__ int v = V;\n");
    for edit in 0..2 {
        sandbox.write("a.cu", source(&format!("int edit{edit};")));
        launch(&sandbox, &line).miss();
    }
    assert!(compare(&sandbox, &line, &source("#undef V\n#define V 2")).used(NvccStart));
    for tail in ["#define V 3", "#define JOIN(a, b) a ## b"] {
        assert!(!compare(&sandbox, &line, &source(tail)).used(NvccStart), "{tail}");
    }
}

#[test]
fn a_pasted_time_of_a_header_is_neither_stored_nor_reused() {
    let (line, mut sandbox) = (format!("{} -ptx a.cu", need!("cuda13/bin/nvcc")), eager());
    sandbox.write("v.h", "#define JOIN(a, b) a##b\n__device__ char when[] = JOIN(__TIME, STAMP__);\n");
    let source = |edit| format!("#include \"v.h\"\n__device__ int v = {edit};\n");
    for edit in 0..2 {
        sandbox.write("a.cu", source(edit));
        launch(&sandbox, &line).uncached(sdfg_launch::reason::Reason::Clock);
    }
    sandbox.run("touch -d 2001-02-03 v.h");
    compare(&sandbox, &line, &source(1));
    sandbox.set("SDFG_LAUNCH_WITHOUT", NvccSteps.name());
    launch(&sandbox, &line).uncached(sdfg_launch::reason::Reason::Clock);
}

#[test]
fn the_messages_of_the_steps_keep_their_order_where_the_two_streams_are_one() {
    let (nvcc, mut sandbox) = (need!("cuda13/bin/nvcc"), Sandbox::new());
    sandbox.write("a.cu", "#warning first\n");
    // The assembler prints its statistics to stderr, and its listing to stdout.
    let line = format!("{nvcc} -Xcompiler -Xassembler,--statistics,-Xassembler,-as -c a.cu");
    sandbox.set("LINE", line);
    let kinds = |launcher: &str| {
        let printed = sandbox.run(&format!("sh -c '{launcher} $LINE 2>&1'"));
        let places = ["warning first", "DEFINED SYMBOLS", "total time"].map(|part| printed.find(part).unwrap());
        [places[0] < places[1], places[1] < places[2]]
    };
    assert_eq!(kinds(crate::sandbox::LAUNCHER), kinds(""));
}

#[test]
fn a_shortcut_that_is_switched_off_is_neither_taken_nor_served() {
    let mut sandbox = eager();
    let line = format!("{} --threads 2 -c a.cu", need!("cuda13/bin/nvcc"));
    let edit = |sandbox: &Sandbox, host: usize| {
        sandbox.write("a.cu", program("#include <stddef.h>", "1", &host.to_string()));
        launch(sandbox, &line)
    };
    (0..2).for_each(|host| drop(edit(&sandbox, host).miss()));
    let shortcuts = [NvccStart, NvccPch, NvccCubin];
    assert!(shortcuts.iter().all(|&shortcut| edit(&sandbox, 2).used(shortcut)));
    for (host, off) in (3..).zip(shortcuts) {
        sandbox.set("SDFG_LAUNCH_WITHOUT", off.name());
        let step = edit(&sandbox, host);
        assert!(shortcuts.iter().all(|&shortcut| step.used(shortcut) == (shortcut != off)), "{step:?}");
    }
    sandbox.env.remove("SDFG_LAUNCH_WITHOUT");
    sandbox.set("SDFG_LAUNCH_PCH", "off");
    let step = edit(&sandbox, 2);
    assert!(matches!(step.miss(), Cause::SwitchedOff(_)) && step.used(NvccSteps), "{step:?}");
    assert!(!shortcuts.iter().any(|&shortcut| step.used(shortcut)) && !step.used(NvccEarlyHost), "{step:?}");
    sandbox.set("SDFG_LAUNCH_NVCC_STEPS", "false");
    let step = edit(&sandbox, 2);
    assert!(matches!(step.miss(), Cause::SwitchedOff(_)) && !step.used(NvccSteps), "{step:?}");
}

/// The kernel keeps cicc and ptxas busy for much longer than cudafe++ takes.
#[test]
fn the_host_s_code_is_compiled_while_the_device_s_still_is() {
    let mut sandbox = Sandbox::new();
    let line = format!("{} --threads 2 -c a.cu", need!("cuda13/bin/nvcc"));
    let slow = |factor: u32| {
        let body = format!("\n#pragma unroll\nfor (int i = 1; i < 800; ++i) p[i] += p[p[i - 1]] * {factor}");
        program("", &format!("0; {body}"), "0")
    };
    for factor in 2..4 {
        sandbox.write("a.cu", slow(factor));
        launch(&sandbox, &line).miss();
    }
    assert!(compare(&sandbox, &line, &slow(4)).used(NvccEarlyHost));
    sandbox.set("SDFG_LAUNCH_WITHOUT", NvccEarlyHost.name());
    let step = launch(&sandbox, &line);
    assert!(matches!(step.miss(), Cause::SwitchedOff(_)) && !step.used(NvccEarlyHost), "{step:?}");
}

#[test]
fn programs_that_start_alike_share_it_unless_a_macro_reaches_it() {
    let nvcc = need!(NEWEST);
    let sandbox = eager();
    let line = |name: &str| {
        format!("{nvcc} --threads 2 -Iinclude -D{name}_EXPORTS -DPROGRAM_FOLDER={name} -rdc=true -c {name}/{name}.cu")
    };
    let start = "#include <runtime.h>\n";
    sandbox.write(
        "include/runtime.h",
        "#define CAT(a, b) a##b\n#if CAT(odd_, EXPORTS)\n#define V 2\n#else\n#define V 1\n#endif\n",
    );
    for name in ["one", "two", "three"] {
        sandbox.write(format!("{name}/{name}.cu"), program(start, "V", "V"));
        launch(&sandbox, &line(name)).miss();
    }
    let step = compare(&sandbox, &line("four"), &program(start, "V + four_EXPORTS", "sizeof __FILE__"));
    assert!(step.used(NvccStart) && step.used(NvccPch), "{step:?}");
    assert!(!compare(&sandbox, &line("odd"), &program(start, "V", "V")).used(NvccStart));
}

#[test]
fn debug_information_and_warnings_are_as_without_reuse() {
    let nvcc = need!("cuda12/bin/nvcc");
    let sandbox = eager();
    if !sandbox.output(&format!("{NAMESPACE} true")).status.success() {
        return crate::sandbox::skip("needs a namespace for process ids");
    }
    let line = format!("{nvcc} -g -MD -Xcompiler -Wall,-Wextra -c a.cu");
    let start = "#include \"less.h\"\n";
    sandbox.write("less.h", "template <class T> bool less(T a, int b) { return a < b; }\n");
    for edit in 0..2 {
        sandbox.write("a.cu", program(start, "1", &format!("less(1, {edit})")));
        launch(&sandbox, &line).miss();
    }
    // The second warns about the header, where a PCH would show in the message.
    for (host, uses_pch) in [("less(1, 3) + (*p < sizeof p)", true), ("less(1ul, 3)", false)] {
        sandbox.write("a.cu", program(start, "2", host));
        sandbox.write("../log", "");
        let mut ours = sandbox.observe(&format!("sdfg-launch {line}"));
        let log = sandbox.read("../log");
        assert_eq!(sandbox.last_step().used(NvccPch), uses_pch);
        // Temporary names hold nvcc's process id, and decide the order of the debug information's strings.
        let id = u32::from_str_radix(&log.split_once("tmpxft_").unwrap().1[..8], 16).unwrap();
        let script = format!("echo {} >/proc/sys/kernel/ns_last_pid; {line}; exit", id - 1);
        let mut bare = sandbox.observe(&format!("{NAMESPACE} sh -c '{script}'"));
        blur(&mut ours);
        blur(&mut bare);
        assert!(bare.stderr.contains("-Wsign-compare") && ours == bare, "{}", ours.stderr);
    }
}

#[test]
fn a_start_that_keeps_coming_is_prepared_in_the_background() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = with_log(Sandbox::new());
    let line = format!("{nvcc} -ptx a.cu");
    for edit in 0..3 {
        sandbox.write("a.cu", program("", &edit.to_string(), "0"));
        launch(&sandbox, &line).miss();
    }
    wait_until("the start", || sandbox.read("../log").contains("a preprocessed start is stored"));
    assert!(compare(&sandbox, &line, &program("", "3", "0")).used(NvccStart));
}

#[test]
fn a_tail_sees_only_the_macros_and_files_that_it_would_see_in_the_whole() {
    let line = format!("{} -c a.cu", need!("cuda13/bin/nvcc"));
    let tests = "#if defined FAST || __has_include(\"macros.h\")\nint fast;\n#endif\n";
    for (start, first_tail) in [("#include <stddef.h>\n", ""), ("#include <stddef.h>\n#line 1\n", "#define FAST\n")] {
        let sandbox = eager();
        for edit in 0..2 {
            sandbox.write("a.cu", format!("{start}{first_tail}int edit = {edit};\n"));
            launch(&sandbox, &line).miss();
        }
        compare(&sandbox, &line, &format!("{start}{tests}"));
    }
}
