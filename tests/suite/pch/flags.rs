//! The flags under which a PCH is used.

use super::{why_not, with_eager, with_eager_everywhere};
use crate::need;
use crate::outputs::strip_debug_info;
use crate::sandbox::Sandbox;
use sdfg_launch::journal::PchUse;
use sdfg_launch::reason::pch::NoPch;

fn write_source(t: &Sandbox) {
    t.write("v.h", "#pragma once\nint table[4];\ninline int at(int n) { return table[n] + n; }\n");
    t.write("a.cpp", "#include \"v.h\"\nint f(int n) { return at(n); }\n");
}

#[test]
fn gcc_gets_none_where_it_follows_variables_through_optimised_code() {
    for cc in ["g++".to_owned(), need!("gcc/bin/g++")] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", "eager");
        write_source(&t);
        for flags in ["-O2 -g", "-Og -ggdb", "-O0 -g1 -O1 -g2", "-O2 -g -fno-var-tracking-assignments"] {
            assert_eq!(why_not(&t.compile(&format!("{cc} {flags} -c a.cpp"))), NoPch::TracksVariables, "{flags}");
        }
        for flags in ["-O2 -g1", "-O2 -g -O0", "-O2 -g -fno-var-tracking"] {
            assert!(t.compile(&format!("{cc} {flags} -c a.cpp")).used_pch(), "{flags}");
        }
    }
}

#[test]
fn an_edit_whose_debug_information_shows_gccs_numbers_goes_without() {
    let optimised = "struct Pair { long a, b; };\n\
                     __attribute__((optimize(\"O2\"))) long g(Pair pair) { return f(pair.a) * pair.b; }";
    let coroutine = "struct Task { struct promise_type { Task get_return_object(); std::suspend_never initial_suspend(); \
                     std::suspend_never final_suspend() noexcept; void return_void(); void unhandled_exception(); }; };\n\
                     struct Text { Text(); ~Text(); }; std::suspend_always wait(const Text &);\n\
                     Task run() { co_await wait(Text()); }";
    for edit in [optimised, coroutine] {
        let mut t = Sandbox::new();
        t.set("SDFG_LAUNCH_PCH", "eager");
        t.write("a.cpp", "#include <coroutine>\nint f(int);\n");
        assert!(t.compile("g++ -std=c++20 -g -c a.cpp").used_pch());
        t.write("a.cpp", format!("#include <coroutine>\nint f(int);\n{edit}\n"));
        assert_eq!(why_not(&t.compile("g++ -std=c++20 -g -c a.cpp")), NoPch::TracksVariables, "{edit}");
    }
}

#[test]
fn sanitizers_coverage_and_split_debug_information_get_one() {
    with_eager_everywhere(|t, cc| {
        write_source(&t);
        for flags in ["-fsanitize=address,undefined", "--coverage -frandom-seed=a.o", "-fno-lto"] {
            assert!(t.compile(&format!("{cc} {flags} -MD -c $W/a.cpp")).used_pch(), "{:?}", t.last_step());
        }
        let step = t.compile_with(&format!("{cc} -g -gsplit-dwarf -c $W/a.cpp"), |observed| {
            observed.files.iter_mut().filter(|(path, _)| path.ends_with("a.dwo")).for_each(|(_, bytes)| bytes.clear());
            strip_debug_info(observed);
        });
        assert!(step.used_pch(), "{step:?}");
    });
}

#[test]
fn inline_assembly_keeps_its_offset_in_bitcode() {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write("nop.h", "#pragma once\ninline void nop() { asm(\"nop\"); }\n");
    t.write("a.cpp", "#include <vector>\n#include \"nop.h\"\nvoid f() { nop(); }\n");
    t.age();
    t.compile(&format!("{} -O2 -flto -c a.cpp", crate::need!("clang++"))).miss();
}

#[test]
fn the_flag_that_stands_in_the_way_is_named() {
    with_eager(|t, cc| {
        write_source(&t);
        for flag in ["-Wmismatched-tags", "-Wunused-macros", "-finstrument-functions", "-g3"] {
            let step = t.compile(&format!("{cc} -Wall {flag} -c $W/a.cpp"));
            assert_eq!(step.0.pch, Some(PchUse::Unused(NoPch::Flag.with(flag))));
        }
        // A sanitizer would show the absolute path by which the PCH names this header.
        assert_eq!(why_not(&t.compile(&format!("{cc} -fsanitize=undefined -c a.cpp"))), NoPch::RelativePath);
    });
}

#[test]
fn gcc_gets_one_under_the_flags_of_module_scanning() {
    let (mut t, cc) = (Sandbox::new(), need!("gcc/bin/g++"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write("v.h", "#pragma once\nlong modules = __cpp_modules;\n");
    for name in ["a", "b"] {
        t.write(format!("{name}.cpp"), "#include \"v.h\"\nlong later = __cpp_modules;\n");
        t.write(format!("{name}.modmap"), "$root .\n");
        let scanning = format!("-fmodules-ts -fmodule-mapper={name}.modmap -MD -fdeps-format=p1689r5 -x c++");
        assert!(
            t.compile(&format!("{cc} -std=c++20 {scanning} -o {name}.o -c {name}.cpp")).used_pch(),
            "{:?}",
            t.last_step()
        );
    }
    assert_eq!(super::pchs(&t).len(), 1);
}

#[test]
fn pedantic_errors_and_an_include_folder_that_ends_in_a_dot_allow_a_pch() {
    super::with_eager_everywhere(|t, cc| {
        t.write("lib/a.h", "#pragma once\ninline const char *in_header() { return __FILE__; }\n");
        t.write("lib/a.cpp", "#include \"lib/a.h\"\nconst char *paths[] = {in_header(), __FILE__};\n");
        let step = t.compile(&format!("{cc} -pedantic-errors -I$W/. -c $W/lib/a.cpp"));
        assert!(step.used_pch(), "{cc}: {step:?}");
    });
}

#[test]
fn a_warning_in_a_namesake_of_a_precompiled_header_needs_no_second_compile() {
    super::with_eager_everywhere(|t, cc| {
        t.write("base/traits.h", "#pragma once\nint base();\n");
        t.write("own/traits.h", "#pragma once\ninline void f() { int unused; }\n");
        t.write("a.cpp", "#include <base/traits.h>\nint x;\n#include <own/traits.h>\n");
        let step = t.compile(&format!("{cc} -Wall -I$W -c $W/a.cpp"));
        assert!(step.used_pch(), "{cc}: {step:?}");
    });
}

#[test]
fn clang_gets_none_with_a_floating_point_environment() {
    let (mut t, cc) = (Sandbox::new(), need!("clang++-16"));
    t.set("SDFG_LAUNCH_PCH", "eager");
    t.write("a.cpp", "#include <string>\nint f() { return std::string(\"\").size(); }\n");
    for flag in ["-frounding-math", "-ftrapping-math", "-ffp-model=strict", "-ffp-exception-behavior=maytrap"] {
        assert_eq!(why_not(&t.compile(&format!("{cc} -std=c++20 {flag} -c a.cpp"))), NoPch::Flag);
    }
}
