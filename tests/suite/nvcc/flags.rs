//! Host flags on their way through nvcc.

use super::{NEWEST, launch};
use crate::need;
use crate::sandbox::Sandbox;
use sdfg_launch::reason::Reason;

const AWKWARD: [&str; 13] = [
    "-Wl,a,b",
    "-fsanitize=address,undefined",
    "-DA=\"a b\"",
    "-DB=f(a,b)",
    "-DC=$HOME",
    "-DD='c'",
    "-DE=\"a\\n\"",
    "-DF=a;b",
    "-DG=`x`",
    "-DH=*",
    "-DI={1,2}",
    "-DJ=\"it's\"",
    "-Ia b,c#d",
];

fn each_release(story: impl Fn(&str, Sandbox)) {
    for nvcc in [need!("cuda12/bin/nvcc"), need!("cuda13/bin/nvcc"), need!(NEWEST)] {
        let sandbox = Sandbox::new();
        sandbox.write("a.cpp", "int a;\n");
        story(&nvcc, sandbox);
    }
}

/// A g++ that writes the arguments of the real compile to `seen`, one a line.
fn logging_host(sandbox: &Sandbox) -> String {
    sandbox.script("host/g++", "case \"$*\" in *' -c '*a.cpp*) printf '%s\\n' \"$@\" >seen; esac\nexec g++ \"$@\"")
}

#[test]
fn awkward_host_flags_arrive_intact() {
    each_release(|nvcc, mut sandbox| {
        let host = logging_host(&sandbox);
        sandbox.set("SDFG_LAUNCH_NVCC_HOST_FLAGS", shlex::try_join(AWKWARD).unwrap());
        let line = format!("{nvcc} -ccbin {host} -c a.cpp");
        // Behind a wrapper it would have to be traced, which a `$` rules out.
        launch(&sandbox, &line).uncached(Reason::Flag);
        let seen = sandbox.read("seen");
        AWKWARD.iter().for_each(|flag| assert!(seen.lines().any(|word| word == *flag), "{flag} is not in {seen}"));
        let line = format!("{nvcc} -c a.cpp");
        launch(&sandbox, &line).miss();
        launch(&sandbox, &line).hit();
    });
}

#[test]
fn a_projects_flags_lose_their_warnings_and_a_repeated_pic() {
    each_release(|nvcc, mut sandbox| {
        sandbox.set("SDFG_LAUNCH_NVCC_HOST_FLAGS", "-std=c++14 -fPIC -Wall -Wextra -O3 -march=native -pedantic -fPIC");
        let shown = |flags| sandbox.run(&format!("sdfg-launch --dry-run {nvcc} {flags}-c a.cpp"));
        let rest = "-Xcompiler -O3 -Xcompiler -march=native\n";
        assert_eq!(shown(""), format!("{nvcc} -c a.cpp -Xcompiler -fPIC {rest}"));
        assert_eq!(shown("-Xcompiler=-fPIC "), format!("{nvcc} -Xcompiler=-fPIC -c a.cpp {rest}"));
    });
}

#[test]
fn refused_host_flags_are_forwarded_unless_repair_is_off() {
    each_release(|nvcc, mut sandbox| {
        sandbox.write(
            "a.cpp",
            "#include \"v.h\"\n#if defined __STRICT_ANSI__ || !defined __OPTIMIZE_SIZE__\n#error\n#endif\n",
        );
        sandbox.write("in c/v.h", "");
        for forwarding in ["", "-forward-unknown-to-host-compiler"] {
            let flags = "-Os -std=gnu++17 -Werror=return-type -iquote 'in c' -fsanitize=address,undefined";
            let line = format!("{nvcc} {forwarding} {flags} -c a.cpp");
            sandbox.set("SDFG_LAUNCH_REPAIR", "false");
            assert!(!sandbox.run(&format!("sdfg-launch --dry-run {line}")).contains("-Xcompiler"));
            assert_eq!(sandbox.fails(&format!("sdfg-launch {line}")), sandbox.fails(&line));
            sandbox.set("SDFG_LAUNCH_REPAIR", "true");
            let shown = sandbox.run(&format!("sdfg-launch --dry-run {line}"));
            assert!(shown.contains(" -Xcompiler -Os -std=c++17 -Xcompiler -std=gnu++17 "), "{shown}");
            launch(&sandbox, &line).miss();
            launch(&sandbox, &line).hit();
        }
    });
}

#[test]
fn a_flag_that_nothing_takes_fails_as_it_does_bare() {
    each_release(|nvcc, sandbox| {
        for flag in ["-fno-such-flag", "-Wsuch-warning", "--nonsense", "/showIncludes", "-march=none", "-std=gnu++99"] {
            let line = format!("{nvcc} {flag} -c a.cpp");
            assert_eq!(sandbox.fails(&format!("sdfg-launch {line}")), sandbox.fails(&line));
        }
    });
}

#[test]
fn what_nvccs_shell_would_expand_is_not_cached() {
    each_release(|nvcc, mut sandbox| {
        sandbox.write("a.cpp", "int a = V;\n");
        sandbox.set("NUMBER", "1");
        for flag in ["'-DV=$NUMBER'", r"'-DV=\$NUMBER'", "-Xcompiler '-DV=\"$NUMBER\"'"] {
            sandbox.compile(&format!("{nvcc} {flag} -c a.cpp")).uncached(Reason::Flag);
        }
    });
}

#[test]
fn options_files_and_lists_are_read_as_nvcc_reads_them() {
    each_release(|nvcc, sandbox| {
        sandbox.write("a.cpp", "#include <v.h>\nconst char *a = S; int b = V;\n");
        sandbox.write("later/v.h", "#define V 1\n");
        sandbox.write("inner", "-I\"fi rst,later\"\r\n");
        sandbox.write("outer", r#"-DS=\\\"x\\\" -optf inner"#);
        let line = format!("{nvcc} --options-file outer -c a.cpp");
        sandbox.warm(&line);
        sandbox.write("fi rst/v.h", "#define V 2\n");
        sandbox.compile(&line).miss();
        sandbox.write("outer", r#"-DS=\"0\" -optf inner"#);
        sandbox.compile(&line).miss();
        // Expanded onto the command line by a repair, it means the same.
        let before = sandbox.read("a.o");
        launch(&sandbox, &format!("{line} -fno-common")).miss();
        assert!(sandbox.read("a.o") == before);
    });
}

#[test]
fn the_gpu_of_this_machine_is_asked_for_every_time() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = Sandbox::new();
    sandbox.write("a.cpp", "int a;\n");
    sandbox.warm(&format!("{nvcc} -arch=native -c a.cpp"));
}

#[test]
fn a_flag_of_a_newer_nvcc_is_not_taken_from_it() {
    let (older, newest) = (need!("cuda13/bin/nvcc"), need!(NEWEST));
    let sandbox = Sandbox::new();
    sandbox.write("a.cu", "__global__ void k(int *x, long long v) { *x = v; }\n");
    let line = format!("{newest} -Wconversion -Werror all-warnings -ptx a.cu");
    assert_eq!(sandbox.fails(&format!("sdfg-launch {line}")), sandbox.fails(&line));
    let repaired = sandbox.run(&format!("sdfg-launch --dry-run {older} -Wconversion -c a.cu"));
    assert!(repaired.contains("-Xcompiler -Wconversion"), "{repaired}");
}

#[test]
fn device_lto_and_known_lists_for_ptxas_are_cached() {
    each_release(|nvcc, sandbox| {
        let lto = "--generate-code=arch=compute_80,code=[compute_80,lto_80] -rdc=true";
        sandbox.warm(&format!("{nvcc} {lto} --ptxas-options=--warn-on-local-memory-usage,--warn-on-spills -c a.cpp"));
    });
}

#[test]
fn a_project_file_cannot_name_a_program_for_the_host_compiler() {
    let nvcc = need!("cuda13/bin/nvcc");
    let mut sandbox = Sandbox::new();
    sandbox.write("a.cpp", "int a;\n");
    sandbox.write("sdfg-launch.toml", "nvcc_host_flags = '-O2 --prefix=./tools/'");
    let line = format!("sdfg-launch --dry-run {nvcc} -c a.cpp");
    let refused = sandbox.observe(&line);
    assert_eq!(refused.stdout, format!("{nvcc} -c a.cpp\n"));
    assert!(refused.stderr.contains("may not put --prefix=./tools/ in nvcc_host_flags"), "{}", refused.stderr);
    sandbox.set("SDFG_LAUNCH_NVCC_HOST_FLAGS", "--prefix=./mine/");
    assert!(sandbox.run(&line).contains("-Xcompiler --prefix=./mine/"));
}

#[test]
fn clang_as_the_host_compiler_has_the_checksum_of_an_edited_comment() {
    let (nvcc, host, sandbox) = (need!("cuda13/bin/nvcc"), need!("clang++-16"), Sandbox::new());
    for comment in ["one", "two"] {
        sandbox.write("a.cpp", format!("// {comment}\nint a;\n"));
        sandbox.compile(&format!("{nvcc} -ccbin {host} -g -c a.cpp")).miss();
    }
}
