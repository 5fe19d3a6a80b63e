//! C++20 named modules, by hand and as CMake drives them.

use crate::inputs::for_each_new_compiler;
use crate::need;
use crate::sandbox::{LAUNCHER, Observed, Sandbox};
use sdfg_launch::journal::{Outcome, Work};

/// gcc writes the time of day into its modules.
fn without_gcc_modules(observed: &mut Observed) {
    observed
        .files
        .iter_mut()
        .filter(|(path, _)| path.extension().is_some_and(|it| it == "gcm"))
        .for_each(|(_, bytes)| bytes.clear());
}

#[test]
fn a_module_on_the_standard_library_is_stored() {
    let (t, gcc) = (Sandbox::new(), need!("gcc/bin/g++"));
    t.write("m.cpp", "module;\n#include <math.h>\nexport module m;\n");
    let line = format!("{gcc} -std=c++20 -fmodules -c m.cpp");
    t.compile_with(&line, without_gcc_modules).miss();
    t.compile_with(&line, without_gcc_modules).hit();
}

#[test]
fn every_module_that_is_read_is_an_input() {
    for_each_new_compiler(|t, cc| {
        t.write("outer.cppm", "export module outer;\nexport import inner;\n");
        t.write("user.cpp", "import outer;\nint f() { return v; }\n");
        let line = |source: &str| match cc.contains("clang") {
            true => format!(
                "{cc} -std=c++20 -fprebuilt-module-path=early -fprebuilt-module-path=. -fmodule-output -MD -c {source}"
            ),
            false => format!("{cc} -std=c++20 -fmodules -MD -c -x c++ {source}"),
        };
        for value in 1..3 {
            t.write("v.h", format!("#define V {value}\n"));
            t.write("inner.cppm", "module;\n#include \"v.h\"\nexport module inner;\nexport constexpr int v = V;\n");
            for source in ["inner.cppm", "outer.cppm", "user.cpp"] {
                t.compile_with(&line(source), without_gcc_modules).miss();
                t.compile_with(&line(source), without_gcc_modules).hit();
            }
        }
        if cc.contains("clang") {
            t.write("early/outer.cppm", "export module outer;\nexport constexpr int v = 3;\n");
            t.run(&format!("{cc} -std=c++20 --precompile early/outer.cppm -o early/outer.pcm"));
            t.compile(&line("user.cpp")).miss();
        }
    });
}

#[test]
fn a_cmake_project_with_and_without_modules_hits_and_ninja_settles() {
    let cmake = need!("cmake4/bin/cmake");
    for_each_new_compiler(|mut t, cc| {
        t.prepend_path(cmake.strip_suffix("cmake").unwrap());
        t.write(
            "CMakeLists.txt",
            "cmake_minimum_required(VERSION 3.28)\nproject(p CXX)\nset(CMAKE_CXX_STANDARD 20)\n\
             add_executable(p main.cpp impl.cpp plain.cpp)\ntarget_sources(p PRIVATE FILE_SET CXX_MODULES FILES m.cppm part.cppm)\n",
        );
        t.write("part.cppm", "export module m:part;\nexport constexpr int one = 1;\n");
        t.write("m.cppm", "export module m;\nexport import :part;\nexport int two();\n");
        t.write("impl.cpp", "module m;\nint two() { return one + one; }\n");
        t.write("plain.cpp", "int plain; // one\n");
        t.write("main.cpp", "import m;\nint main() { return one + two(); }\n");
        let launchers = format!("-DCMAKE_CXX_COMPILER_LAUNCHER={LAUNCHER} -DCMAKE_CXX_LINKER_LAUNCHER={LAUNCHER}");
        t.run(&format!(
            "cmake -G Ninja -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON -DCMAKE_CXX_COMPILER={cc} {launchers}"
        ));
        t.run("ninja -C build");
        t.run("ninja -C build -t clean");
        // Only a plain compile can see past a comment.
        t.write("plain.cpp", "int plain; // two\n");
        let before = t.events().len();
        t.run("ninja -C build");
        let events = t.events().split_off(before);
        assert!(events.iter().all(|event| matches!(event.outcome, Outcome::Hit(_))), "{events:#?}");
        assert_eq!((events.len(), events[5].work), (6, Work::Link));
        assert!(t.run("sdfg-launch verify --links build").ends_with(" 6 the same\n"));
        assert!(t.run("ninja -C build").contains("no work to do"));
        assert_eq!(t.output("build/p").status.code(), Some(3));
    });
}

#[test]
fn clang_judges_the_headers_in_a_module_by_their_time() {
    let (clang, t) = (need!("clang-16"), Sandbox::new());
    t.write("inc/module.modulemap", "module lib { header \"lib.h\" header \"limit.h\" export * }\n");
    t.write("inc/lib.h", "#include \"limit.h\"\n");
    t.write("inc/limit.h", "#pragma once\nenum { LIMIT = 1 };\n");
    t.write("a.c", "#include \"lib.h\"\nint limit = LIMIT;\n");
    t.run("touch -d 2001-01-01 inc/limit.h");
    let line = format!("{clang} -fmodules -fmodules-cache-path=../modules -Iinc -c a.c");
    // The first two compiles write the module and its index.
    (0..2).for_each(|_| drop(t.run(&line)));
    t.warm(&line);
    t.write("inc/limit.h", "#pragma once\nenum { LIMIT = 2 };\n");
    t.run(&format!("sdfg-launch {line}"));
    let object = crate::audit::bytes(&t, "a.o");
    t.run(&line);
    assert!(crate::audit::bytes(&t, "a.o") == object);
}

#[test]
fn a_header_unit_that_is_built_later_takes_its_header_s_place() {
    let t = Sandbox::new();
    t.write("v.h", "inline int v() { return V; }\n");
    t.write("m.cpp", "module;\n#define V 1\n#include \"v.h\"\nexport module m;\nexport int f() { return v(); }\n");
    let line = "g++ -std=c++20 -fmodules-ts -c m.cpp";
    t.run(&format!("sdfg-launch {line}"));
    t.run("g++ -std=c++20 -fmodules-ts -DV=2 -x c++-header v.h");
    t.compile_with(line, without_gcc_modules).miss();
}

#[test]
fn gcc_s_scanning_step_is_cached() {
    let (gcc, t) = (need!("gcc/bin/g++"), Sandbox::new());
    t.write("a.cpp", "#include \"v.h\"\n#if V\nimport m;\n#endif\n");
    for value in 0..2 {
        t.write("v.h", format!("#define V {value}\n"));
        let flags = "-MT a.ddi -MD -MF a.ddi.d -fmodules-ts -fdeps-file=a.ddi -fdeps-target=a.o -fdeps-format=p1689r5";
        t.warm(&format!("{gcc} -std=c++20 -E -x c++ a.cpp {flags} -o a.ddi.i"));
    }
}
