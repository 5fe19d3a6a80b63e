//! Steps that are results of their own: PTX, cubins and the host's assembly.

use super::{TWO_GPUS, compare, launch, obstacle, program, runs_of, with_log, with_three_passes};
use crate::need;
use crate::sandbox::Sandbox;
use sdfg_launch::journal::Work;
use sdfg_launch::technique::Technique::{NvccCubin, NvccKeptHost, NvccPtx, NvccSteps};

/// The first miss of each set of flags is audited and reuses nothing, unless tracing is off.
fn untraced() -> Sandbox {
    let mut sandbox = with_log(Sandbox::new());
    sandbox.set("SDFG_LAUNCH_WITHOUT", "trace,nvcc_start,nvcc_pch");
    sandbox
}

#[test]
fn another_machine_drops_an_architecture_and_generates_no_device_code() {
    let (nvcc, mut sandbox) = (need!("cuda13/bin/nvcc"), untraced());
    std::fs::create_dir(sandbox.home().join("remote")).unwrap();
    sandbox.set("SDFG_LAUNCH_REMOTE", format!("file://{}/remote", sandbox.home().display()));
    let text = program("static __device__ int v;", "v;\n#ifdef __CUDA_ARCH__\nint unused;\n#endif\n++v", "0");
    sandbox.write("a.cu", &text);
    launch(&sandbox, &format!("{nvcc} {TWO_GPUS} -rdc=true -c a.cu")).miss();
    sandbox.run("sdfg-launch stats --wait");
    sandbox.set("SDFG_LAUNCH_DIR", sandbox.home().join("other"));
    sandbox.write("../log", "");
    let line = format!("{nvcc} -gencode arch=compute_80,code=sm_80 -rdc=true -Xcompiler -fPIC -c a.cu");
    let step = compare(&sandbox, &line, &text);
    assert!(step.used(NvccPtx) && step.used(NvccCubin), "{step:?}");
    assert_eq!([runs_of(&sandbox, "cicc"), runs_of(&sandbox, "ptxas")], [0, 0]);
}

#[test]
fn the_listing_that_follows_a_compile_comes_from_its_result() {
    let (nvcc, sandbox) = (need!("cuda13/bin/nvcc"), with_three_passes());
    let flags = format!("{nvcc} {TWO_GPUS} -x cu a.cu");
    let listing = format!("{flags} -M -MT a.o -o a.txt");
    launch(&sandbox, &format!("{flags} -c -o a.o")).miss();
    let step = sandbox.compile(&listing);
    assert!(step.used(NvccSteps) && step.0.work == Work::Probe, "{step:?}");
    sandbox.write("new.h", "#include <wchar.h>\n");
    assert!(!sandbox.compile(&listing).used(NvccSteps));
}

#[test]
fn stored_ptx_does_not_serve_under_another_module_id() {
    let (nvcc, sandbox) = (need!("cuda12/bin/nvcc"), untraced());
    let line = format!("{nvcc} --threads 2 -rdc=true -c a.cu");
    let text = |name| program(&format!("#ifndef __CUDA_ARCH__\nvoid {name}() {{}}\n#endif"), "1", "0");
    sandbox.write("a.cu", text("one"));
    launch(&sandbox, &line).miss();
    assert!(!compare(&sandbox, &line, &text("two")).used(NvccPtx));
}

#[test]
fn a_new_time_under_line_information_repeats_only_ptxas() {
    let (nvcc, sandbox) = (need!("cuda13/bin/nvcc"), untraced());
    let line = format!("{nvcc} -lineinfo -c a.cu");
    sandbox.write("a.cu", program("", "1", "0"));
    launch(&sandbox, &line).miss();
    sandbox.run("touch -d 2020-01-01 a.cu");
    sandbox.write("../log", "");
    let step = sandbox.compile_with(&line, super::blur);
    assert!(step.used(NvccPtx) && step.used(NvccKeptHost) && !step.used(NvccCubin), "{step:?}");
    assert_eq!(["cudafe++", "cicc", "ptxas"].map(|tool| runs_of(&sandbox, tool)), [0, 0, 1]);
}

#[test]
fn the_host_s_code_is_kept_unless_it_could_show_the_edit() {
    let (nvcc, sandbox) = (need!("cuda13/bin/nvcc"), untraced());
    let line = format!("{nvcc} -O2 -c a.cu");
    for edit in 0..2 {
        sandbox.write("a.cu", program("", &format!("{edit};\n++*p"), "0"));
        launch(&sandbox, &line).miss();
    }
    assert!(compare(&sandbox, &line, &program("", "2;\n\n\n++*p", "0")).used(NvccKeptHost));
    let start = "inline int line(int at = __builtin_LINE()) { return at; }";
    sandbox.write("a.cu", program(start, "2;\n++*p", "line()"));
    launch(&sandbox, &line).miss();
    let step = compare(&sandbox, &line, &program(start, "2;\n\n\n++*p", "line()"));
    assert!(obstacle(&step, NvccKeptHost).contains("no earlier compile"), "{step:?}");
}
