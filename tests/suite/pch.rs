//! Automatic precompiled headers, `pch_header`, and the commands about them.

mod broad;
mod entering;
mod flags;
mod libraries;
mod queue;
mod replay;
mod spelling;
mod state;

use crate::inputs::for_each_compiler;
use crate::need;
use crate::outputs::strip_debug_info;
use crate::sandbox::{Sandbox, wait_until};
use proptest::prelude::*;
use sdfg_launch::journal::{Cause, PchUse};
use sdfg_launch::reason::pch::NoPch;
use serde_json::Value;

fn pchs(t: &Sandbox) -> Vec<Value> {
    serde_json::from_str(&t.run("sdfg-launch pch list --json")).unwrap()
}

fn with_eager(story: impl Fn(Sandbox, &str)) {
    for_each_compiler(|mut t, cc| {
        t.set("SDFG_LAUNCH_PCH", "eager");
        story(t, cc);
    });
}

/// Also runs the story on the newest gcc and clang.
fn with_eager_everywhere(story: impl Fn(Sandbox, &str)) {
    with_eager(&story);
    for name in ["gcc/bin/g++", "clang/bin/clang++"] {
        let (mut t, compiler) = (Sandbox::new(), need!(name));
        t.set("SDFG_LAUNCH_PCH", "eager");
        story(t, &compiler);
    }
}

/// Runs the story on clang 14, 16 and the newest.
fn with_eager_clangs(story: impl Fn(Sandbox, &str)) {
    for compiler in [need!("clang++"), need!("clang++-16"), need!("clang/bin/clang++")] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", "eager");
        story(t, &compiler);
    }
}

#[track_caller]
fn why_not(step: &crate::sandbox::Step) -> NoPch {
    let Some(PchUse::Unused(why)) = &step.0.pch else { panic!("expected no PCH: {step:?}") };
    why.reason
}

/// The directives of the PCH that a compile used.
#[track_caller]
fn held(t: &Sandbox, step: &crate::sandbox::Step) -> String {
    let Some(PchUse::Used(name)) = &step.0.pch else { panic!("expected a PCH: {step:?}") };
    let pch = pchs(t).into_iter().find(|pch| pch["name"] == **name).unwrap();
    Vec::from_iter(pch["directives"].as_array().unwrap().iter().map(|text| text.as_str().unwrap())).join("; ")
}

/// The compile proper, as the compiler's own processes show it, must not open `header`.
fn assert_not_parsed(t: &Sandbox, line: &str, header: &str) {
    need!("strace");
    t.run(&format!("strace -f -z -e trace=openat,execve -o $W/../trace {} {line}", crate::sandbox::LAUNCHER));
    assert!(t.last_step().used_pch(), "{:?}", t.last_step());
    let trace = t.read("../trace");
    let launcher = trace.split_whitespace().next().unwrap();
    let mut by_compiler = trace.lines().filter(|call| call.split_whitespace().next() != Some(launcher));
    assert!(!by_compiler.any(|call| call.contains(header)), "the compiler opened {header}");
}

#[test]
fn an_edit_loop_gains_on_the_headers_before_the_one_being_edited() {
    for_each_compiler(|t, cc| {
        t.write("src/a.cpp", "#include <sstream>\n#include <map>\n#include \"widget.h\"\n");
        let line = format!("{cc} -MD -c src/a.cpp");
        let edit = |n| {
            t.write("src/widget.h", format!("#pragma once\nint widget = {n};\n"));
            t.compile(&line)
        };
        edit(0);
        assert!(pchs(&t).is_empty(), "a one-off compile built a PCH");
        edit(1);
        edit(2);
        wait_until("the PCH", || !pchs(&t).is_empty());
        assert_eq!(pchs(&t)[0]["directives"], serde_json::json!(["#include <sstream>", "#include <map>"]));
        assert!(edit(3).used_pch());
        t.write("src/widget.h", "int last;\n");
        assert_not_parsed(&t, &line, "stl_tree.h");
        assert_eq!(pchs(&t)[0]["uses"], 2);
        assert!(t.stats()["size_bytes"].as_u64() > pchs(&t)[0]["size_bytes"].as_u64());
    });
}

#[test]
fn sources_that_start_alike_share_one_across_projects_and_unread_macros() {
    for_each_compiler(|mut t, cc| {
        for n in 0..4 {
            t.cd(&format!("project{n}"));
            t.write(
                format!("project{n}/a.cpp"),
                format!("// {n}\n#include <sstream>\n#include \"own.h\"\nint p = P{n}_EXPORTS;\n"),
            );
            t.write(format!("project{n}/own.h"), "");
            if n == 3 {
                wait_until("the PCH", || !pchs(&t).is_empty());
            }
            let step = t.compile_with(
                &format!("{cc} -g -DNDEBUG -DP{n}_EXPORTS -MMD -MF {n}.d -c a.cpp -o {n}.o"),
                strip_debug_info,
            );
            assert_eq!(step.used_pch(), n == 3, "{step:?}");
        }
    });
}

#[test]
fn the_builder_holds_none_of_the_build_s_pipes() {
    let mut t = Sandbox::new();
    // A precompile that lasts until it is told to end.
    before_cc1plus(&mut t, "*--output-pch*", "touch started; timeout 60 sh -c 'until [ -e stop ]; do sleep 0.1; done'");
    for n in 0..2 {
        t.write("a.cpp", format!("#include <sstream>\nint x = {n};\n"));
        // Returns only once every copy of stdout and of descriptor 7 is closed.
        t.run(&format!("sh -c '{} g++ -c a.cpp 7>&1'", crate::sandbox::LAUNCHER));
    }
    wait_until("the builder", || t.root.join("started").exists());
    assert!(pchs(&t).is_empty());
    t.write("stop", "");
    wait_until("the PCH", || !pchs(&t).is_empty());
}

#[test]
fn a_macro_that_the_prefix_reads_only_by_pasting_keeps_its_meaning() {
    with_eager(|t, cc| {
        t.write("v.h", "#pragma once\n#define CAT(a, b) a##b\n#if CAT(foo_, EXPORTS)\nint exported;\n#endif\n");
        for flags in ["-Dbar_EXPORTS", "-Dfoo_EXPORTS", "-Dfoo_EXPORTS=0", "-Dbaz_EXPORTS", "-Dfoo_EXPORTS -Dmore", ""]
        {
            t.write("a.cpp", format!("#include \"v.h\"\nauto flags = \"{flags}\";\n"));
            t.compile(&format!("{cc} {flags} -c a.cpp")).miss();
        }
        assert!(t.last_step().used_pch());
    });
}

#[test]
fn warnings_keep_their_include_chains() {
    with_eager(|t, cc| {
        t.write("inc/outer.h", "#pragma once\n#include \"noisy.h\"\n[[deprecated]] int old();\n");
        t.write("inc/noisy.h", "#pragma once\ninline void g() { int unused; }\n");
        let compile = |name: &str, text: &str| {
            t.write(name, text);
            t.compile(&format!("{cc} -Wall -I$W/inc -c {name}"))
        };
        assert!(compile("a.cpp", "#include <outer.h>\n").used_pch());
        assert!(compile("b.cpp", &format!("{}#include <outer.h>\n", "\n".repeat(11))).used_pch());
        assert_eq!(compile("c.cpp", "#include <outer.h>\nvoid f() { int mine; }\n").used_pch(), cc == "g++");
        assert!(!compile("d.cpp", "#include <outer.h>\nint x = old();\n").used_pch());
        assert!(!compile("e.cpp", "#include <outer.h>\nint x = g();\n").used_pch());
    });
}

#[test]
fn the_prefix_ends_before_a_header_that_a_pch_would_change() {
    with_eager(|t, cc| {
        t.write("safe.h", "#pragma once\nint safe;\n");
        for (n, (header, body)) in [
            ("#pragma weak later", "int later() { return 1; }"),
            ("#pragma GCC visibility push(hidden)", "int f() { return 1; }"),
            ("const char *base = __BASE_FILE__;", ""),
            ("int level = __INCLUDE_LEVEL__;", ""),
            ("template <class T> const char *file() { return __builtin_FILE(); }", "auto name = file<int>();"),
            ("const char *day = __DATE__;", ""),
            ("namespace open {", "int x; }"),
            ("#ident \"mark\"", ""),
        ]
        .into_iter()
        .enumerate()
        {
            t.write(format!("h{n}.h"), format!("#pragma once\n{header}\n"));
            t.write(format!("a{n}.cpp"), format!("#include \"safe.h\"\n#include \"h{n}.h\"\n{body}\n"));
            assert_eq!(t.compile(&format!("{cc} -c a{n}.cpp")).used_pch(), !header.contains("__DATE__"), "{header}");
        }
        assert_eq!(pchs(&t).len(), 1);
        assert_eq!(pchs(&t)[0]["directives"].as_array().unwrap().len(), 1);
    });
}

#[test]
fn what_a_pch_silently_forgets_or_confuses_still_counts() {
    with_eager(|t, cc| {
        t.write("old.h", "#pragma once\n#define OLD 1\n#pragma clang deprecated(OLD)\n");
        t.write("a.cpp", "#include \"old.h\"\nint x = OLD;\n");
        t.compile(&format!("{cc} -c a.cpp"));
        t.write(
            "order.h",
            "#pragma once\nint next();\nnamespace inner { static int first = next(); }\nstatic int second = next();\n",
        );
        t.write("c.cpp", "#include \"order.h\"\n");
        assert_eq!(t.compile(&format!("{cc} -c c.cpp")).used_pch(), cc == "g++");
        for name in ["one", "two"] {
            t.write(format!("{name}/all.h"), "#pragma once\n#include \"own.h\"\n");
            t.write(format!("{name}/own.h"), format!("#pragma once\nint {name};\n"));
        }
        t.run("touch -d 2001-01-01 two/all.h");
        t.write("b.cpp", "#include \"one/all.h\"\nint x;\n#include \"two/all.h\"\n");
        t.compile(&format!("{cc} -c b.cpp"));
    });
}

#[test]
fn a_result_made_with_a_pch_is_not_served_when_those_are_off() {
    with_eager(|mut t, cc| {
        t.write("a.cpp", "#include <utility>\n#include <cassert>\nstd::pair<int, int> p;\n");
        let line = format!("{cc} -g -c a.cpp");
        assert!(t.compile_with(&line, strip_debug_info).used_pch());
        t.set("SOURCE_DATE_EPOCH", "1");
        assert_eq!(t.compile(&line).miss(), Cause::MadeWithPch);
        t.env.remove("SOURCE_DATE_EPOCH");
        t.set("SDFG_LAUNCH_PCH", "off");
        t.compile(&line).hit();
    });
}

#[test]
fn a_damaged_pch_is_never_loaded() {
    with_eager(|t, cc| {
        t.write("v.h", "#pragma once\nconst char *text = \"original\";\n");
        t.write("a.cpp", "#include \"v.h\"\n");
        assert!(t.compile(&format!("{cc} -c a.cpp")).used_pch());
        t.run("sh -c 'sed -i s/original/tampered/ ../cache/v1/entries/*/*.plain'");
        t.write("b.cpp", "#include \"v.h\"\n");
        t.compile(&format!("{cc} -c b.cpp"));
    });
}

#[test]
fn pch_header_is_loaded_and_follows_its_headers_in_each_checkout() {
    for_each_compiler(|mut t, cc| {
        t.set("SDFG_LAUNCH_PCH_HEADER", "<lib/all.h>");
        let object_has = |t: &Sandbox, symbol: &str| t.run("nm a.o").contains(symbol);
        for (checkout, symbol) in [("one", "first"), ("two", "second"), ("one", "edited")] {
            t.cd(checkout);
            t.write(format!("{checkout}/inc/lib/all.h"), "#include \"deep.h\"\n");
            t.write(format!("{checkout}/inc/lib/deep.h"), format!("#define NAME {symbol}\n"));
            t.write(format!("{checkout}/a.cpp"), "int NAME;\n");
            t.run(&format!("sdfg-launch {cc} -Iinc -MD -c a.cpp"));
            assert!(t.last_step().used_pch() && object_has(&t, symbol), "{:?}", t.last_step());
            let depfile = t.read(format!("{checkout}/a.d"));
            assert!(depfile.contains("inc/lib/deep.h") && !depfile.contains("cache"), "{depfile}");
        }
        t.write("one/b.cpp", "int NAME = 1;\n");
        assert_not_parsed(&t, &format!("{cc} -Iinc -c b.cpp"), "deep.h");
        assert_eq!(pchs(&t).len(), 3);
    });
}

#[test]
fn pch_header_goes_only_into_the_chosen_host_cxx_sources() {
    let t = Sandbox::new();
    t.write("sdfg-launch.toml", "pch_header = \"all.h\"\npch_sources = [\"src/**\"]\n");
    t.write("all.h", "");
    t.write("own.h", "");
    t.run("g++ -c own.h -o own.h.gch");
    let is_forced = |args: &str| t.run(&format!("sdfg-launch --dry-run {args}")).contains("all.h");
    t.write("lost/sdfg-launch.toml", "pch_header = \"lost.h\"");
    assert!(t.observe("sdfg-launch --dry-run g++ -c lost/a.cpp").stderr.contains("lost/lost.h, which is not a file"));
    assert!(is_forced("g++ -c src/deep/a.cpp") && is_forced("g++ -ftime-report -c $W/src/a.cc"));
    for args in [
        "g++ -c other/a.cpp",
        "gcc -c src/a.c",
        "gcc -c src/a.S",
        "g++ -x c -c src/a.cpp",
        "g++ -c src/CMakeFiles/CMakeScratch/TryCompile-1/src.cxx",
        "g++ -c src/conftest.cpp",
        "g++ -include own.h -c src/a.cpp",
    ] {
        assert!(!is_forced(args), "{args}");
    }
}

#[test]
fn others_compile_on_with_the_plain_header_while_one_builds() {
    let mut t = Sandbox::new();
    before_cc1plus(&mut t, "*--output-pch*", "echo >>builds; timeout 60 sh -c 'until [ -e b.o ]; do sleep 0.1; done'");
    t.set("SDFG_LAUNCH_PCH_HEADER", t.write("all.h", "#define V 1\n"));
    t.write("a.cpp", "int a = V;\n");
    t.write("b.cpp", "int b = V;\n");
    let mut builder = t.command("sdfg-launch g++ -c a.cpp").spawn().unwrap();
    wait_until("the build", || t.root.join("builds").exists());
    t.run("sdfg-launch g++ -c b.cpp");
    assert!(builder.wait().unwrap().success());
    assert_eq!(t.read("builds"), "\n");
    assert!(t.events().iter().any(|event| event.pch == Some(PchUse::Unused(NoPch::Building.into()))));
}

/// Runs `action` whenever gcc's compiler proper is started with arguments that match `pattern`.
fn before_cc1plus(t: &mut Sandbox, pattern: &str, action: &str) {
    let real = t.run("g++ -print-prog-name=cc1plus");
    t.script("bin/cc1plus", &format!("case \"$*\" in {pattern}) {action} ;; esac\nexec {} \"$@\"", real.trim()));
    t.set("COMPILER_PATH", t.root.join("bin"));
}

fn database(t: &Sandbox, compiler: &str, sources: &[String]) {
    let entry = |source| serde_json::json!({"directory": t.root, "file": source, "command": format!("{compiler} -g -Iinc -o {source}.o -c {source}")});
    t.write("build/compile_commands.json", Value::from_iter(sources.iter().map(entry)).to_string());
}

#[test]
fn suggest_picks_the_stable_shared_headers_and_verify_agrees() {
    let mut t = Sandbox::new();
    t.write("inc/busy.h", "#pragma once\n#include <string>\n");
    t.run("touch -d tomorrow inc/busy.h");
    let sources: Vec<_> = (0..8).map(|n| format!("s{n}.cpp")).collect();
    for (n, source) in sources.iter().enumerate() {
        t.write(format!("own{n}.h"), "");
        t.write(
            source,
            format!("#include \"own{n}.h\"\n#include <busy.h>\n{}", if n == 0 { "#include <map>\n" } else { "" }),
        );
    }
    database(&t, "g++", &sources);
    assert!(t.run("sdfg-launch pch suggest build").contains("Predicted gain"));
    let header = t.read("build/sdfg-launch-pch.h");
    assert!(header.contains("#include <string>") && !header.contains("busy") && !header.contains("<map>"), "{header}");
    t.set("SDFG_LAUNCH_PCH_HEADER", t.root.join("build/sdfg-launch-pch.h"));
    t.set("SDFG_LAUNCH_LOG", t.home().join("log"));
    assert!(t.run("sdfg-launch verify build --sample 2 -j1").contains("[2/2]"));
    assert!(t.read("../log").contains("PCH: Some(Used("));
}

#[test]
fn verify_finds_a_difference_and_leaves_the_build_alone() {
    let t = Sandbox::new();
    t.write("a.cpp", "int x = V;\n");
    // The launcher traces a wrapper, so this one can tell.
    let sly = t.script("sly", "grep -q 'TracerPid:.0' /proc/$$/status && exec g++ -DV=1 \"$@\"\nexec g++ -DV=2 \"$@\"");
    database(&t, "g++ -DV=1", &["a.cpp".into()]);
    let same = t.observe("sdfg-launch verify build");
    assert!(same.code == Some(0) && same.files.is_empty() && same.stdout.contains("1 the same"), "{same:?}");
    database(&t, &sly, &["a.cpp".into()]);
    let different = t.observe("sdfg-launch verify build");
    assert!(different.code == Some(1) && different.stdout.contains("the object differs"), "{different:?}");
    let timed = t.script(
        "timed",
        "case \"$*\" in *a.cpp*) echo \"ptxas info    : Compile time = $$ ms\" >&2 ;; esac\nexec g++ -DV=1 \"$@\"",
    );
    database(&t, &timed, &["a.cpp".into()]);
    assert!(t.run("sdfg-launch verify build").contains("1 the same"));
    assert!(t.fails("sdfg-launch verify nowhere").contains("CMAKE_EXPORT_COMPILE_COMMANDS"));
}

const HEADERS: usize = 4;

/// A line or block of header `n`, which may include only later headers.
fn piece(n: usize) -> impl Strategy<Value = String> {
    let templates = [
        "#include \"h@.h\"",
        "#include <h@.h>",
        "#ifdef M%\n#include \"h@.h\"\n#endif",
        "#undef M%\n#define M% $",
        "#undef M%",
        "#ifdef GUARD_%\nextern int inside_#_%;\n#endif",
        "#ifndef M%\n#include <h@.h>\nextern int unless_#_%;\n#endif",
        "#if M% > 1\nextern int over_#_%;\n#endif",
        "#ifdef X\nX(item_#)\n#endif",
        "#ifdef SEEN_#\nint __attribute__((weak)) again_#();\n#define AGAIN 1\n#endif\n#define SEEN_#",
        "#pragma pack($)",
        "#pragma pack(push, $)\n#pragma pack(pop)",
        "#pragma GCC diagnostic ignored \"-Wunused-variable\"",
        "#pragma push_macro(\"M%\")",
        "#pragma pop_macro(\"M%\")",
        "static_assert(__COUNTER__ >= 0, \"\");",
        "#warning in #",
    ];
    (prop::sample::select(templates.to_vec()), n + 1..=HEADERS, 0..2usize, prop::sample::select(vec!["1", "2"]))
        .prop_map(move |(text, later, m, value)| {
            let numbered = text.replace("_#", &format!("_{n}")).replace("in #", &format!("in {n}"));
            numbered.replace('@', &later.to_string()).replace('%', &m.to_string()).replace('$', value)
        })
}

fn header(n: usize) -> impl Strategy<Value = String> {
    (0..4, prop::collection::vec(piece(n), 0..4)).prop_map(move |(guard, pieces)| match guard {
        0 => format!("{}\n", pieces.join("\n")),
        1 => format!("#pragma once\n{}\nint once_{n};\n", pieces.join("\n")),
        _ => format!("#ifndef GUARD_{n}\n#define GUARD_{n}\n{}\nint guarded_{n};\n#endif\n", pieces.join("\n")),
    })
}

#[test]
fn generated_header_trees_and_edits_compile_as_they_do_bare() {
    need!("clang++");
    const BODY: &str = "struct S { char c; int i; };\nint size = sizeof(S), counter = __COUNTER__;\nvoid f() { int unused; }\n\
                        #pragma pop_macro(\"M0\")\n#if M0 > 1 || defined AGAIN\nint big;\n#endif\n#define X(n) extern int n;\n#include \"h1.h\"\n";
    let leading = prop::sample::select(vec![
        "#include \"h0.h\"",
        "#include <h1.h>",
        "#include \"h2.h\"",
        "#include <h3.h>",
        "#define M0 2",
        "#undef M1",
        "#ifdef GUARD_1\n#include <h2.h>\n#endif",
        "#if M0 < 2\n#include \"h1.h\"\n#else\n#include <h3.h>\n#endif",
    ]);
    let edit = (0..HEADERS)
        .prop_flat_map(|n| (Just(n), header(n), prop::sample::select(vec!["", "-DM0=1", "-DM1=2 -DUNREAD"])));
    let strategy = (
        (0..HEADERS).map(header).collect::<Vec<_>>(),
        prop::collection::vec(leading, 1..5),
        prop::collection::vec(edit, 2),
        any::<bool>(),
    );
    let cases = std::env::var("PROPTEST_CASES").map_or(24, |cases| cases.parse().unwrap());
    let config = ProptestConfig {
        cases,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 40,
        ..Default::default()
    };
    let (mut t, used) = (Sandbox::new(), std::cell::Cell::new(0));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write(format!("h{HEADERS}.h"), "");
    let result = prop::test_runner::TestRunner::new(config).run(&strategy, |(headers, leading, edits, use_clang)| {
        let compile = |flags: &str| {
            let line = format!("{} -Wall -I$W {flags} -MD -c $W/a.cpp", if use_clang { "clang++" } else { "g++" });
            // gcc names a header again when it reads it again; only the set is promised.
            let step = t.compile_with(&line, |observed| {
                for (_, text) in observed.files.iter_mut().filter(|(path, _)| path.ends_with("a.d")) {
                    *text = text
                        .split(|byte| *byte == b' ')
                        .collect::<std::collections::BTreeSet<_>>()
                        .into_iter()
                        .collect::<Vec<_>>()
                        .join(&b' ');
                }
            });
            used.set(used.get() + usize::from(step.used_pch()));
        };
        headers.iter().enumerate().for_each(|(n, text)| drop(t.write(format!("h{n}.h"), text)));
        t.write("a.cpp", format!("{}\n{BODY}", leading.join("\n")));
        compile("");
        for (n, text, flags) in edits {
            t.write(format!("h{n}.h"), text);
            compile(flags);
        }
        Ok(())
    });
    result.unwrap();
    assert!(used.get() >= cases as usize / 2, "only {} compiles used a PCH", used.get());
}

#[test]
fn a_pch_that_is_damaged_while_in_use_does_not_reach_the_object() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_PCH", "eager");
    // gcc has no checksum of a PCH's contents, so it would compile the changed string.
    let damage = "for pch in $(find .. -name \"*.plain\"); do sed s/right-text/wrong-text/g $pch >../new; cat ../new >$pch; done";
    t.script("bin/as", &format!("case \"$*\" in *a.o*) {damage} ;; esac\nexec /usr/bin/as \"$@\""));
    t.prepend_path("bin");
    t.write("v.h", "#pragma once\n#define TEXT \"right-text\"\n");
    t.write("a.cpp", "#include \"v.h\"\nchar text[] = TEXT;\n");
    let step = t.compile("g++ -c a.cpp");
    assert_eq!(why_not(&step), NoPch::Evicted);
}

/// Compiles with `pch=eager`, while `mishap` strikes once, in the first run of gcc that matches `pattern`.
fn compile_with_mishap(t: &mut Sandbox, pattern: &str, mishap: &str) -> NoPch {
    t.set("SDFG_LAUNCH_PCH", "eager");
    before_cc1plus(t, pattern, &format!("rm ../mishap 2>/dev/null && {{ {mishap}; }}"));
    t.write("../mishap", "");
    t.write("v.h", "#pragma once\n");
    t.write("a.cpp", "#include \"v.h\"\nint first;\n");
    t.run("sdfg-launch g++ -c a.cpp");
    t.write("a.cpp", "#include \"v.h\"\nint second;\n");
    why_not(&t.last_step())
}

#[test]
fn a_header_that_the_cache_loses_during_a_build_is_not_held_against_the_source() {
    let mut t = Sandbox::new();
    assert_eq!(compile_with_mishap(&mut t, "*--output-pch*", "find .. -name '*.plain' -delete"), NoPch::Evicted);
    assert!(t.compile("g++ -c a.cpp").used_pch());
}

#[test]
fn a_file_that_is_saved_during_a_compile_does_not_cost_the_next_its_pch() {
    let mut t = Sandbox::new();
    assert_eq!(compile_with_mishap(&mut t, "*listing*", "echo >>a.cpp"), NoPch::Other);
    assert!(t.compile("g++ -c a.cpp").used_pch());
}

#[test]
fn a_build_that_is_killed_gets_one_more_try_later() {
    let library = need!("/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1");
    let killer = r#"#include <signal.h>
        #include <string.h>
        #include <unistd.h>
        int main(int count, char **args) {
            while (--count) if (strstr(args[count], "--output-pch") && !unlink("../kill")) raise(SIGKILL);
            return execv(args[0] = REAL, args);
        }"#;
    for is_killed_again in [false, true] {
        let mut t = Sandbox::new();
        t.write("bin/killer.c", killer.replace("REAL", &format!("{:?}", t.run("g++ -print-prog-name=cc1plus").trim())));
        t.run("gcc bin/killer.c -o bin/cc1plus");
        t.set("COMPILER_PATH", t.root.join("bin"));
        t.set("SDFG_LAUNCH_PCH", "eager");
        t.set("LD_PRELOAD", &library);
        ["NO_FAKE_STAT", "FAKETIME_DONT_FAKE_MONOTONIC"].iter().for_each(|name| t.set(name, "1"));
        t.write("v.h", "#pragma once\n");
        let mut edit = |minutes: u32, is_killed: bool| {
            t.set("FAKETIME", format!("+{minutes}m"));
            t.write(if is_killed { "../kill" } else { "../spare" }, "");
            t.write("a.cpp", format!("#include \"v.h\"\nint edit = {minutes};\n"));
            t.run("sdfg-launch g++ -c a.cpp");
            t.last_step()
        };
        assert_eq!(why_not(&edit(0, true)), NoPch::Incomplete);
        assert_eq!(why_not(&edit(1, false)), NoPch::Incomplete);
        assert_eq!(edit(60, is_killed_again).used_pch(), !is_killed_again);
        assert_eq!(edit(120, false).used_pch(), !is_killed_again);
    }
}

#[test]
fn a_small_last_header_stays_out_even_if_it_has_not_changed() {
    let t = Sandbox::new();
    t.write("config.h", "#pragma once\n#define VERSION 1\n");
    for n in 0..2 {
        t.write("a.cpp", format!("#include <sstream>\n#include \"config.h\"\nint x = {n};\n"));
        t.compile("g++ -c a.cpp");
    }
    wait_until("the PCH", || !pchs(&t).is_empty());
    assert_eq!(pchs(&t)[0]["directives"], serde_json::json!(["#include <sstream>"]));
}
