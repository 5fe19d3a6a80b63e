//! Hits across checkouts, with and without `relocate`.

use crate::inputs::for_each_compiler;
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, Step};
use sdfg_launch::journal::{Cause, Outcome};
use std::collections::BTreeMap;

/// Compiles as CMake would in each of two checkouts, and returns the second step. `@` is the root.
fn in_two_checkouts(t: &mut Sandbox, cc: &str, code: &str, flags: &str) -> Step {
    let steps = ["one", "elsewhere/second"].map(|top| {
        t.write(format!("{top}/src/a.cpp"), format!("#include <v.h>\n{code}\n"));
        t.write(format!("{top}/inc/v.h"), "#define V 1\n");
        t.cd(&format!("{top}/build"));
        t.compile(&format!("{cc} {flags} -I@/inc -MD -o a.o -c @/src/a.cpp").replace('@', &format!("$W/{top}")))
    });
    steps.into_iter().nth(1).unwrap()
}

#[test]
fn results_that_cannot_show_the_path_are_shared() {
    for_each_compiler(|mut t, cc| {
        in_two_checkouts(&mut t, cc, "int f() { return V; }", "-O2").hit();
        in_two_checkouts(&mut t, cc, "void warns() { int unused; }", "-Wall").hit();
        in_two_checkouts(&mut t, cc, "auto file = __FILE__;", "-g -ffile-prefix-map=@=.").hit();
    });
}

#[test]
fn results_that_depend_on_the_path_are_not_even_where_they_do_not_contain_it() {
    for_each_compiler(|mut t, cc| {
        for (code, flags) in [
            ("int size = sizeof(__FILE__);", ""),
            ("#define JOIN(a, b) a##b\nint size = sizeof(JOIN(__FI, LE__));", ""),
            ("int size = __builtin_strlen(__builtin_FILE());", "-O2"),
            (
                "template <class T> int f(T) { return sizeof(__PRETTY_FUNCTION__); }\nauto size = f([] {}) + sizeof(__FILE__);",
                "",
            ),
            ("int debug;", "-g -gz"),
            ("int half_mapped;", "-g -gz -fdebug-prefix-map=@/src=."),
            ("int f(int *p) { return *p; }", "-fsanitize=undefined"),
            ("int mapped_here_only = sizeof(__FILE__);", "-ffile-prefix-map=$W/elsewhere=."),
        ] {
            assert!(matches!(in_two_checkouts(&mut t, cc, code, flags).miss(), Cause::Folder(_)), "{code}");
        }
    });
}

#[test]
fn an_absolute_include_into_one_checkout_is_not_taken_for_the_other_s_file() {
    let mut t = Sandbox::new();
    let code = format!("#include \"{}/one/fixed.h\"", t.root.display());
    t.write("elsewhere/second/fixed.h", "int old;\n");
    t.write("one/fixed.h", "int old;\n");
    in_two_checkouts(&mut t, "g++", &code, "").miss();
}

#[test]
fn relocate_shares_debug_builds_and_gdb_finds_the_sources() {
    need!("gdb");
    for_each_compiler(|mut t, cc| {
        t.set("SDFG_LAUNCH_RELOCATE", "auto");
        for (top, build) in [("one", "build-one"), ("deeper/two", "deeper/build-two")] {
            t.write(format!("{top}/.git/HEAD"), "");
            t.write(
                format!("{top}/src/a.cpp"),
                "#include <v.h>\nint main() { int unused; return *__FILE__; } // the source\n",
            );
            t.write(format!("{build}/generated/v.h"), "");
            t.cd(build);
            let compiled =
                t.observe(&format!("sdfg-launch {cc} -g -Wall -I$W/{build}/generated -MD -c $W/{top}/src/a.cpp"));
            assert!(compiled.stderr.contains(&format!("{top}/src/a.cpp:2")), "{}", compiled.stderr);
            assert!(t.read(format!("{build}/a.d")).contains(&format!("{build}/generated/v.h")));
        }
        t.last_step().hit();
        t.run(&format!("{cc} a.o -o program"));
        std::fs::remove_dir_all(t.root.join("one")).unwrap();
        assert!(t.run("gdb -batch -ex 'directory $W/deeper/two' -ex 'list main' program").contains("// the source"));
    });
}

#[test]
fn relocate_covers_sanitizers_split_debug_information_and_lto() {
    crate::inputs::for_each_new_compiler(|mut t, cc| {
        t.set("SDFG_LAUNCH_RELOCATE", "auto");
        let coverage = cc.contains("clang").then_some("-fprofile-instr-generate -fcoverage-mapping");
        for flags in ["-g -fsanitize=address,undefined", "-g -gsplit-dwarf", "-O2 -flto"].into_iter().chain(coverage) {
            for top in ["one", "elsewhere/second"] {
                t.write(format!("{top}/.git/HEAD"), "");
                t.write(format!("{top}/src/a.cpp"), "#include <v.h>\nint f(int *p) { return *p + V; }\n");
                t.write(format!("{top}/inc/v.h"), "#define V 1\n");
                t.cd(&format!("{top}/build"));
                t.run(&format!("sdfg-launch {cc} {flags} -I$W/{top}/inc -MD -o a.o -c $W/{top}/src/a.cpp"));
            }
            t.last_step().hit();
            assert!(!t.read("elsewhere/second/build/a.o").contains("/one/"), "{flags}");
            assert!(t.read("elsewhere/second/build/a.d").contains(" ../inc/v.h"));
        }
    });
}

#[test]
fn a_flag_that_puts_the_folder_into_warnings_is_not_shared() {
    let clang = need!("clang-16");
    let mut t = Sandbox::new();
    t.write(".git/HEAD", "");
    for folder in ["one", "two"] {
        t.write(format!("{folder}/a.c"), "#warning here\n");
        t.cd(folder);
        t.compile(&format!("{clang} -fdiagnostics-absolute-paths -c a.c")).miss();
    }
}

#[test]
fn a_system_header_that_gcc_names_by_its_real_path_is_not_shared() {
    let mut t = Sandbox::new();
    let depth = t.root.as_os_str().len() / 3 + 4;
    let up = "../".repeat(depth);
    for top in ["one", "two"] {
        t.write(format!("{top}/ext/x.h"), "const char *where = __FILE__;\n");
        t.write(format!("{top}/a.c"), "#include <x.h>\n");
        t.cd(&format!("{top}{}", "/d".repeat(depth)));
        t.compile(&format!("gcc -MMD -isystem {up}ext -c {up}a.c")).miss();
    }
}

#[test]
fn relocate_is_not_advised_where_it_cannot_help() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut t = Sandbox::new();
    let causes = ["one", "two"].map(|top| {
        t.write(format!("{top}/k.cu"), "__global__ void k() {}\n");
        t.cd(&format!("{top}/build"));
        t.compile(&format!("{nvcc} -ptx $W/{top}/k.cu -o k.ptx")).miss()
    });
    assert!(matches!(causes[1], Cause::FixedFolder(_)), "{causes:?}");
}

/// The outcome of each compile and link since there were `before` events, by the file's name.
fn outcomes_since(t: &Sandbox, before: usize) -> BTreeMap<String, Outcome> {
    let name = |source: &str| source.rsplit('/').next().unwrap().to_owned();
    t.events().into_iter().skip(before).map(|event| (name(&event.source), event.outcome)).collect()
}

#[test]
fn relocate_shares_unity_builds_and_the_users_of_cmake_s_pch() {
    need!("ninja");
    for_each_compiler(|mut t, cc| {
        t.set("SDFG_LAUNCH_RELOCATE", "auto");
        let build = |t: &Sandbox, top: &str, value: u8| {
            t.write(format!("{top}/.git/HEAD"), "");
            t.write(
                format!("{top}/CMakeLists.txt"),
                "cmake_minimum_required(VERSION 3.20)\nset(CMAKE_CXX_COMPILER_FORCED ON)\nproject(p CXX)\n\
                 add_library(unity OBJECT one.cpp two.cpp)\nset_target_properties(unity PROPERTIES UNITY_BUILD ON)\n\
                 add_executable(main main.cpp $<TARGET_OBJECTS:unity>)\ntarget_precompile_headers(main PRIVATE value.h)\n",
            );
            t.write(format!("{top}/value.h"), format!("#pragma once\nconst int value = {value};\n"));
            t.write(format!("{top}/one.cpp"), format!("int one() {{ return {value}; }}\n"));
            t.write(format!("{top}/two.cpp"), "const char *two = __FILE__;\n");
            let print = "printf(\"%d %d %s\", value, one(), two)";
            let declarations = "extern \"C\" int printf(const char *, ...);\nint one();\nextern const char *two;";
            t.write(format!("{top}/main.cpp"), format!("{declarations}\nint main() {{ {print}; }}\n"));
            let launcher = format!("-DCMAKE_CXX_COMPILER_LAUNCHER={LAUNCHER} -DCMAKE_CXX_COMPILER={cc}");
            t.run(&format!("cmake -GNinja -S {top} -B {top}-build -DCMAKE_BUILD_TYPE=Debug {launcher}"));
            let before = t.events().len();
            t.run(&format!("ninja -C {top}-build"));
            assert_eq!(t.run(&format!("$W/{top}-build/main")), format!("{value} {value} ./two.cpp"));
            assert!(t.run(&format!("ninja -C {top}-build -t deps")).contains(&format!("{top}/two.cpp")));
            let outcomes = outcomes_since(t, before);
            ["unity_0_cxx.cxx", "main.cpp"].map(|name| matches!(outcomes[name], Outcome::Hit(_)))
        };
        assert_eq!(build(&t, "first", 1), [false, false]);
        assert_eq!(build(&t, "deeper/second", 1), [true, true], "{cc}");
        assert!(!t.read("deeper/second-build/main").contains("/first"));
        assert_eq!(build(&t, "third", 2), [false, false]);
    });
}

#[test]
fn a_generated_header_that_leads_into_the_other_checkout_is_not_taken_for_this_one_s() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_RELOCATE", "auto");
    let mut compile = |top: &str, included: &str, value: u8| {
        t.write(format!("{top}/.git/HEAD"), "");
        t.write(format!("{top}/v.h"), "int v = 1;\n");
        t.write(format!("{included}/v.h"), format!("int v = {value};\n"));
        t.write(format!("{top}/forced.h"), format!("#include \"{}/{included}/v.h\"\n", t.root.display()));
        t.write(format!("{top}/a.c"), "");
        t.cd(top);
        t.compile(&format!("gcc -include $W/{top}/forced.h -c a.c"))
    };
    compile("one", "one", 1).miss();
    compile("two", "two", 1).hit();
    compile("three", "one", 2).miss();
}

#[test]
fn auto_takes_a_python_package_for_the_root() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_RELOCATE", "auto");
    // This is how uv unpacks a package, with its cache inside a work tree.
    t.write(".git/HEAD", "");
    t.write("sdists/.git", "");
    for top in ["sdists/one", "sdists/two"] {
        t.write(format!("{top}/setup.py"), "");
        t.write(format!("{top}/vendor/CMakeLists.txt"), "");
        t.write(format!("{top}/vendor/a.c"), "int a;\n");
        t.cd(top);
        t.run("sdfg-launch gcc -g -c vendor/a.c");
    }
    t.last_step().hit();
}

/// It lays out the three folders as pip does for scikit-build-core, and has LTO as pybind11 does.
#[test]
fn a_second_isolated_build_hits_for_its_configure_its_compiles_and_its_link() {
    need!("ninja");
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_RELOCATE", "auto");
    let path = t.env["PATH"].clone();
    let mut install = |name: &str, value: u8| {
        let (source, environment) = (format!("pip-req-build-{name}"), format!("pip-build-env-{name}/overlay"));
        t.write(
            format!("{environment}/include/binding.h"),
            format!("#define VALUE {value}\nconst char *at = __FILE__;\n"),
        );
        t.write(format!("{source}/pyproject.toml"), "");
        t.write(
            format!("{source}/CMakeLists.txt"),
            "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_executable(main main.c)\n\
             target_include_directories(main SYSTEM PRIVATE ${HEADERS})\n\
             target_compile_options(main PRIVATE -O2 -flto)\ntarget_link_options(main PRIVATE -flto)\n",
        );
        let code = "#include <binding.h>\n#include <stdio.h>\nint main(void) { printf(\"%d %s\", VALUE, at); }\n";
        t.write(format!("{source}/main.c"), code);
        t.set("PATH", &path);
        t.prepend_path(format!("{environment}/bin"));
        let before = t.events().len();
        t.run(&format!("sdfg-launch cmake -GNinja -S {source} -B tmp{name}/build -DHEADERS=$W/{environment}/include"));
        t.run(&format!("ninja -C tmp{name}/build"));
        assert_eq!(
            t.run(&format!("$W/tmp{name}/build/main")),
            format!("{value} .relocated-2/overlay/include/binding.h")
        );
        outcomes_since(&t, before)
    };
    install("one", 1);
    let outcomes = install("second", 1);
    assert!(matches!(&outcomes["build"], Outcome::Cmake(said) if said.contains("2 of 2 probes")), "{outcomes:?}");
    assert!(["main.c", "main"].iter().all(|name| matches!(outcomes[*name], Outcome::Hit(_))), "{outcomes:?}");
    assert!(matches!(install("third", 2)["main.c"], Outcome::Miss(_)));
}

#[test]
fn a_linker_in_the_new_isolated_environment_is_noticed() {
    let mut t = Sandbox::new();
    let path = t.env["PATH"].clone();
    t.write("pip-build-env-one/site/empty", "");
    t.script("pip-build-env-two/bin/ld.gold", "echo no >&2; exit 1");
    for name in ["absent", "one", "two"] {
        t.write(format!("{name}/a.c"), "int main(void) { return 0; }\n");
        t.cd(name);
        t.set("PATH", &path);
        t.prepend_path(format!("pip-build-env-{name}/bin"));
        t.run("gcc -c a.c");
        t.compile("gcc -fuse-ld=gold a.o -o a");
    }
}
