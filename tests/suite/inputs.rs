//! Hits stay sound when what a compile read, or looked for, changes.

use crate::need;
use crate::sandbox::Sandbox;
use sdfg_launch::journal::Cause;
use sdfg_launch::reason::Reason;
use sdfg_launch::technique::Technique;
use std::os::unix::fs::symlink;

/// Debian's gcc and clang.
pub fn for_each_compiler(story: impl Fn(Sandbox, &str)) {
    for name in ["g++", "clang++"] {
        need!(name);
        story(Sandbox::new(), name);
    }
}

/// The newest gcc and clang.
pub fn for_each_new_compiler(story: impl Fn(Sandbox, &str)) {
    for name in ["gcc/bin/g++", "clang/bin/clang++"] {
        story(Sandbox::new(), &need!(name));
    }
}

pub fn for_all_compilers(story: impl Fn(Sandbox, &str)) {
    for_each_compiler(&story);
    for_each_new_compiler(&story);
}

/// Each source reads `late/dir/v.h` in its own way, and must notice `early/dir/v.h`.
#[test]
fn a_new_header_shadows_an_old_one_however_it_was_named() {
    for_each_compiler(|t, cc| {
        let ways = [
            "#include <dir/v.h>",
            "#define NAME \"dir/v.h\"\n#define ALIAS NAME\n#include ALIAS",
            "#define STRING(x) #x\n#define IN(x) STRING(dir/x)\n#include IN(v.h)",
            "#define FOLDER dir\n#define NAME <FOLDER/v.h>\n#include NAME",
            "#include FROM_FLAG",
            // The second look-up finds a guarded header, which no depfile shows.
            "#include \"late/dir/v.h\"\n#include <dir/v.h>",
        ];
        t.write("late/dir/v.h", "#ifndef LATE\n#define LATE\nint late;\n#endif\n");
        t.write("early/dir/other.h", "");
        let line =
            |n: usize, deps: &str| format!("{cc} '-DFROM_FLAG=<dir/v.h>' -Iearly -isystem late {deps} -c a{n}.cpp");
        let lines: Vec<_> = (0..ways.len()).flat_map(|n| [line(n, "-MD"), line(n, "-MMD")]).collect();
        ways.iter().enumerate().for_each(|(n, way)| drop(t.write(format!("a{n}.cpp"), format!("{way}\n"))));
        t.age();
        lines.iter().for_each(|line| t.warm(line));
        t.write("early/dir/v.h", "int early;\n");
        for line in &lines {
            assert!(matches!(t.compile(line).miss(), Cause::HeaderAppeared { .. }), "{line}");
        }
    });
}

#[test]
fn has_include_of_a_name_that_is_put_together_is_stored_at_once() {
    for_all_compilers(|t, cc| {
        let macros = "#define WRAP(x) <x>\n#define SAME_(x) x\n#define SAME(x) SAME_(x)\n#define TEXT_(x) #x\n#define TEXT(x) TEXT_(x)\n\
                      #define CAT(a, b) a ## b\n#ifdef OLD\n#define DIR old/\n#else\n#define DIR new/\n#endif\n";
        t.write("macros.h", macros);
        for (n, name) in ["WRAP(SAME(DIR)SAME(x0.h))", "TEXT(new/CAT(x, 1).h)"].iter().enumerate() {
            t.write("a.cpp", format!("#include \"macros.h\"\n#if __has_include({name})\nint found;\n#endif\n"));
            t.age();
            t.warm(&format!("{cc} -I. -c a.cpp"));
            t.write(format!("new/x{n}.h"), "");
            assert!(matches!(t.compile(&format!("{cc} -I. -c a.cpp")).miss(), Cause::HeaderAppeared { .. }), "{name}");
        }
    });
}

#[test]
fn has_include_is_followed_through_whatever_macros_do_to_it() {
    let wrapper = "#define HAS(x) __has_include(x)\n";
    let ways = [
        ("#define DIR lib", "HAS(<DIR/x.h>)"),
        ("#define DIR lib\n#define ANSWER __has_include(<DIR/x.h>)", "ANSWER"),
        ("#define EITHER(a, b) (HAS(a) || HAS(b))\n#define NAME <lib/x.h>", "EITHER(<none.h>, NAME)"),
        ("#define ASK(end, x) H##end(x)", "ASK(AS, <lib/x.h>)"),
        ("#define ASK(end, x) H##end(x)\n#define NAME <lib/x.h>", "ASK(AS, NAME)"),
        (
            "#define JOIN(a, b) a##b\n#define TEXT(x) #x\n#define CAT(a, b) a##b\n#define VIA_1 CAT(__has_, include)",
            "JOIN(VIA_, 1)(TEXT(lib/x.h))",
        ),
        ("#define APPLY(f, x) f(x)\n#define NAME <lib/x.h>", "APPLY(HAS, NAME)"),
        ("/* #1 */ #define NAME <lib/x.h>", "__has_include(NAME)"),
        ("#define NAME <FROM_FLAG/x.h>", "__has_include(NAME)"),
        ("#define NAME <__linux/x.h>", "__has_include(NAME)"),
        ("#if 0\n#define __STDC__ 0\n#endif\n#define NAME <__STDC__/x.h>", "__has_include(NAME)"),
    ];
    for_each_compiler(|t, cc| {
        let line = |n: usize| format!("{cc} -I. -DFROM_FLAG -c a{n}.cpp");
        for (n, (macros, condition)) in ways.iter().enumerate() {
            t.write(format!("a{n}.cpp"), format!("{wrapper}{macros}\n#if {condition}\nint found;\n#endif\n"));
            // What the scan cannot follow is traced from its second compile on.
            t.compile(&line(n));
            t.warm(&line(n));
        }
        ["lib/x.h", "1/x.h"].iter().for_each(|name| _ = t.write(name, ""));
        (0..ways.len()).for_each(|n| _ = t.compile(&line(n)).miss());
    });
}

#[test]
fn the_pieces_of_has_include_do_no_harm_where_no_condition_leads_to_them() {
    let t = Sandbox::new();
    t.write("a.c", "#include <stdio.h>\n#define JOIN(a, b) a##b\n#define NAME JOIN(__has_, include)\nint NAME_;\n");
    t.warm("gcc -c a.c");
    assert!(t.last_step().used(sdfg_launch::technique::Technique::Scan));
}

#[test]
fn an_old_output_can_shadow_a_header() {
    for_each_compiler(|t, cc| {
        t.write("late/v.h", "#pragma once\nint late;\n");
        t.write("a.cpp", "#include <v.h>\n");
        t.write("also_by_path.cpp", "#include \"late/v.h\"\n#include <v.h>\n");
        t.write("asks.cpp", "#if __has_include(<v.h>)\n#error found\n#endif\n");
        let traced = "-fsave-optimization-record -o v.h";
        let plain = ["-o v.h", "-MD -MF v.h"];
        let lines = ["a.cpp", "also_by_path.cpp"].into_iter().flat_map(|source| {
            plain.into_iter().chain([traced]).map(move |flags| format!("{cc} -I. -Ilate -c {source} {flags}"))
        });
        for line in lines.chain([format!("{cc} -I. -c asks.cpp {traced}")]) {
            for _ in 0..2 {
                t.run("rm -f v.h");
                t.run(&format!("sdfg-launch {line}"));
            }
            t.write("v.h", "#error found\n");
            assert!(t.fails(&format!("sdfg-launch {line}")).contains("found"), "{line}");
        }
    });
}

#[test]
fn gcc_s_assembly_can_shadow_a_header_of_its_own_compile() {
    let t = Sandbox::new();
    t.write("late/v.h", "int late;\n");
    t.write("a.c", "#include <v.h>\n");
    t.warm("gcc -I. -Ilate -S a.c");
    t.compile("gcc -I. -Ilate -S a.c -o v.h");
}

#[test]
fn a_pasted_date_is_noticed_behind_a_prefix_and_in_a_module() {
    let (gcc, mut t) = (need!("gcc/bin/g++"), Sandbox::new());
    t.write("join.h", "#define JOIN_(a, b) a##b\n#define JOIN(a, b) JOIN_(a, b)\n#define START __DA\n");
    let source = |end| format!("#include \"join.h\"\nconst char *__DAY, *TE__, *day = JOIN(START, {end});\n");
    t.write("m.cpp", format!("module;\n{}export module m;\n", source("TE__")));
    t.run(&format!("sdfg-launch {gcc} -std=c++20 -fmodules -w -c m.cpp"));
    t.last_step().uncached(Reason::Clock);

    t.set("SDFG_LAUNCH_PREFIX", "env");
    t.write("a.cpp", source("TE__"));
    t.compile("g++ -c a.cpp").uncached(Reason::Clock);
    t.write("a.cpp", source("Y"));
    t.warm("g++ -c a.cpp");
}

#[test]
fn has_include_is_followed_through_the_macros_of_the_projects_own_pch() {
    let (t, _) = (Sandbox::new(), need!("clang"));
    t.write("own.h", "#define NAME <x.h>\n");
    t.run("clang -x c-header own.h -o own.pch");
    for name in ["first.c", "a.c"] {
        t.write(name, "#if __has_include(NAME)\nint found;\n#endif\n");
        t.warm(&format!("clang -I. -include-pch own.pch -c {name}"));
    }
    t.write("x.h", "");
    t.compile("clang -I. -include-pch own.pch -c a.c").miss();
}

#[test]
fn a_file_that_only_line_names_counts_where_an_output_or_a_warning_shows_it() {
    let code = "int f(int a) { return a + 1; }\n";
    for (line, text) in [
        ("gcc -S -fverbose-asm a.c", format!("#line 1 \"g.y\"\n{code}")),
        (&format!("{} --coverage -c a.c", need!("clang")), format!("#line 1 \"g.y\"\n{code}")),
        ("gcc -c a.c", "#define NAME \"g.y\"\n#line 1 NAME\n#warning here\n".to_owned()),
    ] {
        let t = Sandbox::new();
        t.write("a.c", code);
        t.compile(line).miss();
        t.write("a.c", text);
        t.compile(line);
        t.warm(line);
        t.write("g.y", "a rule of the grammar\n");
        t.compile(line).miss();
    }
}

#[test]
fn a_later_header_of_the_same_name_counts_where_clang_warns_of_it() {
    let (t, clang) = (Sandbox::new(), need!("clang/bin/clang"));
    let line = format!("{clang} -Werror=shadow-header -Ilate -c a.c");
    t.write("late/other.h", "");
    t.write("v.h", "");
    for text in ["int first;\n", "#include \"v.h\"\n"] {
        t.write("a.c", text);
        t.warm(&line);
    }
    t.write("late/v.h", "");
    assert!(!matches!(t.compile(&line).0.outcome, sdfg_launch::journal::Outcome::Hit(_)));
}

#[test]
fn the_scan_reads_an_unchanged_header_only_once() {
    need!("strace");
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_PCH", "off");
    t.write("late/inner.h", "int late;\n");
    t.write("v.h", "#include <inner.h>\n#if __has_include(<maybe.h>)\nint found;\n#endif\n");
    ["a.c", "b.c"].iter().for_each(|name| _ = t.write(name, "#include \"v.h\"\n"));
    t.age();
    t.compile("gcc -Iearly -Ilate -c a.c").miss();
    let line = "gcc -Iearly -Ilate -c b.c";
    t.run(&format!("strace -e trace=openat -o $W/../trace {} {line}", crate::sandbox::LAUNCHER));
    assert!(t.read("../trace").contains("b.c") && !t.read("../trace").contains("inner.h"));
    t.compile(line).hit();
    for name in ["early/inner.h", "late/maybe.h"] {
        t.write(name, "");
        assert!(matches!(t.compile(line).miss(), Cause::HeaderAppeared { .. }), "{name}");
    }
    t.write("v.h", "#include \"other.h\"\n");
    t.write("other.h", "int other;\n");
    t.warm(line);
    t.write("other.h", "int another;\n");
    t.compile(line).miss();
}

#[test]
fn has_include_changes_its_answer_directly_or_through_a_macro() {
    for_all_compilers(|t, cc| {
        for (n, test) in ["__has_include(<x.h>)", "HAS(\"x.h\")", "HAS(NAME)", "ANSWER"].iter().enumerate() {
            t.write("has.h", "#define HAS(x) __has_include(x)\n#define NAME <x.h>\n#define ANSWER HAS(<x.h>)\n");
            t.write(format!("a{n}.cpp"), format!("#include \"has.h\"\n#if {test}\nint with;\n#endif\n"));
            let line = format!("{cc} -Iinc -MD -c a{n}.cpp");
            t.warm(&line);
            t.write("inc/x.h", "");
            t.compile(&line).miss();
            t.compile(&line).hit();
            std::fs::remove_dir_all(t.root.join("inc")).unwrap();
            t.compile(&line).hit();
        }
        t.write("b.cpp", "#define HAS(x) __has_include(<sys/x>)\n#if HAS(none.h)\n#endif\n");
        t.compile(&format!("{cc} -c b.cpp")).uncached(Reason::UnexplainedInput);
    });
}

#[test]
fn a_pragma_that_compares_times_warns_once_the_other_file_is_newer() {
    let t = Sandbox::new();
    t.write("a.y", "");
    t.write("a.c", "#define PRAGMA(text) _Pragma(#text)\nPRAGMA(GCC dependency \"a.y\")\n");
    t.warm("gcc -c a.c");
    t.run("touch -d tomorrow a.y");
    assert!(t.observe("sdfg-launch gcc -c a.c").stderr.contains("older than a.y"));
}

#[test]
fn a_dangling_link_gains_its_target() {
    let t = Sandbox::new();
    t.write("a.c", "#include <v.h>\n");
    t.write("late/v.h", "int late;\n");
    t.write("early/other.h", "");
    symlink("../target.h", t.root.join("early/v.h")).unwrap();
    t.age();
    t.warm("gcc -Iearly -Ilate -c a.c");
    t.write("target.h", "int early;\n");
    t.compile("gcc -Iearly -Ilate -c a.c").miss();
}

#[test]
fn a_system_header_is_watched_under_mmd() {
    for_each_compiler(|t, cc| {
        t.write("a.cpp", "#include <outer.h>\n");
        t.write("sys/outer.h", "#include \"inner.h\"\n");
        t.write("sys/inner.h", "int one;\n");
        let line = format!("{cc} -isystem sys -MMD -MP -c a.cpp");
        t.warm(&line);
        t.write("sys/inner.h", "int two;\n");
        t.compile(&line).miss();
    });
}

#[test]
fn a_folder_given_as_both_user_and_system_keeps_its_system_place() {
    for_each_compiler(|t, cc| {
        t.write("a.cpp", "#include <v.h>\n");
        t.write("both/v.h", "int both;\n");
        let line = format!("{cc} -Iboth -Iuser -isystem both -c a.cpp");
        t.warm(&line);
        t.write("user/v.h", "int user;\n");
        t.compile(&line).miss();
    });
}

#[test]
fn a_pragma_once_twin_that_gcc_skipped_is_watched() {
    let t = Sandbox::new();
    t.write("a.cpp", "#include \"one.h\"\n#include \"two.h\"\n");
    t.write("one.h", "#pragma once\nint x;\n");
    t.run("cp -p one.h two.h");
    t.warm("g++ -MD -c a.cpp");
    t.run("touch -d 2001-01-01 two.h");
    t.compile("g++ -MD -c a.cpp").uncached(Reason::CompileFailed);
}

#[test]
fn a_gch_beside_the_first_header_takes_its_place() {
    let t = Sandbox::new();
    t.write("a.cpp", "#include \"v.h\"\n");
    t.write("v.h", "int plain;\n");
    t.write("other.h", "int precompiled;\n");
    t.warm("g++ -c a.cpp");
    t.run("g++ -c other.h -o v.h.gch");
    t.compile("g++ -c a.cpp").miss();
    t.compile("g++ -c a.cpp").hit();
}

#[test]
fn only_an_expanded_clock_macro_prevents_caching() {
    for_each_compiler(|mut t, cc| {
        t.write("named.cpp", "#define WHEN __DATE__ // never used\nint x;\n");
        t.write("sys/day.h", "#define JOIN(a, b) a##b\nconst char *day = JOIN(__DA, TE__);\n");
        t.write("pasted.cpp", "#include <day.h>\n");
        for zone in ["UTC", "EAST-13", "WEST+12"] {
            t.set("TZ", zone);
            t.warm(&format!("{cc} -c named.cpp"));
            t.compile(&format!("{cc} -w -isystem sys -c pasted.cpp")).uncached(Reason::Clock);
        }
    });
}

#[test]
fn a_wrapper_s_hidden_flags_count() {
    for_each_compiler(|t, cc| {
        t.write("a.cpp", "#include <v.h>\n");
        t.write("late/v.h", "int late;\n");
        let inner = t.script("inner", &format!("exec {cc} -Iearly -fstack-usage \"$@\""));
        let line = format!("{} -Ilate -c a.cpp", t.script("wrapper", &format!("exec {inner} \"$@\"")));
        t.warm(&line);
        t.write("early/v.h", "int early() { return 1; }\n");
        t.compile(&line).miss();
        t.script("inner", &format!("exec {cc} -Iearly -O2 \"$@\""));
        assert!(matches!(t.compile(&line).miss(), Cause::Flags { .. }));
    });
}

#[test]
fn flags_in_specs_and_configuration_files_count() {
    need!("clang++");
    let t = Sandbox::new();
    t.write("a.cpp", "int f() { return 1; }\n");
    t.write("my.specs", "*cc1plus:\n+ -fstack-usage\n\n");
    t.write("my.cfg", "-fstack-usage\n");
    t.warm("g++ -specs=my.specs -c a.cpp");
    t.warm("clang++ --config ./my.cfg -c a.cpp");
}

#[test]
fn debug_information_is_noticed_however_a_file_of_flags_is_written() {
    let (gcc, clang) = ("gcc -specs=$W/flags".to_owned(), need!("clang/bin/clang") + " --config=$W/flags");
    for (compiler, text, flag) in [
        (&clang, "-gdwarf-4 -g0\n", "-g"),
        (&clang, "-g\n# Use -g0 for a release.\n", ""),
        (&clang, "\"-g\"\r\n", ""),
        (&clang, "@base\n", ""),
        (&clang, "--config=./base\n", ""),
        (&gcc, "*self_spec:\n+ %{!g*:-g0}\n\n", "-g"),
        (&gcc, "*ours:\n-g\n\n*cc1:\n+ %(ours)\n\n", ""),
    ] {
        let mut t = Sandbox::new();
        t.write("flags", text);
        t.write("base", "-g\n");
        for folder in ["one", "two"] {
            t.write(format!("{folder}/a.c"), "int a;\n");
            t.cd(folder);
            let step = t.compile(&format!("{compiler} {flag} -c a.c"));
            assert!(step.used(Technique::Scan), "{text}: {step:?}");
        }
    }
}

#[test]
fn an_included_configuration_file_may_change() {
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    t.write("my.cfg", "@base.cfg\n");
    for folder in ["/old", "/new"] {
        t.write("base.cfg", format!("-g -fdebug-compilation-dir={folder}\n"));
        t.warm("clang --config ./my.cfg -c a.c");
    }
}

#[test]
fn a_flag_in_a_specs_file_has_the_effects_that_it_has_on_the_command_line() {
    for flags in ["-Wimplicit-fallthrough=1", "-fprofile-arcs -frandom-seed=1", "-O2 -g"] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", "eager");
        t.write("my.specs", t.run("gcc -dumpspecs").replace("*cc1_options:\n", &format!("*cc1_options:\n{flags} ")));
        for (step, comment) in [(1, "/* x */"), (2, "/* x */"), (2, "       ")] {
            let code =
                format!("int f(int x) {{ switch (x) {{ case 1: x += {step}; {comment}\ncase 2: x++; }} return x; }}");
            t.write("a.cpp", format!("#include <cstddef>\n{code}\n"));
            t.compile("g++ -specs=my.specs -c a.cpp");
        }
    }
}

#[test]
fn a_header_that_a_variadic_macro_names_needs_no_preprocessor_to_be_found() {
    let mut t = Sandbox::new();
    let log = t.home().join("log");
    t.set("SDFG_LAUNCH_LOG", &log);
    t.write("late/sub/a.h", "int before;\n");
    t.write("a.c", "#define TEXT_(x...) #x\n#define TEXT(...) TEXT_(__VA_ARGS__)\n#include TEXT(sub/a.h)\n");
    let line = "gcc -Iearly -isystem late -MMD -c a.c";
    t.warm(line);
    t.write("early/sub/a.h", "int after;\n");
    t.compile(line).miss();
    assert!(!t.read(log).contains(" -M "));
}

#[test]
fn a_header_that_specs_force_in_under_a_condition_counts() {
    let t = Sandbox::new();
    t.write("flags", "*cpp:\n+ %{DFORCE:-include forced.h}\n\n");
    t.write("inc/forced.h", "#pragma once\nint before;\n");
    t.write("first.c", "int audited;\n");
    t.write("a.c", "#include <forced.h>\n");
    t.compile("gcc -specs=flags -Iinc -c first.c");
    t.warm("gcc -specs=flags -Iinc -DFORCE -c a.c");
    t.write("forced.h", "int after;\n");
    t.compile("gcc -specs=flags -Iinc -DFORCE -c a.c").miss();
}

#[test]
fn the_scan_knows_the_macros_and_folders_in_a_file_of_flags() {
    for (compiler, text, new_header) in [
        ("clang --config ./flags", "-DNAME=<new.h>\n", "inc/new.h"),
        ("gcc -specs=flags", "*cpp:\n+ -DNAME=<new.h>\n\n", "inc/new.h"),
        ("gcc -specs=flags -pthread", "*cpp:\n+ %{pthread:-Ithreads}\n\n", "threads/old.h"),
    ] {
        let t = Sandbox::new();
        t.write("flags", text);
        t.write("threads/other.h", "");
        t.write("inc/old.h", "int before;\n");
        t.write("first.c", "int audited;\n");
        t.write("a.c", "#ifndef NAME\n#define NAME <old.h>\n#endif\n#if __has_include(NAME)\n#include NAME\n#endif\n");
        t.compile(&format!("{compiler} -isystem inc -c first.c"));
        let line = format!("{compiler} -isystem inc -c a.c");
        t.warm(&line);
        t.write(new_header, "int after;\n");
        t.compile(&line).miss();
    }
}

#[test]
fn a_distribution_s_files_of_flags_cost_no_shortcut() {
    let hardening =
        "*self_spec:\n+ %{!r:%{!fpic:%{!fPIC:-fPIE}}} -isystem =/nano\n\n*link:\n+ %{!static:-pie} --as-needed\n\n";
    let defaults = "--gcc-triple=x86_64-conda-linux-gnu -gdwarf-4 -g0 -fstack-clash-protection\n$-Wl,-z,now\n";
    let clang = need!("clang/bin/clang++") + " --config=$W/flags";
    for (compiler, text) in [(need!("gcc/bin/g++") + " -specs=$W/flags", hardening), (clang, defaults)] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", "eager");
        t.write("flags", text);
        t.write("a.cpp", "#include <cstddef>\nint a;\n");
        let step = t.compile(&format!("{compiler} -c a.cpp"));
        assert!(step.used_pch(), "{step:?}");
    }
}

#[test]
fn specs_may_use_the_output_s_name_or_ask_for_a_depfile() {
    let specs = ["*cpp:\n+ -DOUT=\"%b\"", "*cpp:\n+ %{pipe:-DOUT=\"piped\"}", "*self_spec:\n+ -MD"];
    for (compiler, spec) in ["gcc".to_owned(), need!("gcc/bin/gcc")].iter().flat_map(|it| specs.map(|spec| (it, spec)))
    {
        let t = Sandbox::new();
        t.write("my.specs", format!("{spec}\n\n"));
        for (edit, output) in [(1, "one.o"), (1, "two.o"), (2, "two.o")] {
            t.write("a.c", format!("int edit = {edit};\n#ifdef OUT\nchar name[] = OUT;\n#endif\n"));
            t.warm(&format!("{compiler} -specs=my.specs -c a.c -o {output}"));
        }
    }
}

#[test]
fn flags_that_the_command_does_not_name_may_ask_for_a_depfile() {
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    t.write("tools/specs", t.run("gcc -dumpspecs") + "*self_spec:\n+ -MD\n\n");
    t.warm("gcc -Btools/ -c a.c");
    t.write("my.cfg", "-MD\n");
    t.compile("clang --config ./my.cfg -c a.c");
}

#[test]
fn outputs_with_odd_names_are_the_bare_compiler_s() {
    for compiler in ["gcc", "clang"] {
        need!(compiler);
        let t = Sandbox::new();
        for edit in 0..2 {
            t.write(".hidden", format!("int a = {edit};\n"));
            t.write("a.c", format!("int a = {edit};\n"));
            for flags in ["-x c -c .hidden", "-MD -x c -c .hidden", "-MD -MF a.o -c a.c"] {
                t.compile(&format!("{compiler} {flags}"));
                t.compile(&format!("{compiler} {flags}"));
            }
        }
    }
}

#[test]
fn a_new_assembler_on_path_is_a_new_compiler() {
    let mut t = Sandbox::new();
    t.write("a.c", "int x;\n");
    t.prepend_path("bin");
    t.warm("gcc -c a.c");
    t.script("bin/as", "exec /usr/bin/as --defsym extra=1 \"$@\"");
    assert_eq!(t.compile("gcc -c a.c").miss(), Cause::Compiler);
}

#[test]
fn a_header_edited_during_the_compile_stores_nothing() {
    let mut t = Sandbox::new();
    t.write("a.c", "#include \"v.h\"\n");
    t.write("v.h", "int before;\n");
    t.script(
        "bin/as",
        "[ -e edit ] && [ \"$1\" != --version ] && rm edit && echo 'int after;' >v.h\nexec /usr/bin/as \"$@\"",
    );
    t.prepend_path("bin");
    t.write("edit", "");
    t.run("sdfg-launch gcc -c a.c");
    t.last_step().uncached(Reason::InputChanged);
    t.compile("gcc -c a.c").miss();
}

/// strace is the oracle: wherever the compiler looked for a header in vain, a new one is noticed.
#[test]
fn every_failed_look_up_is_a_fact() {
    need!("strace");
    for_all_compilers(|t, cc| {
        t.write("src/a.cpp", "#include <cstdlib>\n#include \"stdint.h\"\n#include <climits>\n");
        for folder in ["quote", "user/bits", "system", "after"] {
            t.write(format!("{folder}/.keep"), "");
        }
        let line = format!("{cc} -iquote $W/quote -I$W/user -isystem $W/system -idirafter $W/after -c $W/src/a.cpp");
        t.warm(&line);
        t.run(&format!("strace -f -Z -e trace=file -o ../trace {line}"));
        let trace = t.read("../trace");
        let paths = trace.lines().filter_map(|call| call.split('"').nth(1));
        let headers: Vec<_> =
            paths.filter(|path| path.starts_with(t.root.to_str().unwrap()) && path.ends_with(".h")).collect();
        assert!(headers.len() > 20, "{trace}");
        for path in headers.into_iter().step_by(3) {
            t.write(path, "#error shadowed\n");
            assert!(!matches!(t.compile(&line).0.outcome, sdfg_launch::journal::Outcome::Hit(_)), "{path}");
            std::fs::remove_file(path).unwrap();
        }
    });
}

/// With this many names, a folder is listed instead of being asked for each.
#[test]
fn one_of_many_absent_names_is_seen_when_it_appears() {
    let t = Sandbox::new();
    let mut names = Vec::from_iter((0..20).map(|n| format!("v{n}.h")));
    let odd = ["Upper.h", ".hidden.h", "sub/below.h", "é.h"];
    names.extend(odd.map(String::from));
    names.iter().for_each(|name| drop(t.write(format!("late/{name}"), "")));
    t.write("a.c", String::from_iter(names.iter().map(|name| format!("#include <{name}>\n"))));
    let line = "gcc -Iearly -Ilate -c a.c";
    t.write("early/unrelated.h", "");
    t.warm(line);
    for (n, name) in ["v7.h"].iter().chain(&odd).enumerate() {
        t.write(format!("early/{name}"), format!("int early{n};\n"));
        assert!(matches!(t.compile(line).miss(), Cause::HeaderAppeared { path, .. } if path.ends_with(name)), "{name}");
    }
}

#[test]
fn an_include_after_a_trigraph_is_not_overlooked() {
    let t = Sandbox::new();
    t.write("a.c", "// Goes on only if trigraphs are on??/\n#include <v.h>\n");
    for value in 1..3 {
        t.write("system/v.h", format!("int v = {value};\n"));
        t.compile("gcc -isystem system -MMD -c a.c").miss();
    }
}

#[test]
fn a_gch_is_an_input_when_a_macro_names_its_header_and_when_it_is_a_folder() {
    let t = Sandbox::new();
    t.write("a.cpp", "#include FIRST\nint value = VALUE;\n");
    t.write("app.gch/.keep", "");
    for value in 1..3 {
        t.write("pch.h", format!("#define VALUE {value}\n"));
        t.run("g++ -x c++-header pch.h -o pch.h.gch");
        t.run("g++ -x c++-header pch.h -o app.gch/c++");
        t.warm("g++ '-DFIRST=\"pch.h\"' -MD -c a.cpp");
        t.warm("g++ '-DFIRST=<stddef.h>' -include app -c a.cpp");
    }
}

#[test]
fn gcc_looks_beside_the_target_of_a_linked_system_header() {
    let t = Sandbox::new();
    t.write("a.c", "#include <lib.h>\nint v = V;\n");
    t.write("prefix/local/include/.keep", "");
    symlink(t.write("pkg/lib.h", "#include \"impl.h\"\n"), t.root.join("prefix/local/include/lib.h")).unwrap();
    // Without ptrace, the scan alone has to see it.
    for value in 1..3 {
        t.write("pkg/impl.h", format!("#define V {value}\n"));
        crate::audit::without_ptrace(&t, "gcc -MMD -isystem $W/prefix/local/include -c a.c").miss();
    }
}

#[test]
fn another_compile_may_write_the_same_depfile() {
    let mut t = Sandbox::new();
    t.write("a.c", "#include \"v.h\"\nint v = V;\n");
    t.write("race.c", "#include <stdio.h>\n#include <unistd.h>\nint main(int n, char **args) {\n  FILE *file = fopen(\"a.d\", \"w\");\n  fputs(\"a.o: a.c\\n\", file), fclose(file);\n  return execv(\"/usr/bin/as\", args);\n}\n");
    t.write("bin/.keep", "");
    t.run("gcc race.c -o bin/as");
    t.prepend_path("bin");
    for value in 1..3 {
        t.write("v.h", format!("#define V {value}\n"));
        crate::audit::without_ptrace(&t, "gcc -MD -c a.c").miss();
        assert!(t.read("a.d").contains("v.h"));
    }
}

#[test]
fn the_date_is_cached_under_source_date_epoch_and_the_file_s_time_is_not() {
    for_each_new_compiler(|mut t, cc| {
        t.write("date.cpp", "const char *built = __DATE__ __TIME__;\n");
        t.write("stamp.cpp", "#define JOIN(a, b) a##b\nconst char *built = __DATE__ JOIN(__TIME, STAMP__);\n");
        for epoch in ["1700000000", "1800000000"] {
            t.set("SOURCE_DATE_EPOCH", epoch);
            t.warm(&format!("{cc} -c date.cpp"));
        }
        t.compile(&format!("{cc} -c stamp.cpp")).uncached(Reason::Clock);
    });
    // This release does not know the variable.
    let mut t = Sandbox::new();
    t.set("SOURCE_DATE_EPOCH", "1700000000");
    t.write("date.c", "const char *built = __DATE__;\n");
    t.compile(&format!("{} -c date.c", need!("clang-14"))).uncached(Reason::Clock);
}

#[test]
fn target_flags_that_a_bare_probe_would_fail_on_are_cached() {
    let t = Sandbox::new();
    t.write("a.c", "int f(void) { return 1; }\n");
    t.warm("gcc -fno-PIE -mcmodel=kernel -c a.c");
    for target in ["wasm32-wasi", "x86_64-w64-mingw32 -mno-incremental-linker-compatible"] {
        t.warm(&format!("{} --target={target} -c a.c", need!("clang/bin/clang")));
    }
}

#[test]
fn a_header_that_a_configuration_file_forces_in_is_an_input() {
    let clang = need!("clang-16");
    let t = Sandbox::new();
    t.write("a.c", "int LEVEL;\n");
    t.write("site.cfg", format!("-isystem {}/sys\n-include fortify.h\n", t.root.display()));
    for value in 1..3 {
        t.write("sys/fortify.h", format!("#define LEVEL level_{value}\n"));
        crate::audit::without_ptrace(&t, &format!("{clang} --config=$W/site.cfg -MMD -c a.c")).miss();
    }
}

#[test]
fn a_file_that_a_macro_names_for_the_assembler_is_an_input() {
    for_each_compiler(|t, cc| {
        // The first compile of its kind is audited, and would see the file anyway.
        t.write("first.S", ".long 0\n");
        t.compile(&format!("{cc} -c first.S"));
        t.write("a.S", "#define BOARD \"board.inc\"\n.include BOARD\n.long CLOCK\n");
        for clock in [8, 16] {
            t.write("board.inc", format!(".set CLOCK, {clock}\n"));
            t.warm(&format!("{cc} -c a.S"));
        }
    });
}

#[test]
fn a_macro_given_through_wp_may_name_one_that_is_defined_later() {
    for_each_compiler(|t, cc| {
        t.write("a.cpp", "#if CHECKS\nint checked;\n#endif\n");
        for flag in ["-Wp,-DCHECKS=DEBUG", "'-Wp,-DCHECKS DEBUG &&'"] {
            t.warm(&format!("{cc} {flag} -c a.cpp"));
            t.compile(&format!("{cc} {flag} -DDEBUG -c a.cpp")).miss();
        }
    });
}

#[test]
fn a_computed_include_is_shadowed_in_folders_that_start_with_a_dot() {
    for_each_compiler(|t, cc| {
        t.write("late/v.h", "int late;\n");
        t.write("early/.keep", "");
        t.write("a.cpp", "#include <stddef.h>\n#define STRING(x) #x\n#include STRING(v.h)\n");
        let line = format!("{cc} -I./early -I./late -c a.cpp");
        t.warm(&line);
        t.write("early/v.h", "int early;\n");
        t.compile(&line).miss();
    });
}

/// Lines that the compiler skips cost it nothing, but the scan follows them too.
#[test]
fn the_scan_gives_up_past_its_budget() {
    let t = Sandbox::new();
    t.write("flags", String::from_iter((0..1000).map(|n| format!("-Imissing/{n} "))));
    let includes = String::from_iter((0..2100).map(|n| format!("#include <{n}.h>\n")));
    t.write("a.c", format!("#if 0\n{includes}#endif\n"));
    t.compile(&format!("{} @flags -c a.c", need!("clang"))).uncached(Reason::Budget);
}
