//! nvcc's steps as a graph. `--threads 2` makes them run side by side however busy the machine is.

use super::{NEWEST, TWO_GPUS, blur, runs_of, with_log, with_three_passes};
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox};
use sdfg_launch::technique::Technique::NvccSteps;

#[test]
fn the_outputs_are_nvccs_on_each_release() {
    need!("clang++");
    for (nvcc, flags) in [
        (need!("cuda12/bin/nvcc"), "-ccbin clang++ -rdc=true -lineinfo -MMD -MP"),
        (need!("cuda13/bin/nvcc"), "-std=c++20 -O2 -MD"),
        (need!(NEWEST), "-gencode arch=compute_80,code=[compute_80,lto_80] -rdc=true -O1 -O2"),
    ] {
        let mut sandbox = with_log(with_three_passes());
        // With this, the comparison also sees temporary files that are left behind.
        sandbox.set("TMPDIR", sandbox.root.clone());
        sandbox.compile_with(&format!("{nvcc} --threads 2 {flags} -c a.cu"), blur).miss();
        assert_eq!((runs_of(&sandbox, "cudafe++"), runs_of(&sandbox, "cicc")), (1, 1), "{flags}");
        assert!(sandbox.read("../log").contains("2 programs run side by side"));
    }
}

#[test]
fn messages_come_in_nvccs_order_from_one_compile() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut sandbox = with_log(with_three_passes());
    sandbox.set("SDFG_TEST_IDLE_CORES", "");
    sandbox.write("host.h", "#warning host\n#define V 1\nvoid on_host() { int unused; }\n");
    sandbox.write("old.h", "#warning old\n#define V 1\nvoid on_old() { int unused; }\n");
    sandbox.write("new.h", "#warning new\n#define V 1\n__device__ int broken = ;\n");
    let line = format!("{nvcc} {TWO_GPUS} -MD -c a.cu");
    let bare = sandbox.observe(&line);
    let ours = sandbox.observe(&format!("sdfg-launch {line}"));
    assert_eq!((ours.code, &ours.stderr), (bare.code, &bare.stderr));
    assert!(["#warning new", "177-D", "broken"].iter().all(|said| bare.stderr.contains(said)), "{}", bare.stderr);
    assert_eq!(runs_of(&sandbox, "cudafe++"), 1);
    assert!(sandbox.last_step().used(NvccSteps) && !sandbox.root.join("a.o").exists());
}

#[test]
fn a_failure_under_threads_is_nvcc_s_own() {
    let (nvcc, sandbox) = (need!("cuda13/bin/nvcc"), Sandbox::new());
    sandbox.write("a.cu", "#error stop\n");
    let line = format!("{nvcc} --threads 2 -c a.cu");
    assert_eq!(sandbox.output(&format!("sdfg-launch {line}")).status, sandbox.output(&line).status);
}

#[test]
fn a_module_id_that_depends_on_the_pass_is_that_of_the_host() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = with_log(Sandbox::new());
    sandbox.write(
        "a.cu",
        "#ifndef __CUDA_ARCH__\nvoid first() {}\n#endif\nstatic __device__ int v;\n__global__ void k() { v = 1; }\n",
    );
    sandbox.compile_with(&format!("{nvcc} --threads 2 -rdc=true -c a.cu"), blur).miss();
}

#[test]
fn cicc_runs_once_where_the_module_id_has_a_process_id() {
    for nvcc in [need!("cuda12/bin/nvcc"), need!("cuda13/bin/nvcc"), need!(NEWEST)] {
        let sandbox = with_log(Sandbox::new());
        // An audit comes first, and then a compile that shows what kind of id such a source gets.
        for value in 0..3 {
            sandbox.write("../log", "");
            let kernel = format!("static __global__ void k(int *p) {{ *p = {value}; }}");
            sandbox.write("a.cu", format!("{kernel}\nstatic void *used __attribute__((used)) = (void *)k;\n"));
            sandbox.run(&format!("sdfg-launch {nvcc} --threads 2 -rdc=true -c a.cu"));
        }
        assert_eq!(runs_of(&sandbox, "cicc"), 1, "{nvcc}");
        assert!(sandbox.read("../log").contains("/module-id-"), "that run of cicc was not the early one");
        // The device link defines this function under the id that the object's device code has.
        sandbox.run(&format!("{nvcc} -dlink a.o -o link.o"));
        let wanted = sandbox.run("sh -c 'nm -u a.o | grep -o __cudaRegisterLinkedBinary.*'");
        assert!(sandbox.run("nm link.o").contains(&format!("T {wanted}")), "{wanted}");
    }
}

/// Other tests keep the cores busy, so these builds run at a priority from which the cores count as idle.
#[test]
fn the_limits_of_make_and_ninja_hold() {
    let (nvcc, ninja, make) = (need!("cuda13/bin/nvcc"), need!("cmake4/bin/ninja"), need!("cmake4/bin/make"));
    let sandbox = with_log(Sandbox::new());
    if !sandbox.output("nice -n -20 true").stderr.is_empty() || std::thread::available_parallelism().unwrap().get() < 2
    {
        return crate::sandbox::skip("needs two cores and a raised priority");
    }
    // It fails in the preprocessors, by when the cores have been chosen.
    sandbox.write("a.cu", "#error stop\n");
    let compile = format!("{LAUNCHER} {nvcc} -c a.cu; touch done");
    sandbox.write("build.ninja", format!("rule cc\n command = {compile}\nbuild never: cc\n"));
    let waits = "other:\n\tuntil rm done; do sleep 0.1; done\n";
    sandbox.write("Makefile", format!("compile:\n\t+{compile}\nninja:\n\t+{ninja}\n{waits}"));
    let is_parallel = |build: &str| {
        sandbox.write("../log", "");
        let _ = std::fs::remove_file(sandbox.root.join("done"));
        let output = sandbox.output(&format!("nice -n -20 {build}"));
        assert!(!String::from_utf8_lossy(&output.stderr).contains("tokens"), "a job token was not given back");
        assert!(sandbox.read("../log").contains(".ii"), "{build} ran no step");
        sandbox.read("../log").contains("run side by side")
    };
    for (serial, parallel) in [
        (format!("{ninja} -j1"), format!("{ninja} -j2")),
        ("make -j1".into(), "make".into()),
        ("make -j2 other compile".into(), "make -j3 other compile".into()),
        (format!("{make} -j2 other ninja"), format!("{make} -j3 other ninja")),
    ] {
        assert!(!is_parallel(&serial), "{serial}");
        // The build tool, or a benchmark, may hold a core for a moment.
        assert!((0..5).any(|_| is_parallel(&parallel)), "{parallel}");
    }
    let busy = "for core in $(seq $(nproc)); do (while [ ! -e done ]; do :; done) & done";
    assert!(!is_parallel(&format!("sh -c '{busy}; {compile}'")));
}

#[test]
fn a_plan_of_another_shape_goes_to_nvcc_and_is_cached() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = with_three_passes();
    let line = format!("{nvcc} --objdir-as-tempdir -c a.cu");
    sandbox.compile(&line).miss();
    assert!(super::obstacle(&sandbox.last_step(), NvccSteps).contains("unknown shape"));
    super::launch(&sandbox, &line).hit();
}
