//! State that a compiler keeps outside its PCH.

use super::{held, why_not, with_eager, with_eager_everywhere};
use crate::need;
use crate::sandbox::Sandbox;

#[test]
fn state_that_a_pch_loses_never_reaches_the_object() {
    let slow = "inline double slow(double x) { return x / 3; }";
    let pushed = |pragma| format!("#pragma GCC push_options\n#pragma GCC {pragma}\n{slow}\n#pragma GCC pop_options");
    let cases = [
        ("-O0", pushed("optimize(\"O3\", \"fast-math\")"), "#ifdef __OPTIMIZE__\nint optimized;\n#endif"),
        ("-O2", format!("__attribute__((optimize(\"O0\"))) {slow}"), "double f(double x) { return slow(x) / 3; }"),
        ("", pushed("target(\"avx2\")"), "#if __has_builtin(__builtin_ia32_pabsb256) || __AVX2__\nint has;\n#endif"),
        ("", "#include <string.h>".into(), "#if __has_builtin(memcpy)\nint has;\n#endif"),
        (
            "-std=c++20",
            "struct S;\ntemplate <class T> concept Complete = requires { sizeof(T); };\nconstexpr bool early = Complete<S>;".into(),
            "struct S {};\nbool late = Complete<S>;",
        ),
        (
            "-std=c++20",
            "template <class = decltype([] {})> int next() { static int n; return ++n; }\ninline int one() { return next(); }".into(),
            "int two() { return next() + one(); }",
        ),
        ("", "static struct { int f() { return 1; } } one;".into(), "static struct { int f() { return 2; } } two;\nint n = two.f() + one.f();"),
        ("", "extern int other;\nstatic int seen = other;".into(), "int next();\nint mine = next();\nint f() { return seen; }"),
    ];
    with_eager_everywhere(|t, cc| {
        for (n, (flags, header, code)) in cases.iter().enumerate() {
            t.write(format!("h{n}.h"), format!("#pragma once\n{header}\n"));
            t.write("a.cpp", format!("#include \"h{n}.h\"\n{code}\n"));
            t.compile(&format!("{cc} {flags} -w -c $W/a.cpp"));
        }
    });
}

#[test]
fn running_a_header_twice_or_from_elsewhere_must_not_matter() {
    with_eager(|t, cc| {
        t.write("counts.h", "#if __COUNTER__ > 5\n#endif\n");
        t.write("a.cpp", "#include \"counts.h\"\nint c = __COUNTER__;\n");
        assert!(why_not(&t.compile(&format!("{cc} -c a.cpp"))).contains("twice"));
        t.write("src/config.h", "#pragma once\n#include_next \"config.h\"\n");
        t.write("lib/config.h", "#define FAST\n");
        t.write("src/b.cpp", "#include \"config.h\"\n#ifdef FAST\nint fast;\n#endif\n");
        assert!(why_not(&t.compile(&format!("{cc} -I$W/lib -c $W/src/b.cpp"))).contains("include_next"));
    });
}

#[test]
fn clang_still_finds_unused_private_fields() {
    let (mut t, cc) = (Sandbox::new(), need!("clang++"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write("base.h", "#pragma once\nint base();\n");
    t.write(
        "widget.h",
        "#pragma once\n#include <base.h>\nclass Widget { int count_ = 0; public: int get() const; };\n",
    );
    t.write("widget.inc", "int Widget::get() const { return 1; }\n");
    t.write("whole.h", "#pragma once\nclass Whole { int unused_ = 0; };\n");
    let compile = |text: &str| {
        t.write("a.cpp", text);
        t.compile(&format!("{cc} -I$W -Wall -Werror -c a.cpp"))
    };
    assert_eq!(held(&t, &compile("#include <widget.h>\nint f() { return Widget().get(); }\n")), "#include <widget.h>");
    assert_eq!(held(&t, &compile("#include <widget.h>\nint Widget::get() const { return 1; }\n")), "#include <base.h>");
    assert!(why_not(&compile("#include <widget.h>\nint x;\n#include <widget.inc>\n")).contains("`Widget`"));
    assert!(!compile("#include <widget.h>\nusing Self = Widget;\nint Self::get() const { return 1; }\n").used_pch());
    t.write("long.h", format!("#pragma once\n{}", "#undef NOTHING\n".repeat(300)));
    assert_eq!(held(&t, &compile("#include <long.h>\nint x;\n")), "#include <long.h>");
    // Only the witness text shows this one, as a PCH's own build does not warn.
    assert!(why_not(&compile("#include <whole.h>\n")).contains("a warning that a PCH would lose"));
}

#[test]
fn a_header_s_path_keeps_its_spelling_in_the_code() {
    with_eager_everywhere(|t, cc| {
        t.write("near.h", "#pragma once\ninline const char *near() { return __FILE__; }\n");
        t.write("inc/far.h", "#pragma once\ninline const char *far() { return __FILE__; }\n");
        t.write("inc/id.h", "#pragma once\nconstexpr char first(const char *s = __builtin_FILE()) { return *s; }\n");
        t.write(
            "calls.h",
            "#pragma once\n#include <id.h>\ninline int calls() { constexpr int c = first(); return c; }\n",
        );
        for (name, flags) in [("near", ""), ("far", "-I./inc"), ("far", "-I$W/./inc"), ("calls", "-I$W/inc")] {
            t.write("a.cpp", format!("#include \"{name}.h\"\nauto used = {name};\n"));
            t.compile(&format!("{cc} -std=c++17 {flags} -c a.cpp"));
        }
    });
}

#[test]
fn coloured_messages_keep_their_colours() {
    with_eager_everywhere(|t, cc| {
        t.write("a.h", "#pragma once\nstruct S;\n");
        for code in ["int unused;", "return 1;"] {
            t.write("a.cpp", format!("#include \"a.h\"\nvoid f() {{ {code} }}\n"));
            t.compile(&format!("{cc} -Wall -fdiagnostics-color=always -c $W/a.cpp"));
        }
    });
}
