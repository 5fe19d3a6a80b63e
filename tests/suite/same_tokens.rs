//! Hits after changes that do not reach the compiler.

use crate::inputs::{for_all_compilers, for_each_compiler};
use crate::need;
use crate::sandbox::{Sandbox, files_below, wait_until};
use bstr::ByteSlice;
use sdfg_launch::journal::{Outcome, Via};
use sdfg_launch::technique::Technique;

/// Leaves a stored result for `a.cpp` with this code, after a `config.h` with an unused macro.
fn with_result(t: &Sandbox, line: &str, code: &str) {
    t.write("a.cpp", format!("#include \"config.h\"\n{code}\n"));
    t.write("config.h", "#define VERSION 1\n#define USED 1\n");
    t.compile(line).miss();
    store_tokens(t);
}

/// Does now what the background job would do. Its runs of the preprocessor stay out of the log.
fn store_tokens(t: &Sandbox) {
    assert!(t.command("sdfg-launch stats --wait").env_remove("SDFG_LAUNCH_LOG").output().unwrap().status.success());
}

fn logs_commands(t: &mut Sandbox) {
    t.set("SDFG_LAUNCH_LOG", t.home().join("log"));
}

fn has_preprocessed(t: &Sandbox) -> bool {
    t.read("../log").lines().any(|line| line.contains(" -dD") && line.contains("-MT listing"))
}

#[test]
fn the_first_change_of_an_unused_macro_hits_with_no_preprocessor() {
    for_all_compilers(|mut t, cc| {
        logs_commands(&mut t);
        let line = format!("{cc} -g -Wall -MMD -c a.cpp");
        with_result(&t, &line, "#include <stdio.h>\nint f() { return USED; } // one");
        t.write("config.h", "// Generated.\n#define VERSION 3\n#define MORE \"v\" VERSION\n#define USED 1\n");
        assert!(t.compile(&line).used(Technique::SameTokens));
        assert!(t.compile(&format!("{line} -DUNUSED")).used(Technique::UnusedDefines));
        assert_eq!(t.stats()["preprocessed_hits"], 2);
        t.write("a.cpp", t.read("a.cpp").replace("one", "two"));
        assert!(t.compile(&line).used(Technique::Comments));
        t.write("config.h", "#define USED 2\n");
        t.compile(&line).miss();
        assert!(!has_preprocessed(&t));
    });
}

#[test]
fn a_fresh_runner_a_restored_folder_and_a_worktree_need_no_history() {
    for_each_compiler(|mut t, cc| {
        std::fs::create_dir(t.home().join("remote")).unwrap();
        t.set("SDFG_LAUNCH_REMOTE", format!("file://{}/remote", t.home().display()));
        let job = |t: &mut Sandbox, checkout: &str, commit: &str| {
            t.write(format!("{checkout}/.git/HEAD"), "");
            t.write(format!("{checkout}/version.h"), format!("#define REVISION \"{commit}\"\n"));
            let fallback = "#ifndef BUILD_ID\n#define BUILD_ID \"unknown\"\n#endif";
            t.write(format!("{checkout}/a.cpp"), format!("#include \"version.h\"\n{fallback}\nint a; // {commit}\n"));
            t.cd(checkout);
            let step = t.compile(&format!("{cc} -O2 -MD '-DBUILD_ID=\"{commit}\"' -c a.cpp"));
            t.run("sdfg-launch stats --wait");
            step
        };
        job(&mut t, "one", "first").miss();
        let first = t.cache();
        t.set("SDFG_LAUNCH_DIR", t.home().join("runner"));
        let step = job(&mut t, "one", "second");
        assert!(matches!(step.0.outcome, Outcome::Hit(Via::Remote)), "{step:?}");
        assert!([Technique::Comments, Technique::UnusedDefines, Technique::SameTokens].iter().all(|it| step.used(*it)));
        t.env.remove("SDFG_LAUNCH_REMOTE");
        std::fs::remove_dir_all(first.join("v1/local")).unwrap();
        t.set("SDFG_LAUNCH_DIR", first);
        job(&mut t, "one", "third").hit();
        job(&mut t, "worktree", "fourth").hit();
    });
}

#[test]
fn the_value_of_a_flag_stays_out_of_the_results() {
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    t.compile("gcc -DPASSWORD=hunter2 -c a.c").miss();
    let store = t.store();
    let records = store.entries().filter(|entry| entry.kind == sdfg_launch::store::Kind::Manifests);
    let records: Vec<Vec<Vec<u8>>> = records.map(|entry| store.read(entry).unwrap()).collect();
    let text = records.concat().concat();
    assert!(text.contains_str("PASSWORD") && !text.contains_str("hunter2"));
}

#[test]
fn first_builds_and_ordinary_edits_run_no_preprocessor() {
    let mut t = Sandbox::new();
    logs_commands(&mut t);
    for n in 0..3 {
        t.write("a.c", format!("#include \"v.h\"\n#ifdef WIDE\nlong\n#endif\nint x = {n} + V;\n"));
        for (code, value) in [(0, 0), (1, 0), (1, 1)] {
            t.write("v.h", format!("#ifndef NARROW\nint v = {code};\n#define V {value}\n#endif\n"));
            t.compile("gcc -c a.c").miss();
            store_tokens(&t);
        }
    }
    t.compile("gcc -DWIDE -c a.c -o variant.o").miss();
    assert!(!has_preprocessed(&t));
}

#[test]
fn the_preprocessor_settles_what_a_condition_makes_of_a_macro() {
    for_each_compiler(|mut t, cc| {
        logs_commands(&mut t);
        let line = format!("{cc} -MD -c a.cpp");
        t.write(
            "a.cpp",
            "#include \"config.h\"\n#ifdef LOGGED\n#define LOG 1\n#endif\n#if VERSION > 3\nint a;\n#endif\n",
        );
        let with_version = |version: u8, flags: &str| {
            t.write("config.h", format!("#define VERSION {version}\n"));
            t.compile(&format!("{line} {flags}"))
        };
        with_version(1, "").miss();
        with_version(1, "-DLOGGED").hit();
        assert!(has_preprocessed(&t));
        // The old header is gone, so only the stored tokens can show what came of it.
        store_tokens(&t);
        with_version(3, "").hit();
        with_version(4, "").miss();
        store_tokens(&t);
        with_version(5, "").hit();
    });
}

#[test]
fn edited_conditions_and_skipped_code_hit_on_a_fresh_runner() {
    for_all_compilers(|mut t, cc| {
        std::fs::create_dir(t.home().join("remote")).unwrap();
        t.set("SDFG_LAUNCH_REMOTE", format!("file://{}/remote", t.home().display()));
        let header = "#if defined OLD_CPU\n#define API slow\nint for_old(LEVEL);\n#else\n#define API extern\n#endif\n";
        let source = "#include <stddef.h>\n#include \"v.h\"\n#ifdef TRACE\nint traced;\n#endif\nAPI int a;\nint a;\n";
        let job = |t: &mut Sandbox, old: &str, new: &str| {
            t.write("v.h", header.replace(old, new));
            t.write("a.cpp", source.replace(old, new));
            t.set("SDFG_LAUNCH_DIR", t.home().join(format!("runner {old}")));
            t.compile(&format!("{cc} -O2 -Wall -MD {} -c a.cpp", "-DLEVEL=1".replace(old, new)))
        };
        job(&mut t, "first", "").miss();
        store_tokens(&t);
        for (old, new) in [
            ("OLD_CPU", "OLD_CPU || __SIZEOF_INT__ < 2"),
            ("slow", "slower"),
            ("for_old", "for_older"),
            ("=1", "=2"),
            ("traced", "logged"),
        ] {
            let step = job(&mut t, old, new);
            assert!(step.0.outcome == Outcome::Hit(Via::Remote) && step.used(Technique::SameTokens), "{new}: {step:?}");
        }
        job(&mut t, "ifdef", "ifndef").miss();
    });
}

#[test]
fn tokens_decide_where_the_code_defines_another_system_s_macro() {
    let t = Sandbox::new();
    for (name, indentation, is_hit) in [("old", "", false), ("new", "", true), ("new", "  ", true)] {
        let start = "#ifdef PORTED\n#define WIN32\n#endif\n";
        t.write("a.c", format!("{start}#ifdef WIN32\nint {name};\n#endif\n#{indentation}define A 1\nint a = A;\n"));
        assert_eq!(t.compile("gcc -g -c a.c").used(Technique::SameTokens), is_hit, "{name}");
        store_tokens(&t);
    }
}

#[test]
fn tokens_are_stored_in_the_background() {
    let mut t = Sandbox::new();
    t.env.remove("SDFG_TEST_TOKENS_ON_DEMAND");
    t.set("SDFG_TEST_IDLE_CORES", "1");
    t.write("a.c", "#if A\nint a;\n#endif\n");
    t.compile("gcc -c a.c").miss();
    let queue = t.store().folder.local().join("token-queue");
    wait_until("the tokens", || files_below(&queue).is_empty());
    t.write("a.c", "#if A || B\nint a;\n#endif\n");
    assert!(t.compile("gcc -c a.c").used(Technique::SameTokens));
}

#[test]
fn tokens_of_a_later_text_or_another_environment_are_not_stored() {
    let mut t = Sandbox::new();
    t.write("a.c", "#include <v.h>\n");
    let header = |value: u8| format!("#if {value}\nint a;\n#endif\n");
    t.write("two/v.h", header(1));
    for is_edited in [true, false] {
        let line = format!("gcc -O{} -c a.c", u8::from(is_edited));
        t.set("CPATH", "one");
        t.write("one/v.h", header(0));
        t.compile(&line).miss();
        if is_edited {
            drop(t.write("one/v.h", header(1)))
        } else {
            t.set("CPATH", "two")
        }
        store_tokens(&t);
        t.set("CPATH", "one");
        t.write("one/v.h", header(1));
        t.compile(&line).miss();
    }
}

#[test]
fn a_section_that_gives_no_tokens_on_its_own_lines_may_still_be_compiled() {
    let falls =
        "#define ID(x) x\nint f(int x) { ID(switch (x) {\n#if 1\ncase 1: x++; case 2: x++;\n#endif\n}) return x; }";
    for_each_compiler(|t, cc| {
        for (n, (code, old, new)) in [
            (falls, "x++; case", "x--; case"),
            ("#line 50\n#if 1\nint f() { return 1; }\n#endif", "{ return", "{  return"),
            ("#if 0\nits\n#endif", "its", "it's /* /* */"),
            ("#if 1\n#pragma GCC poison one\n#endif\n#define ONE two", "two", "one"),
        ]
        .into_iter()
        .enumerate()
        {
            for code in [code, &code.replace(old, new)] {
                t.write(format!("a{n}.cpp"), format!("{code}\n"));
                // The object and the messages are compared with the bare compiler's.
                let step = t.compile(&format!("{cc} -g -Wall -c a{n}.cpp"));
                assert!(!matches!(step.0.outcome, Outcome::Hit(_)), "{code}");
                store_tokens(&t);
            }
        }
    });
}

#[test]
fn a_macro_that_nothing_expands_can_still_be_seen() {
    for_each_compiler(|t, cc| {
        for (n, (flags, code, before, after)) in [
            ("", "#define VERSION 1", "#define VERSION 1", "#define VERSION 2"),
            ("-DVERSION=1", "", "#define VERSION 1", "#define VERSION 2"),
            ("", "", "#define VERSION 1", "#define VERSION 1 ##"),
            ("", "", "#define VERSION 1", "#define VERSION \"1"),
            ("", "", "#define VERSION 1", "#define __cplusplus 1"),
            ("", "", "#pragma GCC poison old\n#define CALL f()", "#pragma GCC poison old\n#define CALL old()"),
            ("", "#define CAT(a, b) a##b\nint a = CAT(VER, SION);", "#define VERSION 1", "#define VERSION 2"),
            ("", "int a = VER\\\nSION;", "#define VERSION 1", "#define VERSION 2"),
            ("", "#ifdef FAST\nint a;\n#endif", "#define FAST", "/* #undef FAST */"),
            ("-DKEPT", "#ifdef KEPT\nint a;\n#endif", "", "#undef KEPT"),
            ("-g3 -fno-ident", "int a;", "#define VERSION 1", "// Moved.\n#define VERSION 2"),
            ("-Wall", "", "#ifndef CONFIG_H\n#define CONFIG_H\n#endif", "#ifndef CONFIG_H\n#define CONFIG_X\n#endif"),
        ]
        .into_iter()
        .enumerate()
        {
            t.write(format!("a{n}.cpp"), format!("#include \"config.h\"\n{code}\n"));
            for config in [before, after] {
                t.write("config.h", format!("{config}\n"));
                let step = t.compile(&format!("{cc} {flags} -c a{n}.cpp"));
                assert!(!matches!(step.0.outcome, Outcome::Hit(_)), "{after}");
                // Tokens would show that an older gcc has no warning about include guards.
                if flags != "-Wall" || cc.contains("clang") {
                    store_tokens(&t);
                }
            }
        }
    });
}

#[test]
fn debug_information_may_show_a_comment_where_there_is_no_code() {
    let t = Sandbox::new();
    t.write("v.h", "int v;\n");
    for line in ["gcc -g3 -c a.c", &format!("{} -g -fdebug-macro -c a.c", need!("clang"))] {
        for start in ["", "// Moved.\n"] {
            t.write("a.c", format!("{start}#include \"v.h\"\n#define IDLE 1\n"));
            t.compile(line).miss();
        }
    }
}

#[test]
fn code_for_another_system_may_change_unless_it_is_compiled() {
    for_each_compiler(|t, cc| {
        for (n, (flags, start, is_skipped)) in [
            ("-Wall", "", true),
            ("-D_WIN32", "", false),
            ("-U__linux__", "", false),
            ("-undef", "", false),
            ("", "#define _WIN32", false),
            ("", "#undef __linux__", false),
        ]
        .into_iter()
        .enumerate()
        {
            let outcomes = [1, 2].map(|value| {
                let branch = format!("#if defined(_WIN32) || !defined __linux__\nint other = {value};\n#endif");
                t.write(format!("a{n}.cpp"), format!("{start}\n{branch}\nint a;\n"));
                t.compile(&format!("{cc} {flags} -c a{n}.cpp")).0.outcome
            });
            assert_eq!(matches!(outcomes[1], Outcome::Hit(_)), is_skipped, "{flags}{start}");
        }
    });
}

#[test]
fn headers_that_become_twins_are_read_once() {
    let t = Sandbox::new();
    t.write("a.c", "int a = 0\n#include \"one.h\"\n#include \"two.h\"\n;\n");
    for comment in ["two", "one"] {
        t.write("one.h", "#pragma once\n+ 1 // one\n");
        t.write("two.h", format!("#pragma once\n+ 1 // {comment}\n"));
        t.run("touch -d 2020-01-01 one.h two.h");
        t.compile("gcc -c a.c").miss();
        store_tokens(&t);
    }
}

#[test]
fn everyday_comments_and_flags_allow_a_hit() {
    let t = Sandbox::new();
    for (n, (flags, before, after)) in [
        ("", "long n = 5'000;\n", "long n = 5'000; // Bytes.\n"),
        ("", "// © 2025\nconst char *s = R\"(a)\";\n", "// © 2026, with a fallback\nconst char *s = R\"(a)\";\n"),
        ("-x c -std=c89 -pedantic", "/* One. */\nint n;\n", "/* Two. */\nint n; /* Three. */\n"),
        ("-g3", "#define A 1 // One.\nint n;\n", "#define A 1 // Two.\nint n;\n"),
        ("-O2 -Wstack-usage=4096 -Wnoexcept -fpredictive-commoning -fno-peephole2", "int n;\n", "int n;\n// More.\n"),
    ]
    .into_iter()
    .enumerate()
    {
        let line = format!("g++ {flags} -c a{n}.cpp");
        t.write(format!("a{n}.cpp"), before);
        t.compile(&line).miss();
        t.write(format!("a{n}.cpp"), after);
        assert!(t.compile(&line).used(Technique::Comments), "{after}");
    }
}

#[test]
fn what_the_compiler_sees_besides_tokens_still_counts() {
    for (flags, before, after) in [
        ("-g", "int f() { return /**/ 1; }", "int f() { return /* wider */ 1; }"),
        ("-g", "#if 1\nint x;\n#else\nint x;\n#endif", "#if 0\nint x;\n#else\nint x;\n#endif"),
        ("-g3", "#define UNUSED 1", "#define UNUSED 2"),
        ("-Wall", "void f() { int x; } // one", "void f() { int x; } // two"),
        ("-Wall", "void f(int x) {\n  if (x)\n    x++;\n  x++;\n}", "void f(int x) {\n  if (x)\n    x++;\n    x++;\n}"),
        (
            "-Wextra",
            "int f(int x) { switch (x) { case 1: x++; // fall through\ncase 2: x++; } return x; }",
            "int f(int x) { switch (x) { case 1: x++; // go on\ncase 2: x++; } return x; }",
        ),
        ("", "auto s = R\"(a\n\n#define b\n)\";", "auto s = R\"(a\n#define b\n\n)\";"),
    ] {
        let (t, line) = (Sandbox::new(), format!("g++ {flags} -c a.cpp"));
        with_result(&t, &line, before);
        t.write("a.cpp", format!("#include \"config.h\"\n{after}\n"));
        t.compile(&line).miss();
    }
}

#[test]
fn the_first_edit_of_a_comment_hits_with_no_preprocessor() {
    for_all_compilers(|mut t, cc| {
        logs_commands(&mut t);
        let line = format!("{cc} -O2 -Wall -Wextra -MD -c a.cpp");
        let write = |word: &str| {
            t.write("v.h", format!("/* The {word}\n * of it. */\ninline int v() {{ return __LINE__; }} // {word}\n"));
            t.write("a.cpp", format!("#include \"v.h\"\n#include <cstdlib>\n// {word}\nint f() {{ return v(); }}\n"));
        };
        write("old");
        t.compile(&line).miss();
        write("newer");
        t.compile(&line).hit();
        t.write("v.h", t.read("v.h") + "\n// At the end.\n");
        t.compile(&line).hit();
        assert!(!has_preprocessed(&t));
        t.write("v.h", "// At the start.\n".to_owned() + &t.read("v.h"));
        t.compile(&line).miss();
    });
}

#[test]
fn a_pragma_whose_macro_the_preprocessor_leaves_alone_still_counts() {
    let clang = need!("clang");
    let t = Sandbox::new();
    t.write("a.c", "#pragma pack(push, N)\nstruct S { char c; long l; };\nint size = sizeof(struct S);\n");
    for flags in ["-DN=1", "-DN=8"] {
        t.compile(&format!("{clang} {flags} -c a.c")).miss();
        store_tokens(&t);
    }
}

#[test]
fn outputs_that_quote_the_source_see_every_comment() {
    for (line, before, after) in [
        (
            "g++ -S -fverbose-asm a.cpp",
            "int f(int x) { return x + 1; } // one",
            "int f(int x) { return x + 1; } // two",
        ),
        ("clang++ -Wdocumentation -c a.cpp", "/// \\param x a\nvoid f(int x);", "/// \\param y a\nvoid f(int x);"),
        ("clang++ -flto -c a.cpp", "// a\nvoid f() { asm(\"nop\"); }", "// longer\nvoid f() { asm(\"nop\"); }"),
        (
            "g++ -Wall -c a.cpp",
            "void f(int x) {\n  if (x)\n    x++;\n// a\n    x++;\n}",
            "void f(int x) {\n  if (x)\n    x++;\n    // a\n    x++;\n}",
        ),
    ] {
        let t = Sandbox::new();
        with_result(&t, line, before);
        t.write("a.cpp", format!("#include \"config.h\"\n{after}\n"));
        t.compile(line).miss();
    }
}

#[test]
fn the_macro_that_a_token_or_a_suggestion_comes_from_counts() {
    let cc = need!("clang++");
    let falls = "void f(int x) { switch (x) { case 1: x++; case 2: x++; } }";
    for (flag, code, before, after) in [
        ("-Wold-style-cast", "auto bad = BAD;", "BAD SIG_ERR", "BAD ((__sighandler_t) -1)"),
        ("-Wimplicit-fallthrough", falls, "OLD [[fallthrough]]", "NEW [[fallthrough]]"),
    ] {
        let t = Sandbox::new();
        t.write("a.cpp", format!("#include <signal.h>\n#include \"config.h\"\n{code}\n"));
        let line = format!("{cc} -std=c++17 {flag} -c a.cpp");
        for definition in [before, after] {
            t.write("config.h", format!("#define {definition}\n"));
            t.compile(&line).miss();
            store_tokens(&t);
        }
        let choice = format!("#ifdef AFTER\n#define {after}\n#else\n#define {before}\n#endif\n");
        t.write("a.cpp", t.read("a.cpp") + "int other;\n");
        t.write("config.h", choice);
        t.compile(&line).miss();
        store_tokens(&t);
        t.compile(&format!("{line} -DAFTER")).miss();
    }
}

#[test]
fn after_a_warning_of_clang_s_a_condition_may_change_if_all_macros_stay() {
    let (t, cc) = (Sandbox::new(), need!("clang++"));
    t.write("a.cpp", "#include \"v.h\"\nvoid f(int x) { switch (x) { case 1: x++; case 2: x++; } }\n");
    for (condition, is_hit) in [("1\n#if V > 2", false), ("1\n#if V > 3", true), ("4\n#if V > 3", false)] {
        t.write("v.h", format!("#define V {condition}\n#define ONWARD [[fallthrough]]\n#endif\n"));
        let step = t.compile(&format!("{cc} -std=c++17 -Wimplicit-fallthrough -c a.cpp"));
        assert_eq!(step.used(Technique::SameTokens), is_hit, "{condition}");
        store_tokens(&t);
    }
}

#[test]
fn what_only_looks_like_a_harmless_comment_counts() {
    for_each_compiler(|t, cc| {
        for word in ["one", "two"] {
            t.write("c90.c", format!("#define S(x) #x\n#define T(x) S(x)\n#define U a://{word}\nchar s[] = T(U);\n"));
            t.compile(&format!("{cc} -x c -std=c89 -c c90.c")).miss();
            t.write("renamed.cpp", format!("#line 1 \"absent.y\"\nvoid f() {{ int unused; }} // {word}\n"));
            t.compile(&format!("{cc} -Wall -c renamed.cpp")).miss();
            t.write("generated.cpp", "#line 1 \"grammar.y\"\nvoid f() { int unused; }\n");
            t.write("grammar.y", format!("void f() {{ int unused; }} // {word}\n"));
            t.compile(&format!("{cc} -Wall -c generated.cpp")).miss();
            store_tokens(&t);
        }
    });
}

#[test]
fn a_new_flag_for_a_macro_that_nothing_uses_hits_at_once() {
    for_all_compilers(|t, cc| {
        t.write(
            "a.h",
            "#define CAT(a, b) a##b\n#if CAT(PAS, TED)\nint pasted;\n#endif\n#ifdef TESTED\nint tested;\n#endif\n",
        );
        t.write("a.cpp", "#include \"a.h\"\nint INNER;\nint *p = &OUTER;\n");
        let compile = |flags: &str| t.compile(&format!("{cc} -g -MD -DOUTER=INNER {flags} -c a.cpp"));
        compile("").miss();
        compile("-DBUILD=1").hit();
        compile("-D BUILD=2 -UOTHER").hit();
        for used in ["-DPASTED", "-DTESTED", "-DINNER=renamed", "-g3", "-g3 -DBUILD=1"] {
            compile(used).miss();
        }
    });
}

#[test]
fn a_macro_is_not_unused_where_only_the_compiler_proper_meets_it() {
    let t = Sandbox::new();
    t.write("a.c", "#pragma GCC target(\"avx2\")\n#if defined __AVX2__\n#ifdef WIDE\nint wide;\n#endif\n#endif\n");
    t.compile("gcc -c a.c").miss();
    store_tokens(&t);
    t.compile("gcc -DWIDE -c a.c").miss();
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_new_gcc_s_preprocessor_follows_the_target_pragma() {
    let (t, cc) = (Sandbox::new(), need!("gcc/bin/g++"));
    for language in ["c", "c++"] {
        for (condition, is_hit) in [("NEVER", false), ("__AVX512F__", true), ("__AVX2__", false)] {
            let code = format!("#pragma GCC target(\"avx2\")\n#ifdef {condition}\nint wide;\n#endif\n");
            t.write("a.c", format!("#pragma GCC push_options\n{code}#pragma GCC pop_options\n"));
            assert_eq!(t.compile(&format!("{cc} -x {language} -c a.c")).used(Technique::SameTokens), is_hit);
            store_tokens(&t);
        }
    }
}

#[test]
fn a_macro_is_not_unused_if_one_of_the_toolchain_s_expands_to_it() {
    let t = Sandbox::new();
    t.write("a.c", "#if CHECKS\nint checked;\n#endif\n");
    t.write("site.cfg", "-DCHECKS=CAREFUL\n");
    t.write("site.specs", "*cpp:\n+ -DCHECKS=CAREFUL\n\n");
    t.write("choose.specs", "*cpp:\n+ %{DCAREFUL:-DCHECKS}\n\n");
    let clang = format!("{} --config ./site.cfg", crate::need!("clang-16"));
    for compiler in ["gcc -specs=site.specs", "gcc -specs=choose.specs", &clang] {
        t.compile(&format!("{compiler} -c a.c")).miss();
        t.compile(&format!("{compiler} -DCAREFUL -c a.c")).miss();
    }
}

#[test]
fn a_symbol_with_an_offset_or_a_suggested_macro_is_not_reused() {
    let conditional = "int f(int *a, int x) {\n#pragma omp parallel for lastprivate(conditional: x)\n\
                       for (int i = 0; i < 9; i++) if (a[i]) x = i;\nreturn x; }\n";
    for (start, code) in [
        (crate::need!("clang/bin/clang++") + " -fopenmp", conditional),
        (crate::need!("gcc/bin/g++") + " -fpermissive", "template <class T> int f() { return BUFFER_SIZ; }\n"),
    ] {
        let t = Sandbox::new();
        t.write("a.cpp", code);
        t.compile(&format!("{start} -c a.cpp")).miss();
        t.compile(&format!("{start} -DBUFFER_SIZE=1 -c a.cpp")).miss();
    }
}

#[test]
fn a_macro_is_not_unused_if_specs_choose_a_flag_by_it() {
    for (condition, flag) in
        [("!DNDEBUG", "-DNDEBUG"), ("!D__KERNEL__", "-D__KERNEL__"), ("pg|DDEBUG*", "-DDEBUG_LEVEL=1")]
    {
        let t = Sandbox::new();
        t.write("a.c", "int f(int unused) { return 1; }\n");
        t.write("site.specs", format!("*cc1:\n+ %{{{condition}:-fstack-protector-all}}\n\n"));
        t.compile("gcc -specs=site.specs -c a.c").miss();
        t.run("sdfg-launch stats --wait");
        t.compile(&format!("gcc -specs=site.specs {flag} -c a.c")).miss();
        t.compile("gcc -specs=site.specs -DOTHER -c a.c").hit();
    }
}

/// Each row has flags, a source, a header, and the text that an edit replaces in both, with what replaces it.
#[test]
fn edits_that_only_look_harmless_miss() {
    let for_windows = "#include \"v.h\"\n#ifdef WIN32\nint x = 1;\n#endif\n";
    let warns_twice = "#include \"v.h\"\n#define SECOND\n#include \"copy.h\"\n";
    let pedantic = "#pragma GCC diagnostic error \"-Wpedantic\"\n#include \"v.h\"\nint x;\n";
    let undeclared = "#include \"v.h\"\nint f(void) { return total1(); }\n";
    for (flags, source, header, old, new) in [
        ("", "#include \"v.h\"\n#include /* ours */ NAME\n", "#define NAME \"one.h\"\n", "one", "two"),
        ("", for_windows, "#ifndef WIN32\n#define WIN32\n#endif\n", "x = 1", "x = 2"),
        ("", for_windows, "\u{feff}#define WIN32 1\n", "x = 1", "x = 2"),
        ("", for_windows, "/* ??= */\n#define WIN32 1\n", "x = 1", "x = 2"),
        ("", "#ifndef A\n#define A\n#endif\n#include \"v.h\"\nint x;\n", "#define A /**/\n", "/**/", "2"),
        ("", pedantic, "#define A 1\n", "A 1", "A(rest...) rest"),
        ("-pedantic", "#include \"v.h\"\nint x;\n", "#define A 1\n", "define A", "define\x0cA"),
        ("-Wall", warns_twice, "#ifdef SECOND\nstatic int unused; // old\n#endif\n", "old", "new"),
        ("-fno-diagnostics-show-option", undeclared, "#define A 1\n", "A 1", "total2() 1"),
    ] {
        let t = Sandbox::new();
        let line = format!("gcc {flags} -c a.c");
        t.write("one.h", "int first;\n");
        t.write("two.h", "int second;\n");
        t.write("a.c", "int audited;\n");
        t.compile(&line).miss();
        for (from, to) in [(old, old), (old, new)] {
            t.write("a.c", source.replace(from, to));
            ["v.h", "copy.h"].iter().for_each(|name| _ = t.write(name, header.replace(from, to)));
            let step = t.compile(&line);
            assert!(!matches!(step.0.outcome, sdfg_launch::journal::Outcome::Hit(_)), "{header}: {step:?}");
            store_tokens(&t);
        }
    }
}

#[test]
fn too_many_changed_macros_are_compiled_and_not_judged() {
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    let line = |count: usize| format!("gcc -c a.c {}", String::from_iter((0..count).map(|n| format!("-DUNUSED_{n} "))));
    t.compile(&line(0)).miss();
    t.compile(&line(256)).hit();
    t.compile(&line(1000)).miss();
}

#[test]
fn the_same_tokens_from_other_directives_may_give_other_messages() {
    let cast = "#define TO_INT(x) ((int)(x))";
    let shift = "#define SHIFT(x) ((x) << 40)";
    let undef = "#undef v\n#endif";
    let cases = [
        "#include \"maybe_system.h\"\nint f(double d) { return TO_INT(d); }".into(),
        format!("#if FLIP\n{cast}\n#endif\n#include <cast.h>\nint f(double d) {{ return TO_INT(d); }}"),
        format!("#if FLIP\n{shift}\n#else\n{shift}\n#endif\nint f(int n) {{ return SHIFT(n); }}"),
        format!("int v;\n#define v v\n#if FLIP\n{undef}\nint f() {{ return v == v; }}\n#if !FLIP\n{undef}"),
        "#if FLIP\n#include \"unused.h\"\n#else\n#include \"unused.h\"\n#endif".into(),
        "#if FLIP\n#include \"system/cast.h\"\n#else\n#include <cast.h>\n#endif".into(),
        "#define P(x) _Pragma(#x)\n#define D(who) P(who diagnostic warning \"-Wundef\")\nD(GCC)\n#if FLIP\n#if NO\n#endif\n#endif".into(),
    ];
    for_each_compiler(|t, cc| {
        t.write("system/cast.h", format!("#ifndef TO_INT\n{cast}\n#endif\n"));
        t.write("maybe_system.h", format!("#if !FLIP\n#pragma GCC system_header\n#endif\n{cast}\n"));
        t.write("unused.h", "static int unused;\n");
        let line = format!("{cc} -Wall -Wold-style-cast -MMD -isystem system -c a.cpp");
        for code in &cases {
            t.write("a.cpp", format!("#include \"config.h\"\n{code}\n"));
            t.write("config.h", "#define FLIP 0\n");
            t.compile(&line);
            store_tokens(&t);
            t.write("config.h", "#define FLIP 1\n");
            // It is compared with the bare compiler. Some cases show under one compiler only, and hit under the other.
            t.compile(&line);
        }
    });
}

#[test]
fn storing_tokens_leaves_the_object_untouched() {
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    t.compile("gcc -c a.c").miss();
    let times = || t.run("stat -c '%x %y %z' a.o");
    let before = times();
    store_tokens(&t);
    assert_eq!(times(), before);
}

#[test]
fn a_declaration_changes_what_is_a_builtin() {
    let t = Sandbox::new();
    t.write(
        "a.c",
        "#include \"c.h\"\nstatic int y0(void) { return 3; }\n#if FLIP && !__has_builtin(y0)\nint own;\n#endif\n",
    );
    for flip in 0..2 {
        t.write("c.h", format!("#define FLIP {flip}\n"));
        t.compile("gcc -w -c a.c").miss();
        store_tokens(&t);
    }
}

#[test]
fn code_for_another_system_has_a_checksum_where_it_is_compiled() {
    let (t, clang) = (Sandbox::new(), need!("clang/bin/clang"));
    t.write("a.c", "#include \"a.h\"\n");
    for comment in ["one", "two"] {
        t.write("a.h", format!("// {comment}\n#ifdef _WIN32\nint f(void) {{ return 1; }}\n#endif\n"));
        assert_eq!(t.compile(&format!("{clang} -g -D_WIN32 -c a.c")).used(Technique::Comments), comment == "two");
        store_tokens(&t);
    }
}

/// Writes a source and two headers. The checksum of `unused.h` is in no object.
fn write_commented(t: &Sandbox, [source, header]: [&str; 2]) {
    t.write("used.h", format!("// {header}\nstruct S {{ int n; }};\ninline int get(S s) {{ return s.n; }}\n"));
    t.write("unused.h", format!("// {header}\nint unused(int);\n"));
    t.write(
        "a.cpp",
        format!("#include \"used.h\"\n#include \"unused.h\"\nint f() {{ return get(S()); }} // {source}\n"),
    );
}

#[test]
fn clang_s_object_gets_the_checksums_of_the_edited_files() {
    for cc in [need!("clang++"), need!("clang/bin/clang++")] {
        let t = Sandbox::new();
        let sections = "-g -ffunction-sections -fdebug-types-section -ffile-prefix-map=used=other";
        for flags in ["-g", "-O2 -g", "-gdwarf-4", "-g -gdwarf64", "-gline-tables-only", sections] {
            for (number, comments) in [["a", "b"], ["a", "longer"], ["c", "b"], ["d", "e"]].into_iter().enumerate() {
                write_commented(&t, comments);
                let step = t.compile(&format!("{cc} {flags} -MD -c a.cpp"));
                assert_eq!(step.used(Technique::Comments), number > 0, "{cc} {flags}: {step:?}");
            }
        }
    }
}

#[test]
fn a_checksum_that_may_stand_elsewhere_is_not_replaced() {
    let (t, cc) = (Sandbox::new(), need!("clang/bin/clang++"));
    let split = "-gsplit-dwarf=single -fdebug-types-section";
    for flags in ["-gz", "-S", "-flto", "-gsplit-dwarf", split, "-gembed-source", "-fno-integrated-as", "-emit-llvm"] {
        for comments in [["a", "b"], ["a", "c"]] {
            write_commented(&t, comments);
            assert!(!t.compile(&format!("{cc} -g {flags} -c a.cpp -w")).used(Technique::Comments), "{flags}");
        }
    }
    // An object for BPF holds the text of each line.
    for comment in ["old", "new"] {
        t.write("a.c", format!("int f(int n) {{ return n + 1; }} // {comment}\n"));
        t.compile("clang --target=bpf -O2 -g -c a.c").miss();
    }
    // Two files have one checksum, and only one of them changes.
    t.write("a.cpp", "namespace a {\n#include \"a.h\"\n}\nnamespace b {\n#include \"b.h\"\n}\n");
    t.write("a.h", "int n; // one\n");
    for comment in ["one", "two"] {
        t.write("b.h", format!("int n; // {comment}\n"));
        t.compile(&format!("{cc} -g -c a.cpp")).miss();
    }
}

#[test]
fn a_result_from_a_remote_gets_today_s_checksums_too() {
    let (mut t, line) = (Sandbox::new(), format!("{} -g -c a.cpp", need!("clang/bin/clang++")));
    std::fs::create_dir(t.home().join("remote")).unwrap();
    t.set("SDFG_LAUNCH_REMOTE", format!("file://{}/remote", t.home().display()));
    write_commented(&t, ["a", "b"]);
    t.compile(&line).miss();
    store_tokens(&t);
    t.set("SDFG_LAUNCH_DIR", t.home().join("runner"));
    write_commented(&t, ["c", "d"]);
    assert_eq!(t.compile(&line).0.outcome, Outcome::Hit(Via::Remote));
    assert_eq!(t.compile(&line).0.outcome, Outcome::Hit(Via::Direct));
}
