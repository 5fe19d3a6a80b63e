//! State that a compiler keeps outside its PCH.

use super::{held, why_not, with_eager, with_eager_clangs, with_eager_everywhere};
use crate::inputs::for_each_new_compiler;
use crate::need;
use crate::sandbox::{Sandbox, Step};
use sdfg_launch::reason::pch::NoPch::{self, *};

/// Compiles a source that includes `header` and goes on with `code`.
#[track_caller]
pub(super) fn compile_after(t: &Sandbox, start: &str, header: &str, code: &str) -> Step {
    let name = write_pair(t, header, code, code);
    t.compile(&format!("{start} -c $W/{name}.cpp"))
}

/// The same, where the PCH was checked on the source before `code` was added.
#[track_caller]
pub(super) fn edit_after(t: &Sandbox, start: &str, header: &str, code: &str) -> Step {
    t.run(&format!("sdfg-launch {start} -c $W/{}.cpp", write_pair(t, header, code, "")));
    compile_after(t, start, header, code)
}

/// Writes a header and a source. Each `case` gets files of its own, whose name is returned.
fn write_pair(t: &Sandbox, header: &str, case: &str, code: &str) -> String {
    let name = format!("h{:.8}", sdfg_launch::digest::Digest::of(format!("{header}{case}").as_bytes()));
    t.write(format!("{name}.h"), format!("#pragma once\n{header}\n"));
    t.write(format!("{name}.cpp"), format!("#include \"{name}.h\"\n{code}\n"));
    name
}

pub(super) fn refusal(step: &Step) -> Option<NoPch> {
    if step.used_pch() { None } else { Some(why_not(step)) }
}

#[test]
fn state_that_a_pch_loses_never_reaches_the_object() {
    let slow = "inline double slow(double x) { return x / 3; }";
    let pushed = |pragma| format!("#pragma GCC push_options\n#pragma GCC {pragma}\n{slow}\n#pragma GCC pop_options");
    // Each with why gcc and clang go without a PCH.
    let cases = [
        (
            "",
            pushed("target(\"avx2\")"),
            "#if __has_builtin(__builtin_ia32_pabsb256) || __AVX2__\nint has;\n#endif",
            [Some(Builtin), None],
        ),
        ("", "extern \"C\" int abs(int);".into(), "#if __has_builtin(abs)\nint has;\n#endif", [Some(Builtin), None]),
        (
            "",
            "static struct { int f() { return 1; } } one;".into(),
            "static struct { int f() { return 2; } } two;\nint n = two.f() + one.f();",
            [None, Some(Renumbered)],
        ),
        (
            "",
            "extern int other;\nstatic int seen = other;".into(),
            "int next();\nint mine = next();\nint f() { return seen; }",
            [None, Some(InitialiserOrder)],
        ),
    ];
    with_eager_everywhere(|t, cc| {
        for (flags, header, code, expected) in &cases {
            let step = edit_after(&t, &format!("{cc} {flags} -w"), header, code);
            assert_eq!(refusal(&step), expected[usize::from(cc.contains("clang"))], "{cc}: {header}");
        }
    });
}

#[test]
fn gcc_s_pch_holds_no_priority_of_an_initialiser() {
    let member = "struct S { S(); };\ntemplate <class T> struct R { [[gnu::init_priority(101)]] static inline S s; };";
    with_eager_everywhere(|t, cc| {
        let start = format!("{cc} -std=c++17");
        for (header, code) in [
            ("void early() __attribute__((cold, __constructor__(101)));", "void early() {}"),
            ("[[gnu::destructor(101)]] void late();", "void late() {}"),
            (member, "S *used = &R<int>::s;"),
        ] {
            let step = edit_after(&t, &start, header, code);
            assert!(cc.contains("clang") || refusal(&step) == Some(Forgotten), "{cc}: {header}");
        }
        let plain = "void early() __attribute__((constructor));\nint destructor(int);";
        assert!(edit_after(&t, &start, plain, "int n;").used_pch() || cc.contains("clang"), "{cc}");
    });
}

#[test]
fn gcc_s_warning_about_an_older_abi_is_not_lost() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_PCH", "eager");
    let header = "struct B { B(const B &) = delete; B(B &&) = delete; int *p; };\nvoid g(B);";
    assert_eq!(refusal(&edit_after(&t, "g++ -fabi-version=11 -Wabi", header, "void g(B) {}")), Some(Flag));
}

#[test]
fn what_clang_leaves_out_of_a_pch_is_put_back_or_ends_it() {
    let tag = "static const int tag __attribute__((type_tag_for_datatype(mpi, int))) = 42;\n\
               int send(void *, int) __attribute__((pointer_with_type_tag(mpi, 1, 2)));";
    let pure = "extern \"C\" inline void __cxa_pure_virtual() { __builtin_trap(); }";
    let abstract_class = "struct A { virtual void f() = 0; virtual ~A(); };\nA::~A() {}";
    let critical = |hint| format!("inline void f{hint}(int &x) {{\n#pragma omp critical(n) hint({hint})\nx++;\n}}");
    let cases = [
        ("inline int n __attribute__((section(\"data\"))) = 1;", "int f() { return ++n; }", Some(Forgotten)),
        (tag, "int f(double *p) { return send(p, 42); }", Some(Forgotten)),
        ("#pragma GCC system_header\n#undef __has_feature", "#ifdef __has_feature\nint has;\n#endif", Some(Forgotten)),
        (&critical(1), &critical(2), Some(Forgotten)),
        (
            "inline void f(int &x) {\n#pragma omp atomic\nx++;\n}",
            "#pragma omp requires unified_address",
            Some(NeedsForgotten),
        ),
        (&format!("namespace abi {{ {pure} }}"), abstract_class, Some(OtherState)),
        ("namespace n { extern \"C\" inline double cbrt(double x) { return x; } }", "int a;", Some(OtherState)),
        ("namespace n { extern \"C\" inline int own() { return 1; } }", "int a = n::own();", None),
        (
            "struct S { static int m() { return 1; } };",
            "int m() asm(\"_ZN1S1mEv\");\nint n = m();",
            Some(NeedsForgotten),
        ),
        (pure, abstract_class, None),
        (
            "extern \"C\" inline double (cbrt)(double x) { return x; }",
            "double f(double x) { return __builtin_cbrt(x); }",
            None,
        ),
        (
            "#include <cstddef>",
            "int f(int *a, int x) {\n#pragma omp parallel for lastprivate(conditional: x)\nfor (int i = 0; i < 9; i++) if (a[i]) x = i;\nreturn x; }",
            Some(Offset),
        ),
        ("extern \"C\" inline int impl() { return 1; }", "int api() asm(\"impl\");\nint n = api();", None),
    ];
    with_eager_clangs(|t, cc| {
        for (header, code, expected) in cases {
            assert_eq!(
                refusal(&edit_after(&t, &format!("{cc} -std=c++17 -fopenmp"), header, code)),
                expected,
                "{cc}: {header}"
            );
        }
    });
}

#[test]
fn clang_s_pch_holds_no_function_that_has_become_immediate() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_PCH", "eager");
    let start = need!("clang/bin/clang++") + " -std=c++20";
    let id = "struct Id { int v; consteval Id(int x) : v(x) {} };";
    for (rest, code, expected) in [
        (
            "template <class T> constexpr int get(T x) { return Id(x).v; }\nstatic_assert(get(1));",
            "get(2)",
            Some(Escalated),
        ),
        (
            "struct K { static constexpr auto get() { return [](int x) { return Id(x).v; }; } };",
            "K::get()(2)",
            Some(Escalated),
        ),
        ("inline int immediate() { return Id(1).v; }", "immediate() + Id(2).v", None),
    ] {
        let step = edit_after(&t, &start, &format!("{id}\n{rest}"), &format!("int f() {{ return {code}; }}"));
        assert_eq!(refusal(&step), expected, "{rest}");
    }
}

#[test]
fn gcc_s_pch_holds_no_contract() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_PCH", "eager");
    let start = need!("gcc/bin/g++") + " -std=c++26";
    for (header, code) in [
        ("int half(int x) pre(x > 0);", "int half(int x) { return x / 2; }"),
        ("struct S { auto f() const -> int post(r: r > 0); };", "int S::f() const { return 1; }"),
        ("template <class T> T f(T x) requires requires { +x; } pre [[]] (x > 0) { return x; }", "int n = f(1);"),
    ] {
        assert_eq!(refusal(&edit_after(&t, &start, header, code)), Some(Forgotten), "{header}");
    }
    let plain = "struct Queue { void post(int); };\ninline void send(Queue q) { q.post(1); }";
    assert!(edit_after(&t, &start, plain, "int n;").used_pch());
}

#[test]
fn a_source_that_could_change_a_concept_s_answer_parses_the_header_that_asked() {
    let header = "struct Key {};\nstruct Later;\ntemplate <class T> auto via(T t) -> decltype(rank(t));\n\
                  template <class T> concept Usable = requires(T t) { hash(t); } || requires(T t) { via(t); } || requires(T t) { !t; };\n\
                  template <class T> concept Complete = requires { sizeof(T); };\n\
                  constexpr bool early = Usable<Key> || Complete<Later>;\n#define HASHED(T) int hash(T);";
    for_each_new_compiler(|mut t, cc| {
        t.set("SDFG_LAUNCH_PCH", "eager");
        let compile = |code| {
            edit_after(
                &t,
                &format!("{cc} -std=c++20"),
                header,
                &format!("{code}\nbool late = Usable<Key> || Complete<Later>;"),
            )
        };
        for code in ["int hash(Key);", "int rank(Key);", "bool operator!(Key);", "struct Later {};", "HASHED(Key)"] {
            assert!(!compile(code).used_pch(), "{cc}: {code}");
        }
        assert!(compile("struct Mine {};\nHASHED(Mine)\nint other(Key);").used_pch(), "{:?}", t.last_step());
    });
}

#[test]
fn so_does_one_that_changes_it_in_a_roundabout_way() {
    let header = "struct Key { auto size(); };\ntemplate <class> struct Traits;\nnamespace far { int hash(Key); }\n\
                  template <class T> concept Usable = requires(T t) { hash(t); } || requires { Traits<T>::value; };\n\
                  template <class T> concept Sized = requires(T t) { t.size(); };\nconstexpr bool early = Usable<Key> || Sized<Key>;";
    let (mut t, cc) = (Sandbox::new(), need!("clang/bin/clang++"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    for code in [
        "struct Any { Any(const Key &); };\nint hash(Any);",
        "template <> struct Traits<Key> { static const int value = 1; };",
        "auto Key::size() { return 1; }",
        "using far::hash;",
    ] {
        let code = format!("{code}\nbool late = Usable<Key> || Sized<Key>;");
        assert_eq!(why_not(&edit_after(&t, &format!("{cc} -std=c++20"), header, &code)), Concept, "{code}");
    }
}

#[test]
fn a_header_with_a_byte_order_mark_is_read_once() {
    with_eager(|t, cc| {
        t.write("marked.h", "\u{feff}#pragma once\n#ifdef SEEN\n#define AGAIN\n#endif\n#define SEEN\n");
        let step =
            edit_after(&t, cc, "#include \"marked.h\"", "#include \"marked.h\"\n#ifdef AGAIN\nint again;\n#endif");
        assert!(step.used_pch() || cc == "g++" && why_not(&step) == ByteOrderMark, "{step:?}");
    });
}

#[test]
fn clang_parses_the_declarations_that_its_pch_would_mix_up() {
    let (mut t, cc) = (Sandbox::new(), need!("clang/bin/clang++"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    let specialized = "template <class T> struct Of { template <int> int get(T); template <> int get<1>(T) { return 1; }\n\
                       template <> int get<2>(T) { return 2; } };\n#define a() 0\n#define b() Of<int>().get<2>(0)";
    for (header, expected) in [
        ("constexpr auto a = [] { return 1; }, b = []<int = 0>() { return 2; };", Some(Lambda)),
        (
            "inline int a(int n = [] { return 1; }()) { return n; }\ninline int b(int n = []<int = 0>() { return 2; }()) { return n; }",
            Some(Lambda),
        ),
        (
            "template <class = decltype([] {})> int a() { static int n; return ++n; }\ninline int b() { return a(); }",
            Some(Lambda),
        ),
        ("inline auto a = [] { return 1; };\ninline int b() { return []<int = 0>() { return 2; }(); }", None),
        (specialized, Some(MemberSpecializations)),
    ] {
        let step = compile_after(&t, &format!("{cc} -std=c++20"), header, "int sum() { return a() + b(); }");
        assert_eq!(refusal(&step), expected, "{header}");
    }
}

#[test]
fn a_type_s_name_keeps_the_path_of_its_header() {
    let (mut t, cc) = (Sandbox::new(), need!("clang/bin/clang++"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write(
        "length.h",
        "#pragma once\ntemplate <class T> constexpr int length() { return sizeof __PRETTY_FUNCTION__; }\n",
    );
    for (name, object) in
        [("lambda", "auto it = [] {}"), ("unnamed", "struct { int n; } it"), ("named", "struct S {} it")]
    {
        t.write(format!("{name}.h"), format!("#pragma once\n#include \"length.h\"\ninline {object};\n"));
        t.write("a.cpp", format!("#include \"{name}.h\"\n"));
        t.run(&format!("sdfg-launch {cc} -std=c++17 -c a.cpp"));
        t.write("a.cpp", format!("#include \"{name}.h\"\nint n = length<decltype(it)>();\n"));
        assert_eq!(t.compile(&format!("{cc} -std=c++17 -c a.cpp")).used_pch(), name == "named", "{name}");
    }
}

#[test]
fn a_conditional_that_asks_about_its_own_place_stays_out() {
    with_eager(|t, cc| {
        t.write("src/near.h", "#pragma once\n#define SIZE 2\n");
        t.write("src/lib.h", "#pragma once\n#ifndef SIZE\n#define SIZE 1\n#endif\nint table[SIZE];\n");
        for (test, is_held) in [
            ("__has_include(NAME)", false),
            ("HAS(\"near.h\")", false),
            ("LINE > 4", false),
            ("__has_include(<map>)", true),
        ] {
            let macros = "#define NAME \"near.h\"\n#define HAS(x) __has_include(x)\n#define LINE __LINE__\n\n";
            t.write(
                "src/a.cpp",
                format!("{macros}#if {test}\n#include \"near.h\"\n#endif\n#include \"lib.h\"\nbool is = {is_held};\n"),
            );
            assert_eq!(t.compile(&format!("{cc} -c src/a.cpp")).used_pch(), is_held, "{test}");
        }
    });
}

#[test]
fn running_a_header_twice_or_from_elsewhere_must_not_matter() {
    with_eager(|t, cc| {
        t.write("counts.h", "#if __COUNTER__ > 5\n#endif\n");
        t.write("a.cpp", "#include \"counts.h\"\nint c = __COUNTER__;\n");
        assert_eq!(why_not(&t.compile(&format!("{cc} -c a.cpp"))), Twice);
        t.write("src/config.h", "#pragma once\n#include_next \"config.h\"\n");
        t.write("lib/config.h", "#define FAST\n");
        t.write("src/b.cpp", "#include \"config.h\"\n#ifdef FAST\nint fast;\n#endif\n");
        assert_eq!(why_not(&t.compile(&format!("{cc} -I$W/lib -c $W/src/b.cpp"))), Place);
    });
}

#[test]
fn a_source_whose_checks_took_the_preprocessor_has_it_run_beside_the_next_compile() {
    let (mut t, cc) = (Sandbox::new(), need!("clang++"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.set("SDFG_LAUNCH_WITHOUT", "same_tokens");
    t.set("SDFG_LAUNCH_LOG", t.home().join("log"));
    let class = "class Box { int size_ = 0; public: int get() const; };";
    t.write(
        "a.h",
        format!("#pragma once\n#define DEFINE(name) int name() const {{ return 1; }}\n#define INT int\n{class}\n"),
    );
    // Also says how often the preprocessor has run after the PCH.
    let compile = |code: &str| {
        t.write("a.cpp", format!("#include \"a.h\"\n{code}\n"));
        t.write("../log", "");
        (t.compile(&format!("{cc} -Wall -c a.cpp")), t.read("../log").matches(" -E -w -fpch-preprocess").count())
    };
    compile("int first;");
    for (code, expected_runs) in [("INT a;", 1), ("INT b;", 1), ("int c;", 1), ("int d;", 0), ("INT e;", 1)] {
        let (step, runs) = compile(code);
        assert_eq!((step.used_pch(), runs), (true, expected_runs), "{code}");
    }
    assert_eq!(why_not(&compile("DEFINE(Box::get)").0), PrivateFields);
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
        t.compile(&format!("{cc} -I$W -Wall -c a.cpp"))
    };
    assert_eq!(held(&t, &compile("#include <widget.h>\nint f() { return Widget().get(); }\n")), "#include <widget.h>");
    assert_eq!(why_not(&compile("#include <widget.h>\nint Widget::get() const { return 1; }\n")), PrivateFields);
    assert_eq!(held(&t, &compile("#include <widget.h>\nint y;\n#include <widget.inc>\n")), "#include <base.h>");
    let header = "#define GET(type) int type::get() const { return 1; }\n#define CLASS(name) class name##Box\n#define IN namespace in\n\
                  IN { CLASS(Big) { int size_ = 0; public: int get() const; }; }";
    for code in
        ["GET(in::BigBox)", "IN { int BigBox::get() const { return 1; } }", "using Self = in::BigBox;\nGET(Self)"]
    {
        assert_eq!(why_not(&edit_after(&t, &format!("{cc} -Wall -Werror"), header, code)), PrivateFields);
    }
    t.write("long.h", format!("#pragma once\n{}", "#undef NOTHING\n".repeat(300)));
    assert_eq!(held(&t, &compile("#include <long.h>\nint x;\n")), "#include <long.h>");
    // Only the witness text shows this one, as a PCH's own build does not warn.
    assert_eq!(why_not(&compile("#include <whole.h>\n")), Warning);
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
            let step = t.compile(&format!("{cc} -std=c++17 {flags} -c a.cpp"));
            // clang drops each `./` from a path that a PCH holds.
            assert!(step.used_pch() || cc.contains("clang") && why_not(&step) == OtherTokens, "{cc} {name} {flags}");
        }
    });
}

#[test]
fn coloured_messages_keep_their_colours() {
    with_eager_everywhere(|t, cc| {
        t.write("a.h", "#pragma once\nstruct S;\n");
        for code in ["int unused;", "return 1;"] {
            t.write("a.cpp", format!("#include \"a.h\"\nvoid f() {{ {code} }}\n"));
            let step = t.compile(&format!("{cc} -Wall -fdiagnostics-color=always -c $W/a.cpp"));
            assert_eq!(step.used_pch(), !cc.contains("clang"), "{step:?}");
        }
    });
}
