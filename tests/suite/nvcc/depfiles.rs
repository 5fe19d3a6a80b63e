//! nvcc's depfiles: its own, and those from a separate pass.

use super::{TWO_GPUS, blur, launch, with_three_passes};
use crate::need;
use crate::sandbox::Sandbox;

#[test]
fn a_depfile_asked_of_the_host_compiler_comes_from_a_separate_pass() {
    let nvcc = need!("cuda12/bin/nvcc");
    let mut sandbox = with_three_passes();
    let line = format!("{nvcc} {TWO_GPUS} -Xcompiler -MD,-MT,a.o,-MF,a.dep,-fPIC -c a.cu -o a.o");
    let shown = sandbox.run(&format!("sdfg-launch --dry-run {line}"));
    let [compile, list] = shown.lines().collect::<Vec<_>>()[..] else { panic!("{shown}") };
    assert!(compile.ends_with("-c a.cu -o a.o -Xcompiler -fPIC") && list.ends_with(" -M -MT a.o -MF a.dep"), "{shown}");
    launch(&sandbox, &line).miss();
    let depfile = sandbox.read("a.dep");
    assert!(["a.o: a.cu", "host.h", "old.h", "new.h"].iter().all(|name| depfile.contains(name)), "{depfile}");
    assert!(!depfile.contains("tmpxft"));
    sandbox.write("a.dep", "");
    launch(&sandbox, &line).hit();
    assert_eq!(sandbox.read("a.dep"), depfile);
    sandbox.set("SDFG_LAUNCH_REPAIR", "false");
    assert_eq!(sandbox.run(&format!("sdfg-launch --dry-run {line}")).trim_end(), line);
}

#[test]
fn nvccs_own_depfile_serves_unless_a_split_is_asked_for() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut sandbox = Sandbox::new();
    let line = format!("sdfg-launch --dry-run {nvcc} -MMD -c a.cu");
    assert_eq!(sandbox.run(&line), format!("{nvcc} -MMD -c a.cu\n"));
    sandbox.set("SDFG_LAUNCH_NVCC_DEPFILE", "split");
    assert_eq!(sandbox.run(&line), format!("{nvcc} -c a.cu\n{nvcc} a.cu -MM -MT a.o -MF a.d\n"));
}

#[test]
fn ninjas_second_run_has_no_work_whatever_the_names() {
    need!("ninja");
    for nvcc in [need!("cuda12/bin/nvcc"), need!("cuda13/bin/nvcc")] {
        // --keep is not cached, and its depfile is repaired all the same.
        for flags in ["-MD -MF x.d", "-MMD -MT $out -MF x.d", "-Xcompiler -MD,-MF,x.d", "--keep -Xcompiler -MD,-MF,x.d"]
        {
            let sandbox = Sandbox::new();
            sandbox.write("a b.cpp", "#include \"v#1.h\"\n");
            sandbox.write("in $c/v#1.h", "int a;\n");
            let rule = format!("{} {nvcc} '-Iin $$c' {flags} -c $in -o $out", crate::sandbox::LAUNCHER);
            sandbox.write(
                "build.ninja",
                format!("rule cc\n command = {rule}\n depfile = x.d\nbuild a$ b.o: cc a$ b.cpp\n"),
            );
            for _ in 0..2 {
                assert!(sandbox.run("ninja").contains("[1/1]"));
                assert!(sandbox.run("ninja").contains("no work to do"), "{flags}: {}", sandbox.read("x.d"));
                std::fs::remove_file(sandbox.root.join("a b.o")).unwrap();
            }
            assert!(sandbox.read("x.d").contains(r"in\ $$c/v\#1.h"));
            if !flags.contains("--keep") {
                sandbox.last_step().hit();
            }
        }
    }
}

#[test]
fn targets_are_those_that_nvcc_writes() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", "#include \"v.h\"\n");
    sandbox.write("v.h", "");
    for flags in ["-MT 'a.o a.d'", "-MT '$(OBJECT)' -MP", "-o ./b.o"] {
        sandbox.compile_with(&format!("{nvcc} -MD {flags} -c a.cpp"), blur);
        sandbox.compile_with(&format!("{nvcc} -MD {flags} -c a.cpp"), blur).hit();
    }
    sandbox.compile_with(&format!("{nvcc} -MD -MT first -MT last -c a.cpp"), blur);
}

#[test]
fn a_system_header_that_mmd_leaves_out_is_still_an_input() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "#ifdef __CUDA_ARCH__\n#include <v.h>\n#endif\n");
    sandbox.write("system/v.h", "");
    let line = format!("{nvcc} -isystem system -MMD -c a.cu");
    launch(&sandbox, &line).miss();
    launch(&sandbox, &line).hit();
    assert!(!sandbox.read("a.d").contains("system/v.h"));
    sandbox.write("system/v.h", "#error edited\n");
    assert!(sandbox.fails(&format!("sdfg-launch {line}")).contains("#error edited"));
}

#[test]
fn without_a_named_output_the_target_is_an_object() {
    let (nvcc, sandbox) = (need!("cuda13/bin/nvcc"), Sandbox::new());
    sandbox.write("a.cu", "int a;\n");
    let line = format!("{nvcc} -MMD -ptx a.cu");
    sandbox.compile_with(&line, blur).miss();
    sandbox.compile_with(&line, blur).hit();
}

#[test]
fn the_passes_for_a_depfile_show_only_if_the_user_asks_for_one() {
    let (nvcc, mut sandbox) = (need!("cuda13/bin/nvcc"), Sandbox::new());
    let text = "#ifdef __CUDA_ARCH__\n#warning for the device\n#else\n#warning for the host\n#endif\n";
    for name in ["a.cu", "b.cpp"] {
        sandbox.write(name, text);
    }
    for flags in ["-ptx -MD a.cu", "-ptx a.cu", "-c a.cu", "-c -MD b.cpp", "-c b.cpp"] {
        let line = format!("{nvcc} {flags}");
        sandbox.compile_with(&line, super::blur).miss();
        sandbox.compile_with(&line, super::blur).hit();
    }
    sandbox.set("SDFG_LAUNCH_WITHOUT", "nvcc_steps");
    sandbox.write("a.cu", "#ifndef __CUDA_ARCH__\n#error only for the device\n#endif\n");
    sandbox.compile(&format!("{nvcc} -ptx a.cu"));
    assert!(sandbox.root.join("a.ptx").exists());
}
