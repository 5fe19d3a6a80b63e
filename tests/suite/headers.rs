//! `headers`: a bundle must compile, with the real NVRTC, to what the headers on disk compile to.

mod libraries;
mod nvrtc;

use crate::sandbox::{LAUNCHER, Sandbox};
use crate::{need, need_nvrtc};
use nvrtc::Nvrtc;
use serde_json::{Value, json};
use std::os::unix::fs::symlink;

#[track_caller]
fn bundle(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.run(&format!("sdfg-launch headers {arguments} --json"))).unwrap()
}

fn kernel(value: &str) -> String {
    format!("extern \"C\" __global__ void k(long* out) {{ *out = {value}; }}\n")
}

#[test]
fn the_toolkits_own_headers_bundle() {
    for nvrtc in need_nvrtc!() {
        let sandbox = nvrtc.sandbox();
        let includes = ["cuda_fp16.h", "cuda/std/tuple", "cuda/atomic", "cooperative_groups.h"];
        let value = "cuda::std::get<0>(cuda::std::make_tuple(cooperative_groups::this_grid().size())) + sizeof(half)";
        sandbox.write("k.cu", includes.map(|name| format!("#include <{name}>\n")).concat() + &kernel(value));
        nvrtc.agree(&sandbox, "k.cu", &format!("-arch=sm_80 -I{0} -I{0}/cccl", nvrtc.include));
    }
}

#[test]
fn the_toolkit_is_found_or_named() {
    let [new, old] = need_nvrtc!();
    let mut sandbox = new.sandbox();
    sandbox
        .write("k.cu", "#include <cuda/std/version>\n#if __CUDACC_VER_MAJOR__ == 12\n#include <cuda_fp16.h>\n#endif\n");
    let uses = |sandbox: &Sandbox, options: &str, nvrtc: &Nvrtc| {
        let listed = sandbox.run(&format!("sdfg-launch headers k.cu {options}"));
        let mut paths = listed.lines().filter_map(|line| std::fs::canonicalize(line.split_once('\t')?.1).ok());
        assert!(listed.contains("cuda/std/version") && paths.all(|path| path.starts_with(&nvrtc.include)), "{listed}");
        assert_eq!(listed.contains("cuda_fp16.h"), nvrtc.include == old.include);
    };
    uses(&sandbox, "", &new);
    uses(&sandbox, &format!("-I{}", old.include), &old);
    uses(&sandbox, &format!("--toolkit {}", old.include), &old);
    uses(&sandbox, &format!("--toolkit {}", need!("cuda12")), &old);
    sandbox.prepend_path(need!("cuda12/bin"));
    uses(&sandbox, "--cuda 12.6", &old);
    let error = sandbox.fails(&format!("sdfg-launch headers k.cu --cuda 13 --toolkit {}", old.include));
    assert!(error.contains("has no cuda_runtime_api.h of CUDA 13"), "{error}");
}

#[test]
fn a_kernel_and_a_header_can_come_at_run_time() {
    let [nvrtc, _] = need_nvrtc!();
    let sandbox = nvrtc.sandbox();
    sandbox.write("inc/lib/a.h", "#pragma once\n#include \"model.h\"\nconst int a = 100;\n");
    sandbox.write("inc/lib/b.h", "#pragma once\n#include \"../lib/a.h\"\n#include \"../model.h\"\n");
    sandbox.write("inc/model.h", "const int namesake = 20;\n");
    let prelude = "#include <lib/b.h>\n#include <lib/a.h>\n#include <cstdint>\n\
                   #if __has_include(<kernel.cu>)\n#include <kernel.cu>\n#endif\n";
    sandbox.write("prelude.cu", prelude);
    let late = kernel("std::int64_t(a + namesake + model)");
    for (form, again) in [("", "#include <lib/a.h>\n#include <cstdint>\n"), ("--flatten", "")] {
        let mut made =
            bundle(&sandbox, &format!("prelude.cu -Iinc --at-run-time kernel.cu --at-run-time=model.h {form}"));
        made["headers"].as_array_mut().unwrap().extend([
            json!({"name": "kernel.cu", "content": format!("{again}{late}")}),
            json!({"name": "model.h", "content": "const int model = 7003;"}),
        ]);
        assert!(sandbox.run(&nvrtc.line(&sandbox, &made, "")).contains("7123"));
    }
}

#[test]
fn new_and_unknown_options_reach_nvrtc() {
    need!("python3");
    let nvrtc = Nvrtc::new(need!("nvrtc/nvidia/cu13/lib/libnvrtc.so.13"));
    let sandbox = nvrtc.sandbox();
    sandbox.write("v.h", "#define V 4321\n");
    sandbox.write(
        "k.cu",
        "#if __CUDACC_TILE__ && __cplusplus > 202002L\n#include \"v.h\"\n#endif\n".to_owned() + &kernel("V"),
    );
    let options =
        "-std=c++23 --enable-tile --instantiate-templates-in-pch=true -Wconversion --discard-value-names=true";
    let made = sandbox.observe(&format!("sdfg-launch headers k.cu --json {options}"));
    assert!(made.stderr.lines().count() == 1 && made.stderr.contains("unknown option --discard-value-names"));
    let made: Value = serde_json::from_str(&made.stdout).unwrap();
    assert_eq!(made["options"], json!(options.split(' ').collect::<Vec<_>>()));
    assert!(sandbox.run(&nvrtc.line(&sandbox, &made, "")).contains("4321"));
}

#[test]
fn includes_mean_what_they_meant_on_disk() {
    for nvrtc in need_nvrtc!() {
        let sandbox = nvrtc.sandbox();
        let files = [
            ("src/u.h", "#define NEAR 1\n"),
            ("one/u.h", "#pragma once\nconst int top = 2;"),
            ("one/a/u.h", "_Pragma(\"once\") const int inner = 4; // no line break"),
            ("one/a/x.h", "#include \"u.h\"\n#include \"../u.h\"\n#include \"../a/u.h\"\n#include \"y.h\"\n"),
            ("one/a/y.h", "#ifndef Y\n#define Y\n#include \"x.h\"\nconst int line = __LINE__;\n#endif\n"),
            ("one/n.h", "#if __has_include_next(<n.h>) /* two\nlines */\n#include_next <n.h>\n#endif\n"),
            (
                "two/n.h",
                "#define HAS(x) __has_include(x)\n#if HAS(\"beside.h\") && !HAS(<u/v.h>)\n#define N 8\n#endif\n",
            ),
            ("two/beside.h", "#error only looked for\n"),
            ("two/pick.h", "#define TEXT(x) #x\n#define NAME(x) TEXT(x.def)\n#include NAME(WHICH)\n#undef WHICH\n"),
            ("two/p.def", "+ 16"),
            ("two/q.def", "+ 32"),
            ("two/forced.h", "#define FORCED 64\n"),
        ];
        files.iter().for_each(|(name, text)| drop(sandbox.write(name, text)));
        symlink("a", sandbox.root.join("one/link")).unwrap();
        let source = "#include \"u.h\"\n#include <a/x.h>\n#include \\\n <u.h>\n#include <link/u.h>\n#include <n.h>\n\
                      const int picked = 0\n#define WHICH p\n#include <pick.h>\n#define WHICH q\n#include <pick.h>\n;\n\
                      #if defined(__GNUC__) || !defined(__CUDACC_RTC__)\n#include <iostream>\n#endif\n";
        let value = "NEAR + top + inner + N + picked + FORCED + 1000 * line + 10000 * __LINE__";
        sandbox.write("src/k.cu", format!("{source}{}", kernel(value)));
        let ptx = nvrtc.agree(&sandbox, "src/k.cu", "-I$W/one -I$W/two -include=forced.h");
        assert!(ptx.contains("164127"), "{ptx}");
    }
}

#[test]
fn conditions_and_macros_go_as_in_nvrtc() {
    let macros = "#define CAT(a, b) a##b\n#define XCAT(a, b) CAT(a, b)\n#define ONE 1\n#define ONEONE 5\n#define SELF SELF + 1\n\
                  #define F(x) G\n#define G(x) x + 2\n#define THIRD(a, b, c, ...) c\n#define COUNT(...) THIRD(__VA_ARGS__, 2, 1)\n\
                  #define IS_ON defined(ONE)\n#define OPT(...) 1 __VA_OPT__(+ 1)\n#define CAT3(a, b, c) a##b##c\n#define NONE()\n";
    let conditions = [
        "CAT(ONE, ONE) == 5",
        "XCAT(ONE, ONE) == 11",
        "CAT3(1, , 2) == 12 && CAT3(, , 3) == 3",
        "SELF == 1",
        "F(0)(1) == 3",
        "COUNT((a, b)) == 1 && COUNT(a, b) == 2",
        "IS_ON && defined F && !defined(H) NONE()",
        "OPT() == 1 && OPT(a) == 2",
        "-1 < 0u",
        "-1 < 0 && (-1 >> 1) == -1 && -7 / 2 == -3 && -7 % 2 == -1",
        "0 && 1 / 0",
        "1 ? 0 : 1 ? 1 : 1",
        "(1 ? -1 : 0u) > 0",
        "0x10 + 010 + 0b10 + 1'0 == 36 && 'a' == 97 && '\\n' == 10",
        "2 + 3 * 4 == 14 && (1 | 2 ^ 3 & 4) == 3 && 1 << 2 + 1 == 8",
        "not false and true",
        "__CUDA_ARCH__ == 900 && __CUDA_ARCH_HAS_FEATURE__(SM90_ALL)",
        "defined __CUDA_ARCH_SPECIFIC__",
        "__CUDACC_VER_MAJOR__ > 12",
        "defined __NVCC__ || defined __linux__ || defined __x86_64__",
        "__CUDACC_RDC__ && __CUDA_FTZ && FROM_FLAG(2) == 4",
        "defined DROPPED",
        "defined KEPT",
        "__has_cpp_attribute(nodiscard) && !__has_builtin(no_such)",
    ];
    for nvrtc in need_nvrtc!() {
        let sandbox = nvrtc.sandbox();
        sandbox.write("yes.h", "1");
        sandbox.write("no.h", "0");
        let tests =
            conditions.map(|test| format!("#if {test}\n#include \"yes.h\"\n#else\n#include \"no.h\"\n#endif\n,"));
        sandbox.write("k.cu", format!("{macros}__device__ int answers[] = {{\n{}}};", tests.join("\n")));
        let options =
            "-std=c++20 -arch=sm_90a -rdc=true -use_fast_math '-DFROM_FLAG(x)=x*2' -DDROPPED -UDROPPED -UKEPT -DKEPT";
        nvrtc.agree(&sandbox, "k.cu", options);
    }
}

#[test]
fn each_predefined_macro_has_nvrtcs_value() {
    let table = include_str!("../../src/headers/predefined.h");
    let mut source = String::new();
    for definition in table.lines().filter_map(|line| line.strip_prefix("#define ")) {
        let (name, value) = definition.split_once(' ').unwrap_or((definition, ""));
        let asks = ["builtin", "feature", "attribute", "cpp_attribute"].into_iter().find_map(|kind| {
            Some(format!("__has_{kind}({}) == {value}", name.strip_prefix(&format!("__nvrtc_{kind}_"))?))
        });
        let test = match (asks, name.split_once('(')) {
            (Some(test), _) => test,
            (_, Some((name, _))) => format!("defined {name}"),
            _ if value.is_empty() || value == name => format!("defined {name}"),
            _ => format!("defined {name} && {name} == {value}"),
        };
        // NVRTC 13.5 has dropped `__has_feature` and some of its kin.
        let needed = test.split_once('(').filter(|_| test.starts_with("__has")).map_or("__CUDACC__", |(name, _)| name);
        source += &format!(
            "#ifdef {needed}\n#if {test}\n#include \"empty.h\"\n#else\n#include \"empty.h\"\n#endif\n#endif\n"
        );
    }
    let [new, old] = need_nvrtc!();
    let newest = Nvrtc::new(need!("nvrtc/nvidia/cu13/lib/libnvrtc.so.13"));
    for (nvrtc, latest) in [(old, None), (new, None), (newest, Some("-std=c++23"))] {
        let sandbox = nvrtc.sandbox();
        sandbox.write("empty.h", "");
        sandbox.write("k.cu", &source);
        for options in ["", "-std=c++14", "-std=c++20 -arch=sm_90"].into_iter().chain(latest) {
            let bundle = bundle(&sandbox, &format!("k.cu {options}"));
            // A branch that the bundle did not take is an #error.
            let output = sandbox.output(&nvrtc.line(&sandbox, &bundle, ""));
            let log = String::from_utf8_lossy(&output.stderr);
            let line = log.split(['(', ')']).nth(1).and_then(|line| line.parse::<usize>().ok()).unwrap_or(1);
            assert!(output.status.success(), "{options} {:?}\n{log}", source.lines().nth((line - 1) / 7 * 7 + 1));
        }
    }
}

#[test]
fn a_bundle_serves_its_architectures_and_refuses_others() {
    let [nvrtc, _] = need_nvrtc!();
    let sandbox = nvrtc.sandbox();
    let choice = "#if __CUDA_ARCH__ >= 900\n#include \"new.h\"\n#else\n#include \"old.h\"\n#endif\n";
    sandbox.write("k.cu", choice.to_owned() + &kernel("VALUE"));
    sandbox.write("new.h", "\u{feff}#define VALUE \\\r\n 9999\r\n");
    sandbox.write("old.h", b"// caf\xe9\n#define VALUE 8888");
    let both = bundle(&sandbox, "k.cu -arch sm_80 --gpu-architecture=sm_90");
    assert!(sandbox.run(&nvrtc.line(&sandbox, &both, "-arch=sm_90")).contains("9999"));
    assert!(sandbox.run(&nvrtc.line(&sandbox, &both, "-arch=sm_80")).contains("8888"));
    let log = sandbox.fails(&nvrtc.line(&sandbox, &bundle(&sandbox, "k.cu"), "-arch=sm_90"));
    assert!(log.contains("new.h is not in this bundle"), "{log}");
    assert_eq!(sandbox.run("sdfg-launch headers k.cu"), "old.h\told.h\n");
}

#[test]
fn the_cache_follows_edits_and_headers_that_shadow() {
    let mut sandbox = Sandbox::new();
    sandbox.set("SDFG_LAUNCH_LOG", "debug");
    sandbox.write("src/k.cu", "#include \"lib/v.h\"\n#include <cmath>\n#if __has_include(<extra.h>)\nEXTRA\n#endif\n");
    sandbox.write("late/lib/v.h", "first");
    let flattened = || {
        let line = "sdfg-launch headers --flatten src/k.cu -Iearly -I late";
        let [made, stored] = [sandbox.observe(line), sandbox.observe(line)];
        assert!(!made.stderr.contains("from the cache") && stored.stderr.contains("from the cache"), "{stored:?}");
        assert_eq!(made.stdout, stored.stdout);
        made.stdout
    };
    sandbox.age();
    assert!(flattened().contains("first"));
    for (name, text) in
        [("late/lib/v.h", "again"), ("early/lib/v.h", "early"), ("src/lib/v.h", "beside"), ("late/cmath", "own")]
    {
        sandbox.write(name, text);
        assert!(flattened().contains(&format!("\n{text}\n")), "{name}");
    }
    sandbox.write("late/extra.h", "");
    assert!(flattened().contains("#if 1\nEXTRA"));
    std::fs::remove_file(sandbox.root.join("src/lib/v.h")).unwrap();
    assert!(flattened().contains("\nearly\n"));
    sandbox.write("src/lib/v.h", "beside");
    let reverted = sandbox.observe("sdfg-launch headers --flatten src/k.cu -Iearly -I late");
    assert!(reverted.stderr.contains("from the cache") && reverted.stdout.contains("\nbeside\n"), "{reverted:?}");
    sandbox.set("SDFG_LAUNCH_DIR", "/dev/null/cache");
    assert!(sandbox.run("sdfg-launch headers src/k.cu -Ilate").contains("lib/v.h"));
}

#[test]
fn bad_input_is_named() {
    let sandbox = Sandbox::new();
    sandbox.write("inc/a.h", "\n#include <regex>\n");
    let doubling: String = (0..40).map(|n| format!("#define M{} M{n}+M{n}\n", n + 1)).collect();
    let cases = [
        ("\n\n#include <a.h>", "-Iinc", "inc/a.h:2: cannot find regex"),
        ("\n\n#include <a.h>", "-Iinc -include cmath", "included from k.cu:3"),
        ("", "-include gone.h", "the command line: cannot find gone.h"),
        ("#include \"k.cu\"", "", "nested more than 200"),
        (&format!("#if {}1", "(".repeat(100_000)), "", "nested more than 200"),
        (&format!("#define F(x) x\n#if {}{}", "F(".repeat(300), ")".repeat(300)), "", "nested more than 200"),
        (&format!("{doubling}#if M40\n#endif"), "", "steps"),
        ("\n#if 1\n", "", "k.cu:2: this #if has no #endif"),
        ("#if 1 / 0\n#endif", "", "divides by zero"),
        ("#error don't", "", "k.cu:1: #error don't"),
        ("#include </dev/zero>", "", "not a regular file"),
        ("a\0", "", "NUL"),
        ("", "--flaten", "did you mean --flatten?"),
        ("", "--future-option value", "join it with ="),
        ("", "--toolkit inc", "inc is not a toolkit"),
        ("", "-arch=ampere", "such as sm_80"),
        ("", "--cpp --name 'a;b'", "not a C++ name"),
        ("", "-o ./k.cu", "would be overwritten"),
    ];
    for (source, options, message) in cases {
        sandbox.write("k.cu", source);
        let error = sandbox.fails(&format!("sdfg-launch headers k.cu {options}"));
        assert!(error.contains(message), "{message}: {error}");
    }
    sandbox.write("k.cu", b"char text[] = \"caf\xe9\";");
    assert!(sandbox.fails("sdfg-launch headers k.cu --json").contains("k.cu is not UTF-8"));
}

#[test]
fn cmake_bundles_a_kernel_into_a_program_and_again_after_an_edit() {
    let [nvrtc, _] = need_nvrtc!();
    let (_, _) = (need!("cmake"), need!("ninja"));
    for generator in ["Ninja", "'Unix Makefiles'"] {
        let sandbox = nvrtc.sandbox();
        let project = format!(
            "cmake_minimum_required(VERSION 3.20)\nproject(p CXX)\ninclude({}/wrappers/SdfgLaunchHeaders.cmake)\n\
             add_executable(p main.cpp)\ntarget_include_directories(p PRIVATE {})\ntarget_link_libraries(p {})\n\
             add_library(math INTERFACE)\ntarget_include_directories(math INTERFACE none \"in c\")\n\
             sdfg_launch_headers(p SOURCE my-kernel.cu AT_RUN_TIME late.h DEFINITIONS TIMES=2 OPTIONS -arch=sm_80\n\
             INCLUDE_DIRECTORIES other $<TARGET_PROPERTY:math,INTERFACE_INCLUDE_DIRECTORIES>)\n",
            env!("CARGO_MANIFEST_DIR"),
            nvrtc.include,
            nvrtc.library
        );
        sandbox.write("CMakeLists.txt", project);
        sandbox.write(
            "my-kernel.cu",
            "#if __has_include(<late.h>)\n#include <v.h>\n#endif\n".to_owned() + &kernel("V * TIMES + sizeof(text)"),
        );
        let main = "#include \"my_kernel.nvrtc.h\"\n#include <nvrtc.h>\n#include <stdio.h>\nusing namespace my_kernel;\n\
                    char ptx[9999];\nint main() { nvrtcProgram p;\n\
                    nvrtcCreateProgram(&p, source, name, header_count, headers, header_names);\n\
                    return nvrtcCompileProgram(p, option_count, options) || nvrtcGetPTX(p, ptx) || puts(ptx) < 0; }";
        sandbox.write("main.cpp", main);
        sandbox.run(&format!("cmake -B build -G {generator} -DSDFG_LAUNCH={LAUNCHER} -DCMAKE_CXX_FLAGS=-trigraphs"));
        for (value, expected) in [("1000", "2010"), ("3000", "6010")] {
            sandbox.write("in c/v.h", format!("#define V {value}\nconst char text[] = \"é1??/\\\"\\\\\t\";\n"));
            assert!(sandbox.run("cmake --build build").contains("Bundling"));
            let ptx = sandbox.run("$W/build/p");
            assert!(ptx.contains(expected) && ptx.contains("sm_80"), "{ptx}");
            assert!(!sandbox.run("cmake --build build").contains("Bundling"));
        }
    }
}
