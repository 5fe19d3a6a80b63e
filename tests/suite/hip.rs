//! hipcc, and clang's `-x hip` and `-x cuda`.

use crate::need;
use crate::nvcc::{counts, launch, project};
use crate::sandbox::Sandbox;
use sdfg_launch::reason::Reason;

const SOURCE: &str = "#if defined __gfx908__ || __CUDA_ARCH__ == 800\n#include \"device.h\"\n#include <system.h>\n#else\n#define V 0\n\
    #endif\n__attribute__((device, used)) int value() { return V; }\n";
/// Without the runtime's headers a compile takes a tenth of the time.
const TWO_AMD_GPUS: &str = "--offload-arch=gfx906 --offload-arch=gfx908 -nogpuinc -isystem system";

fn with_device_header() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", SOURCE);
    sandbox.write("device.h", "#define V 1\n");
    sandbox.write("system/system.h", "");
    sandbox
}

fn device_headers_are_inputs(sandbox: &Sandbox, line: &str) {
    sandbox.warm(line);
    sandbox.write("device.h", "#define V 2\n");
    sandbox.compile(line).miss();
    sandbox.write("system/system.h", "#undef V\n#define V 3\n");
    sandbox.compile(line).miss();
}

#[test]
fn hipcc_sees_a_header_that_one_architecture_reads() {
    need!("hipcc");
    // With -fgpu-rdc, any flag of ours would show in the object.
    device_headers_are_inputs(&with_device_header(), &format!("hipcc {TWO_AMD_GPUS} -fgpu-rdc -c a.cpp -o a.o"));
}

#[test]
fn clang_sees_it_for_hip() {
    let clang = need!("clang++-15");
    device_headers_are_inputs(&with_device_header(), &format!("{clang} {TWO_AMD_GPUS} -nogpulib -x hip -c a.cpp"));
}

#[test]
fn clang_sees_it_for_cuda() {
    let (clang, nvcc) = (need!("clang++-16"), need!("cuda12/bin/nvcc"));
    let sandbox = with_device_header();
    let toolkit = nvcc.strip_suffix("/bin/nvcc").unwrap();
    sandbox.write("cuda/lib64/empty", "");
    sandbox.run(&format!(
        "ln -s {toolkit}/bin {toolkit}/nvvm {toolkit}/targets/{}-linux/include cuda",
        std::env::consts::ARCH
    ));
    let flags = "--cuda-path=cuda --cuda-gpu-arch=sm_75 --cuda-gpu-arch=sm_80 -nocudainc -w -isystem system";
    device_headers_are_inputs(&sandbox, &format!("{clang} {flags} -x cuda -c a.cpp"));
}

#[test]
fn the_depfile_gains_the_devices_headers_unless_repair_is_off() {
    let clang = need!("clang++-15");
    let mut sandbox = with_device_header();
    let line = |flag| format!("{clang} {TWO_AMD_GPUS} -nogpulib {flag} -x hip -c a.cpp");
    for (flag, listed) in [("-MD", "a.o: a.cpp device.h system/system.h\n"), ("-MMD", "a.o: a.cpp device.h\n")] {
        assert_ne!(sandbox.run(&format!("sdfg-launch --dry-run {}", line(flag))).trim_end(), line(flag));
        launch(&sandbox, &line(flag)).miss();
        assert_eq!(sandbox.read("a.d"), listed);
        sandbox.write("a.d", "");
        launch(&sandbox, &line(flag)).hit();
        assert_eq!(sandbox.read("a.d"), listed);
    }
    sandbox.write("system/system.h", "// edited\n");
    launch(&sandbox, &line("-MMD")).miss();
    sandbox.set("SDFG_LAUNCH_REPAIR", "false");
    assert_eq!(sandbox.run(&format!("sdfg-launch --dry-run {}", line("-MD"))).trim_end(), line("-MD"));
    device_headers_are_inputs(&sandbox, &line("-MD"));
}

#[test]
fn what_hipccs_variables_add_counts() {
    need!("hipcc");
    let mut sandbox = with_device_header();
    let line = "hipcc --offload-arch=gfx908 -nogpuinc -isystem system -c a.cpp -o a.o";
    sandbox.set("HIPCC_COMPILE_FLAGS_APPEND", "-O1");
    launch(&sandbox, line).miss();
    sandbox.set("SDFG_LAUNCH_LOG", sandbox.home().join("log"));
    launch(&sandbox, line).hit();
    assert!(!sandbox.read("../log").contains("hipcc"), "a hit does not run it");
    sandbox.set("HIPCC_COMPILE_FLAGS_APPEND", "-save-temps");
    launch(&sandbox, line).uncached(Reason::Output);
}

#[test]
fn a_nested_make_of_copied_sources_goes_through_the_cache() {
    need!("hipcc");
    let sandbox = Sandbox::new();
    project(&sandbox, "hip-nested-make");
    let build = || {
        sandbox.run("rm -rf build");
        sandbox.run("sdfg-launch run -- sh -c 'cmake -S source -B build && cmake --build build'");
        std::fs::read(sandbox.root.join("build/kernels/scale.o")).unwrap()
    };
    let first = build();
    assert!(build() == first);
    assert_eq!(counts(&sandbox, "/kernels/"), [2, 2, 0]);
    assert!(sandbox.read("build/kernels/scale.d").contains("factor.h"));
    sandbox.write("source/kernels/factor.h", "#define FACTOR 3\n");
    assert!(build() != first);
    assert_eq!(counts(&sandbox, "/kernels/"), [3, 3, 0]);
}
