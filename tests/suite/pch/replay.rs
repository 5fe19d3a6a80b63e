//! State that is put back after a PCH, the check on the real source, and debug information.

use super::state::{compile_after, edit_after, refusal};
use super::{before_cc1plus, held, why_not, with_eager, with_eager_clangs, with_eager_everywhere};
use crate::need;
use crate::outputs::strip_debug_info;
use crate::sandbox::Sandbox;
use sdfg_launch::reason::pch::NoPch;

#[test]
fn optimize_and_target_act_after_a_pch_as_they_do_without() {
    let slow = "inline double slow(double x) { return x / 3; }";
    let code = "double f(double x) { return slow(x) / 3 * x + x; }\nconst char *text() { return \"text\"; }\n\
                #if defined __OPTIMIZE__ || defined __AVX2__\nint tuned;\n#endif\n#ifdef __NO_INLINE__\nint plain;\n#endif";
    let push = "#pragma GCC push_options\n#pragma GCC";
    with_eager_everywhere(|t, cc| {
        for (flags, header, end) in [
            ("-O0", format!("{push} optimize(\"O3\", \"fast-math\")\n{slow}\n#pragma GCC pop_options"), ""),
            ("-O2", format!("__attribute__((optimize(\"O0\"))) {slow}"), ""),
            ("-O0", format!("#pragma GCC optimize(\"O2\")\n{slow}"), ""),
            (
                "-O2",
                format!("{push} target(\"avx2,fma\")\n{slow}"),
                "#pragma GCC pop_options\nint g(int n) { return n / 3; }",
            ),
        ] {
            let step = compile_after(&t, &format!("{cc} {flags} -w"), &header, &format!("{code}\n{end}"));
            assert_eq!(refusal(&step), None, "{cc}: {header}");
        }
    });
}

#[test]
fn later_edits_get_the_bare_compiler_s_messages_and_depfile() {
    with_eager_everywhere(|t, cc| {
        t.write("sub/again.h", "#include \"../first.h\"\n");
        for (case, (header, above, code)) in [
            ("#include <cassert>", "", "void f(int i, unsigned u) { assert(i < u); }"),
            ("int g();", "", "#include \"sub/again.h\""),
            ("class A { int unused; public: int max(); };", "", "int (A::max)() { return 1; }"),
            ("class A { int unused; public: A(); };", "", "#if 0\nset x = y\n#endif\nA::A() {}"),
            ("#pragma GCC diagnostic ignored \"-Wcomment\"", "/* a /* b */", ""),
        ]
        .into_iter()
        .enumerate()
        {
            t.write("first.h", format!("#ifndef FIRST\n#define FIRST\n{header}\n#endif\n"));
            let start = "#include <cassert>\n#include \"first.h\"\nint b;\n";
            let line = format!("{cc} -Wall -Wextra -MD -c {case}.cpp");
            t.write(format!("{case}.cpp"), format!("\n{start}"));
            t.run(&format!("sdfg-launch {line}"));
            t.write(format!("{case}.cpp"), format!("{above}\n{start}{code}\n"));
            t.compile(&line);
        }
    });
}

#[test]
fn a_diagnostic_pragma_stays_in_force_until_its_pop() {
    let unused = |name| format!("void {name}() {{ int unused; }}");
    with_eager_everywhere(|t, cc| {
        for (flags, header, between) in [
            ("-Wall", "ignored \"-Wunused-variable\"", ""),
            ("", "warning \"-Wunused-variable\"", ""),
            ("-Wall", "push\n#pragma GCC diagnostic ignored \"-Wunused-variable\"", "#pragma GCC diagnostic pop"),
        ] {
            let code = format!("{}\n{between}\n{}", unused("first"), unused("second"));
            let step = compile_after(&t, &format!("{cc} {flags}"), &format!("#pragma GCC diagnostic {header}"), &code);
            assert_eq!(refusal(&step), None, "{cc}: {header}");
        }
        // An older gcc would no longer warn where the header's own template is instantiated.
        let header = "#pragma GCC diagnostic push\n#pragma GCC diagnostic warning \"-Wsign-compare\"\n\
                      template <class T> bool less(T t, unsigned u) { return t < u; }\n#pragma GCC diagnostic pop";
        assert_eq!(compile_after(&t, cc, header, "").used_pch(), cc != "g++");
        assert!(!edit_after(&t, cc, header, "bool b = less(1, 2);").used_pch());
    });
}

#[test]
fn a_warning_that_a_header_silences_for_itself_stays_silent_there_and_only_there() {
    let header = "#pragma GCC diagnostic push\n#pragma GCC diagnostic ignored \"-Wsign-compare\"\n\
                  template <class T> bool less(T t, unsigned u) { return t < u; }\n#pragma GCC diagnostic pop";
    with_eager_everywhere(|t, cc| {
        let start = format!("{cc} -Wsign-compare -Werror");
        assert_eq!(refusal(&edit_after(&t, &start, header, "bool b = less(1, 2);")), None, "{cc}");
        edit_after(&t, &start, header, "bool f(int n, unsigned u) { return n < u; }");
    });
}

#[test]
fn a_macro_that_stays_pushed_comes_back_however_it_is_popped() {
    let header = "#define STRING(x) #x\n#define SAVE(x) _Pragma(STRING(push_macro(#x)))\n\
                  #define N 1\n#pragma push_macro(\"N\")\n#undef N\n#pragma push_macro(\"N\")\n#define N 3\n\
                  #define M(x) (x + 4)\nSAVE(M)\n#undef M\n#define RESTORE _Pragma(\"pop_macro(\\\"N\\\")\")\n\
                  #if 0\n#pragma pop_macro(\"N\")\n#endif";
    let code = "int now = N;\nRESTORE\nint N;\nRESTORE\n#pragma pop_macro(\"M\")\nint then = M(N);";
    with_eager_everywhere(|t, cc| assert_eq!(refusal(&compile_after(&t, cc, header, code)), None, "{cc}"));
}

#[test]
fn a_pragma_counts_only_where_the_compiler_meets_it() {
    let (mut t, cc) = (Sandbox::new(), need!("clang/bin/clang++"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    let header = "#define STRING(x) #x\n#define RETIRE(x) _Pragma(STRING(clang deprecated(x##D)))\n#define OLD 1\n";
    let compile = |end: &str, code| refusal(&compile_after(&t, &cc, &format!("{header}{end}"), code));
    assert_eq!(compile("", "int n = OLD;"), None);
    assert_eq!(compile("RETIRE(OL)", "int n = OLD;"), Some(NoPch::Pragma));
    assert_eq!(compile("#pragma clang deprecated(OLD)", "int n;"), None);
    assert_eq!(compile("#pragma clang deprecated(OLD)", "int n = OLD;"), Some(NoPch::MessageInPch));
}

#[test]
fn a_prefix_that_fails_on_the_real_source_gives_way_to_the_longest_that_passes() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_PCH", "eager");
    // This compiler has a bug that no rule knows: it precompiles the third header wrongly.
    let bug = "grep -qs h3 $(echo \"$*\" | grep -o '[^ ]*[.]plain') && set -- -I wrong \"$@\"";
    before_cc1plus(&mut t, "*--output-pch*", bug);
    t.write("wrong/h3.h", "#define H3\n#define V3 0\n");
    for n in 1..=6 {
        t.write(format!("inc/h{n}.h"), format!("#ifndef H{n}\n#define H{n}\n#define V{n} 1\n#endif\n"));
    }
    let includes = String::from_iter((1..=6).map(|n| format!("#include <h{n}.h>\n")));
    t.write("a.cpp", format!("{includes}int value = V3;\n"));
    assert_eq!(held(&t, &t.compile("g++ -isystem inc -c a.cpp")), "#include <h1.h>; #include <h2.h>");
}

#[test]
fn a_prefix_must_give_the_tokens_that_the_source_gives() {
    with_eager(|t, cc| {
        let header = "#define PASTE(a, b) a##b\ninline const char *base() { return PASTE(__BASE, _FILE__); }";
        assert_eq!(why_not(&compile_after(&t, cc, header, "")), NoPch::OtherTokens);
    });
}

#[test]
fn an_object_with_debug_information_is_bare_s_unless_clang_makes_it_unoptimised() {
    with_eager_everywhere(|t, cc| {
        t.write("inc/far.h", "#pragma once\ntemplate <class T> T twice(T t) { return t + t; }\n");
        t.write(
            "src/near.h",
            "#pragma once\n#include <utility>\n#include <far.h>\nstruct Box { std::pair<int, int> size; };\n",
        );
        for (level, code) in [("-O2", ""), ("-O2", "twice(1) + "), ("-O0", ""), ("-O0", "twice(2) + ")] {
            t.write("src/a.cpp", format!("#include \"near.h\"\nint f(Box box) {{ return {code}box.size.first; }}\n"));
            let line = format!("{cc} {level} -g -Iinc -c src/a.cpp");
            match (cc.contains("clang"), level) {
                (true, "-O0") => assert!(t.compile_with(&line, strip_debug_info).used_pch(), "{:?}", t.last_step()),
                (true, _) => assert_eq!(why_not(&t.compile(&line)), NoPch::OptimisedDebugInfo),
                (false, "-O0") => assert!(t.compile(&line).used_pch(), "{:?}", t.last_step()),
                (false, _) => assert_eq!(why_not(&t.compile(&line)), NoPch::TracksVariables),
            }
        }
    });
}

#[test]
fn a_debugger_knows_the_names_that_a_header_imports() {
    let (mut t, cc, _) = (Sandbox::new(), need!("clang++-16"), need!("gdb"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    let library = "namespace one { int first = 1; }\nnamespace two { int second = 2; int pick(long); }";
    t.write(
        "names.h",
        format!("#pragma once\n{library}\nusing one::first;\nusing namespace two;\nnamespace brief = one;\n"),
    );
    t.write("a.cpp", "#include \"names.h\"\nint main() { return 0; }\n");
    assert!(t.compile_with(&format!("{cc} -gdwarf-4 -c a.cpp"), strip_debug_info).used_pch(), "{:?}", t.last_step());
    t.run("g++ a.o -o program");
    let printed = t.run("gdb -batch -ex 'break main' -ex run -ex 'print first + second + brief::first' ./program");
    assert!(printed.ends_with("$1 = 4\n"), "{printed}");

    // A second `using` would bring in the later overload too.
    let header = format!("{library}\nusing two::pick;\nnamespace two {{ int pick(int); }}");
    assert_eq!(why_not(&compile_after(&t, &format!("{cc} -g"), &header, "int n = ::pick(1);")), NoPch::Using);
}

#[test]
fn a_header_that_only_an_import_names_has_its_checksum() {
    with_eager_clangs(|t, cc| {
        t.write("inc/names.h", "#pragma once\nnamespace one { int first, second; }\nusing namespace one;\n");
        t.write("inc/inner.h", "#pragma once\nusing one::second;\n");
        t.write("inc/outer.h", "#pragma once\nusing one::first;\n#include <inner.h>\nnamespace brief = one;\n");
        t.write("a.cpp", "#include <names.h>\n#include <outer.h>\nint main() { return 0; }\n");
        // Each file's checksum and the last part of its name.
        let files = || {
            let table = t.run("readelf --debug-dump=rawline a.o");
            let rows = table.lines().skip_while(|line| !line.contains("MD5")).skip(1).take_while(|it| !it.is_empty());
            let words = rows.map(|row| Vec::from_iter(row.split([' ', '\t', '/']).filter(|word| !word.is_empty())));
            std::collections::BTreeSet::from_iter(words.map(|words| words[2].to_owned() + words[words.len() - 1]))
        };
        let (home, here) = (t.home().display(), t.run("pwd"));
        let split = format!("-I{}/inc -gsplit-dwarf", here.trim());
        let mapped = format!("-I{}/inc -ffile-prefix-map={home}=/elsewhere", here.trim());
        for (flags, has_pch) in [("-Iinc", true), (&mapped, true), (&split, true), ("-Iinc -gz", false)] {
            let line = format!("{cc} -g {flags} -c a.cpp");
            t.run(&line);
            let bare = files();
            t.run(&format!("sdfg-launch {line}"));
            assert_eq!((bare.len(), files()), (4, bare), "{line}");
            assert_eq!(t.last_step().used_pch(), has_pch, "{line}: {:?}", t.last_step());
        }
    });
}

#[test]
fn an_object_that_has_no_checksums_anyway_keeps_its_pch() {
    let (mut t, line) = (Sandbox::new(), format!("{} -g -c a.cpp", need!("clang/bin/clang++")));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write("a.h", "#pragma once\nnamespace one { int first; }\nusing one::first;\n");
    t.write("a.cpp", "#include \"a.h\"\n#line 1 \"grammar.y\"\nint main() { return first; }\n");
    assert!(t.compile_with(&line, strip_debug_info).used_pch(), "{:?}", t.last_step());
    assert!(!t.run("readelf --debug-dump=rawline a.o").contains("MD5"));
}
