//! nvcc 12.6, 13.2 and 13.5. Where no device code matters, sources are `.cpp`, which nvcc compiles 30 times faster.

mod depfiles;
mod flags;
mod reuse;
mod steps;
mod stored_steps;
mod waiting;

use crate::need;
use crate::sandbox::{Observed, Sandbox, Step};
use bstr::ByteSlice;
use sdfg_launch::journal::{Cause, Outcome, Via};
use sdfg_launch::reason::Reason;
use sdfg_launch::technique::Technique;

/// CUDA 13.5, beside 12.6 and 13.2.
pub const NEWEST: &str = "nvcc/nvidia/cu13/bin/nvcc";
pub const TWO_GPUS: &str = "-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90";

/// Each pass reads a header that no other does.
pub const THREE_PASSES: &str = "#ifndef __CUDA_ARCH__\n#include \"host.h\"\n#elif __CUDA_ARCH__ < 900\n#include \"old.h\"\n\
    #else\n#include \"new.h\"\n#endif\n__global__ void kernel(int *p) { *p = V; }\nint host() { return V; }\n";

pub fn with_three_passes() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", THREE_PASSES);
    for header in ["host.h", "old.h", "new.h"] {
        sandbox.write(header, "#define V 1\n");
    }
    sandbox
}

/// The launcher's log is `../log`, where no comparison of outputs sees it. As in CI, no front end starts ahead, so that
/// the log has every step.
pub fn with_log(mut sandbox: Sandbox) -> Sandbox {
    sandbox.set("CI", "true");
    sandbox.set("SDFG_LAUNCH_LOG", sandbox.home().join("log"));
    sandbox
}

/// Objects name a temporary file, and depfiles are spaced differently.
pub fn blur(observed: &mut Observed) {
    for bytes in observed.files.values_mut() {
        *bytes = bytes.replace(" : ", ": ");
        let starts: Vec<_> = bytes.find_iter("tmpxft_").collect();
        starts.into_iter().for_each(|start| bytes[start..start + 26].fill(0));
    }
}

pub fn launch(sandbox: &Sandbox, line: &str) -> Step {
    sandbox.run(&format!("sdfg-launch {line}"));
    sandbox.last_step()
}

/// A source with one kernel and one function of the host, each with a value to edit.
pub fn program(start: &str, device: &str, host: &str) -> String {
    format!(
        "{start}\n__global__ void k(int *p) {{ *p = {device}; }}\nint f(int *p) {{ k<<<1, 1>>>(p); return {host}; }}\n"
    )
}

/// Compares a compile of `text` with the bare one. The source is the last word of `line`.
#[track_caller]
pub fn compare(sandbox: &Sandbox, line: &str, text: &str) -> Step {
    sandbox.write(line.rsplit(' ').next().unwrap(), text);
    sandbox.compile_with(line, blur)
}

/// How often the log shows this tool being run.
pub fn runs_of(sandbox: &Sandbox, tool: &str) -> usize {
    sandbox.read("../log").lines().filter(|line| line.contains(&format!("/{tool} "))).count()
}

/// What kept the compile from the technique.
pub fn obstacle(step: &Step, technique: Technique) -> &str {
    step.0.passed_over.iter().find(|it| it.technique == technique.name()).map_or("", |it| &it.reason)
}

pub fn project(sandbox: &Sandbox, name: &str) {
    sandbox.run(&format!("cp -r {}/testdata/{name} $W/source", env!("CARGO_MANIFEST_DIR")));
}

/// Hits, misses and uncached compiles of the sources whose names contain `name`.
pub fn counts(sandbox: &Sandbox, name: &str) -> [usize; 3] {
    let outcomes: Vec<_> = sandbox.events().into_iter().filter(|event| event.source.contains(name)).collect();
    let count = |wanted: fn(&Outcome) -> bool| outcomes.iter().filter(|event| wanted(&event.outcome)).count();
    [
        count(|outcome| matches!(outcome, Outcome::Hit(_))),
        count(|outcome| matches!(outcome, Outcome::Miss(_))),
        count(|outcome| matches!(outcome, Outcome::Uncached(_))),
    ]
}

#[test]
fn a_header_that_only_one_pass_reads_is_an_input() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut sandbox = with_three_passes();
    let line = format!("{nvcc} {TWO_GPUS} -MD -c a.cu -o a.o");
    sandbox.compile_with(&line, blur).miss();
    launch(&sandbox, &line).hit();
    // A lookup tells as much as a compile, and the compile then fails at once.
    sandbox.set("SDFG_LAUNCH_READ_ONLY", "1");
    for header in ["host.h", "old.h", "new.h"] {
        sandbox.write(header, "#error edited\n");
        assert!(sandbox.fails(&format!("sdfg-launch {line}")).contains("#error edited"), "{header}");
        sandbox.write(header, "#define V 1\n");
        launch(&sandbox, &line).hit();
    }
}

#[test]
fn an_unused_macro_hits_and_a_used_one_misses_in_every_pass() {
    let nvcc = need!("cuda12/bin/nvcc");
    let sandbox = with_three_passes();
    sandbox.write("a.cu", format!("#include \"config.h\"\n{THREE_PASSES}"));
    let line = format!("{nvcc} {TWO_GPUS} -MD -c a.cu -o a.o");
    let with_version = |version: u32| {
        sandbox.write("config.h", format!("#define VERSION {version}\n"));
        launch(&sandbox, &line)
    };
    with_version(1).miss();
    sandbox.run("sdfg-launch stats --wait");
    assert_eq!(with_version(2).0.outcome, Outcome::Hit(Via::Preprocessed));
    assert!(sandbox.read("a.d").contains("new.h"));
    for header in ["host.h", "old.h", "new.h"] {
        sandbox.write(header, "#define V undeclared\n");
        assert!(sandbox.fails(&format!("sdfg-launch {line}")).contains("undeclared"), "{header}");
        sandbox.write(header, "#define V 1\n");
    }
}

#[test]
fn the_clock_is_never_cached() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "#define PASTE(a, b) a##b\n__device__ char now[] = PASTE(__TI, ME__);\n");
    launch(&sandbox, &format!("{nvcc} -ptx a.cu")).uncached(Reason::Clock);
    assert!(sandbox.read("a.ptx").contains("now[9]"));
    sandbox.write("b.cpp", "const char *edited = __TIMESTAMP__;\n");
    sandbox.compile(&format!("{nvcc} -c b.cpp")).uncached(Reason::Clock);
}

#[test]
fn a_thrust_source_is_cached_and_sees_a_header_that_shadows() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = Sandbox::new();
    sandbox.write(
        "a.cu",
        "#include <thrust/device_ptr.h>\n__global__ void kernel(thrust::device_ptr<int> p) { *p = 1; }\n",
    );
    let line = format!("{nvcc} -Imine -MD -ptx a.cu");
    launch(&sandbox, &line).miss();
    launch(&sandbox, &line).hit();
    sandbox.write("mine/thrust/device_reference.h", "#error shadowed\n");
    assert!(sandbox.fails(&format!("sdfg-launch {line}")).contains("#error shadowed"));
}

#[test]
fn pch_header_never_reaches_nvcc() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut sandbox = Sandbox::new();
    sandbox.set("SDFG_LAUNCH_PCH_HEADER", sandbox.write("forced.h", "#error forced\n"));
    sandbox.set("SDFG_LAUNCH_PCH", "eager");
    sandbox.write("a.cpp", "#include <cstddef>\nint a;\n");
    for line in ["-c a.cu", "-x cu -c a.cpp"].map(|flags| format!("{nvcc} {flags}")) {
        assert_eq!(sandbox.run(&format!("sdfg-launch --dry-run {line}")).trim_end(), line);
    }
    // Nor through the shim that nvcc finds in the place of gcc.
    sandbox.run("sdfg-launch shims $W/shims");
    sandbox.prepend_path("shims");
    assert_eq!(launch(&sandbox, &format!("{nvcc} -c a.cpp")).miss(), Cause::FirstSeen);
    assert_eq!(sandbox.events().len(), 1);
}

#[test]
fn a_script_before_nvcc_is_looked_through() {
    let nvcc = need!("cuda12/bin/nvcc");
    let sandbox = Sandbox::new();
    let script = sandbox.script("bin/nvcc", &format!("exec {nvcc} $(cat flags) \"$@\""));
    sandbox.write("a.cpp", "int a = V;\n");
    sandbox.write("flags", "-DV=1");
    sandbox.age();
    let line = format!("{script} -c a.cpp");
    sandbox.warm(&line);
    sandbox.write("flags", "-DV=2");
    sandbox.compile(&line).miss();
    sandbox.write("flags", "-DV=2 -Xcompiler -fstack-usage");
    sandbox.compile(&line).miss();
    sandbox.compile(&line).hit();
}

#[test]
fn relocate_and_vector_report_reach_the_host_compiler() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut sandbox = Sandbox::new();
    sandbox.set("SDFG_LAUNCH_RELOCATE", sandbox.root.clone());
    sandbox.set("SDFG_LAUNCH_VECTOR_REPORT", "true");
    sandbox.write(
        "a.cu",
        "const char *file = __FILE__;\nint a[64], b[64];\nvoid add() { for (int i = 0; i < 64; i++) a[i] += b[i]; }\n",
    );
    for _ in 0..2 {
        let observed = sandbox.observe(&format!("sdfg-launch {nvcc} -O3 -c $W/a.cu"));
        assert!(observed.stderr.contains("loop vectorized"), "{}", observed.stderr);
    }
    sandbox.last_step().hit();
    assert!(sandbox.read("a.o").contains("./a.cu\0"));
}

fn mixed_project_is_all_hits_after_clean(nvcc: &str, generator: &str) {
    let sandbox = Sandbox::new();
    project(&sandbox, "mixed-cuda");
    let launchers =
        ["CXX", "CUDA"].map(|name| format!("-DCMAKE_{name}_COMPILER_LAUNCHER={}", crate::sandbox::LAUNCHER));
    sandbox.run(&format!(
        "cmake -S source -B build -G '{generator}' -DCMAKE_CUDA_COMPILER={nvcc} {} -DCMAKE_BUILD_TYPE=Release",
        launchers.join(" ")
    ));
    sandbox.run("cmake --build build");
    assert_eq!(counts(&sandbox, "/source/"), [0, 2, 0]);
    sandbox.run("cmake --build build --clean-first");
    assert_eq!(counts(&sandbox, "/source/"), [2, 2, 0]);
    assert_eq!(sandbox.run("$W/build/mixed"), "cuda and c++: 10\n");
    sandbox.run("cmake --build build");
    assert_eq!(counts(&sandbox, "/source/"), [2, 2, 0], "a second run has no work");
    sandbox.write("source/include/fused.cuh", "#error edited\n");
    assert!(!sandbox.output("cmake --build build").status.success());
}

#[test]
fn the_mixed_project_builds_with_ninja() {
    need!("ninja");
    mixed_project_is_all_hits_after_clean(&need!("cuda13/bin/nvcc"), "Ninja");
}

#[test]
fn the_mixed_project_builds_with_make() {
    mixed_project_is_all_hits_after_clean(&need!("cuda12/bin/nvcc"), "Unix Makefiles");
}

#[test]
fn line_information_has_the_size_and_time_of_each_source() {
    let (nvcc, sandbox) = (need!("cuda13/bin/nvcc"), Sandbox::new());
    let write = |name: &str, text: &str, year: u32| {
        sandbox.write(name, text);
        sandbox.run(&format!("touch -d {year}-01-01 {name}"));
    };
    let code = "__global__ void one(int *p) { *p = 1; }\n#line 5 \"origin\"\n__global__ void two(int *p) { *p = 2; }";
    write("src/a.cu", code, 2020);
    let line = format!("{nvcc} -lineinfo -cubin src/a.cu");
    sandbox.compile(&line).miss();
    launch(&sandbox, &line).hit();
    for (name, text, year) in [("src/a.cu", format!("{code} // A comment."), 2020), ("origin", String::new(), 2020)] {
        write(name, &text, year);
        sandbox.compile(&line).miss();
    }
    let [plain, debug] = ["", "-G"].map(|flag| format!("{nvcc} {flag} -fatbin src/a.cu"));
    launch(&sandbox, &plain).miss();
    launch(&sandbox, &debug).miss();
    sandbox.run("touch src/a.cu");
    launch(&sandbox, &plain).hit();
    launch(&sandbox, &debug).miss();
}
