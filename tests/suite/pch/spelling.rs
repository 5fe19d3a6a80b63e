//! clang tidies the paths in a PCH. Its line table and its depfile must still spell them as the bare compiler does.

use super::{held, why_not, with_eager_clangs};
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, Step};
use sdfg_launch::reason::pch::NoPch;
use std::collections::BTreeSet;

fn with_each_clang(story: impl Fn(Sandbox, &str)) {
    with_eager_clangs(|t, cc| {
        t.write("near.h", "#pragma once\nstruct Near { int n; };\n");
        t.write("inc/inner.h", "#pragma once\nstruct Inner { int n; };\nnamespace one { using ::Inner; }\n");
        t.write("inc/outer.h", "#pragma once\n#include \"inner.h\"\nstruct Outer : Inner {};\n");
        story(t, cc);
    });
}

/// Each file's folder and name, as the line table has them.
fn line_table(t: &Sandbox) -> BTreeSet<String> {
    let table = t.run("readelf --debug-dump=rawline a.o");
    let rows = |title: &str| {
        let rows = table.lines().skip_while(|line| !line.contains(title)).skip(2);
        Vec::from_iter(rows.take_while(|it| !it.is_empty()).map(|it| Vec::from_iter(it.split_whitespace())))
    };
    let folders = rows("Directory Table");
    let path = |row: &Vec<&str>| {
        format!("{} {}", folders[row[1].parse::<usize>().unwrap()].last().unwrap(), row.last().unwrap())
    };
    BTreeSet::from_iter(rows("File Name Table").iter().map(path))
}

/// Requires the bare compiler's paths from a compile in `folder`.
#[track_caller]
fn compile(t: &Sandbox, folder: &str, cc: &str, flags: &str) -> Step {
    let paths = |launcher: &str| {
        t.run(&format!("sh -c 'cd {folder} && {launcher} {cc} -g -MD -c {flags} -o a.o'"));
        (line_table(t), t.read("a.d"))
    };
    let bare = paths("");
    assert!(bare.0.len() > 1, "{bare:?}");
    assert_eq!(paths(LAUNCHER), bare, "{cc} {flags}");
    t.last_step()
}

#[test]
fn a_header_keeps_the_dots_in_its_path() {
    with_each_clang(|t, cc| {
        t.write("a.cpp", "#include \"near.h\"\n#include <outer.h>\nNear near;\nOuter outer;\n");
        t.run("cp -r inc x=y");
        t.run("ln -s . link");
        let cases = [(".", "./inc"), (".", "inc"), (".", "$PWD/./inc"), (".", "$PWD/inc/."), ("link", "./inc/")];
        for (folder, include) in cases.into_iter().chain([(".", "./x=y")]) {
            let step = compile(&t, folder, cc, &format!("-I{include} a.cpp"));
            assert!(step.used_pch(), "{cc} {include}: {step:?}");
            assert_eq!(line_table(&t).len(), 4, "{cc} {include}");
        }
    });
}

#[test]
fn a_folder_that_is_also_searched_is_spelled_as_this_version_of_clang_does() {
    with_each_clang(|t, cc| {
        t.write("a.cpp", "#include \"near.h\"\nNear near;\n");
        t.write("inc/b.cpp", "#include \"outer.h\"\nOuter outer;\n");
        for flags in ["-I$PWD a.cpp", "-I$PWD/inc/. $PWD/inc/b.cpp", "-I./inc inc/b.cpp"] {
            let step = compile(&t, ".", cc, flags);
            assert!(step.used_pch(), "{cc} {flags}: {step:?}");
        }
    });
}

#[test]
fn a_header_that_the_source_finds_by_another_path_gets_no_pch() {
    let (mut t, cc) = (Sandbox::new(), need!("clang++-16"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write("src/near.h", "#pragma once\nstruct Near { int n; };\n");
    t.write("src/a.cpp", "#include \"near.h\"\nNear near;\n");
    // This clang names the folder after the `-I`, although it searches the `-iquote` first.
    assert_eq!(why_not(&compile(&t, ".", &cc, "-iquote ./src -I$PWD/src src/a.cpp")), NoPch::OtherPath);
}

#[test]
fn a_header_that_two_routes_lead_to_is_listed_once() {
    with_each_clang(|t, cc| {
        t.write("a.cpp", "#include \"near.h\"\n#include <near.h>\n#include \"inc/inner.h\"\nNear near;\n");
        let step = compile(&t, ".", cc, "-I. a.cpp");
        assert!(step.used_pch(), "{cc}: {step:?}");
    });
}

#[test]
fn a_second_path_after_the_pch_is_listed_too() {
    with_each_clang(|t, cc| {
        t.run("ln -s inc link");
        let source =
            |later: &str| t.write("a.cpp", format!("#include <inner.h>\nInner inner;\n#include \"{later}\"\n"));
        for later in ["link/inner.h", "inc//inner.h", "inc/../inc/inner.h"] {
            source(later);
            assert!(compile(&t, ".", cc, "-Iinc a.cpp").used_pch(), "{cc} {later}");
        }
        // clang lists this path for the PCH's sake in any case.
        source(t.root.join("inc/inner.h").to_str().unwrap());
        assert_eq!(why_not(&compile(&t, ".", cc, "-Iinc a.cpp")), NoPch::SecondPath, "{cc}");
        let absolute = t.root.join("inc/inner.h");
        t.write("b.cpp", format!("#include <inner.h>\nInner inner;\n#if __has_include({absolute:?})\n#endif\n"));
        assert_eq!(why_not(&compile(&t, ".", cc, "-Iinc b.cpp")), NoPch::SecondPath, "{cc}");
    });
}

#[test]
fn the_file_macro_keeps_the_dots_in_its_path() {
    with_each_clang(|t, cc| {
        t.write("inc/where.h", "#pragma once\ninline const char *where() { return __FILE__; }\n");
        t.write("inc/all.h", "#pragma once\n#include \"./where.h\"\n");
        t.write("a.cpp", "#include <all.h>\nconst char *place = where();\n");
        let step = t.compile(&format!("{cc} -I{}/inc -c a.cpp", t.root.display()));
        assert_eq!(held(&t, &step), "#include <all.h>", "{cc}");
    });
}

#[test]
fn a_file_that_a_line_directive_names_keeps_that_name() {
    with_each_clang(|t, cc| {
        t.write("grammar.h", "#pragma once\n#line 5 \"./grammar.y\"\nstruct Value { int n; };\n");
        // bison's headers name themselves, without the `./` by which they are found.
        t.write("parser.h", "#pragma once\nstruct Token { int n; };\n#line 4 \"parser.h\"\nstruct Place { int n; };\n");
        t.write("a.cpp", "#include \"grammar.h\"\n#include \"parser.h\"\nValue value;\nToken token;\nPlace place;\n");
        let step = compile(&t, ".", cc, "a.cpp");
        assert!(held(&t, &step).ends_with("grammar.h\""), "{cc}");
    });
}

#[test]
fn a_header_whose_name_starts_with_another_s_is_not_renamed() {
    with_each_clang(|t, cc| {
        t.write("near.hpp", "#pragma once\nstruct Far { int n; };\n");
        let absolute = t.root.join("near.hpp");
        t.write("a.cpp", format!("#include \"near.h\"\n#include {absolute:?}\nNear near;\nFar far;\n"));
        assert!(held(&t, &compile(&t, ".", cc, "a.cpp")).contains("near.hpp"), "{cc}");

        // The PCH is built and checked before the source gains the second header.
        t.write("b.cpp", "#include \"near.h\"\nNear near;\n");
        assert!(compile(&t, ".", cc, "b.cpp").used_pch(), "{cc}");
        t.write("b.cpp", format!("#include \"near.h\"\nNear near;\n#include {absolute:?}\nFar far;\n"));
        assert_eq!(why_not(&compile(&t, ".", cc, "b.cpp")), NoPch::Respelled, "{cc}");
    });
}
