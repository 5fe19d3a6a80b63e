//! The drop-in `nvcc_wrapper`, and the launcher before a project's own.

use crate::need;
use crate::nvcc::{counts, launch, project};
use crate::sandbox::{LAUNCHER, Sandbox};

const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/wrappers/nvcc_wrapper");

/// With `nvcc_wrapper` on PATH as a symlink.
fn with_wrapper(nvcc: &str) -> Sandbox {
    let mut sandbox = Sandbox::new();
    sandbox.run(&format!("sh -c 'mkdir bin && ln -s {LAUNCHER} bin/nvcc_wrapper && ln -s {LAUNCHER} bin/'"));
    sandbox.prepend_path("bin");
    sandbox.set("CUDA_ROOT", nvcc.strip_suffix("/bin/nvcc").unwrap());
    sandbox
}

#[test]
fn flags_go_to_whoever_takes_them() {
    let nvcc = need!("cuda13/bin/nvcc");
    let sandbox = with_wrapper(&nvcc);
    #[rustfmt::skip]
    let cases = [
        ("-O1 -O3 -std=c++14 -std=gnu++1z -pedantic -ansi -x cu", "-std=c++17 -O3"),
        ("-O --c++14 -std=c++98", "-std=c++14 -O2"),
        ("-Os -g -g3 -Wall -Werror", "-Xcompiler -Os -g -Xcompiler -g3 -Xcompiler -Wall -Xcompiler -Werror"),
        ("-Werror reorder -Werror=all-warnings -Werror=vla", "-Werror reorder -Werror=all-warnings -Xcompiler -Werror=vla"),
        ("-I inc -D X -isystem sys -include f.h -DY -UY", "-DX -Iinc -isystem sys -include f.h -Xcompiler -UY"),
        ("-arch=sm_80 -arch sm_80 -rdc=true -lineinfo -G", "-arch=sm_80 -rdc=true -lineinfo -G"),
        ("--generate-code=arch=compute_80,code=sm_80 --threads 2", "--generate-code=arch=compute_80,code=sm_80 --threads 2"),
        ("-Xcompiler=-fPIC -Xptxas -O2 --extended-lambda", "-Xcompiler=-fPIC -Xptxas -O2 --extended-lambda"),
        ("-fsanitize=address,undefined", r"-Xcompiler '-fsanitize=address\,undefined'"),
    ];
    for (given, passed) in cases {
        let shown = sandbox.run(&format!("nvcc_wrapper --show -c a.cpp {given}")).replace(" -c ", " ");
        assert_eq!(shown, format!("{nvcc} -ccbin g++ {passed} -x cu a.cpp\n"));
    }
    let shown = sandbox.run("nvcc_wrapper --nvcc-wrapper-show -ccbin=gcc -MD -MT o -MF o.d -dc a.cc -o o");
    let start = format!("{nvcc} -ccbin gcc");
    assert_eq!(shown, format!("{start} -dc -o o -x cu a.cc && {start} -x cu a.cc -M -MT o -MF o.d\n"));
    assert!(sandbox.fails("nvcc_wrapper -arch=sm_80 -arch=sm_90 -c a.cpp").contains("-arch is given twice"));
    assert!(sandbox.fails("nvcc_wrapper @missing").contains("missing"));
    assert!(sandbox.events().is_empty());
}

#[test]
fn its_variables_and_questions_work() {
    let nvcc = need!("cuda12/bin/nvcc");
    let mut sandbox = with_wrapper(&nvcc);
    assert_eq!(sandbox.run("nvcc_wrapper --version"), sandbox.run(&format!("{nvcc} --version")));
    assert_eq!(sandbox.run("nvcc_wrapper --host-version"), sandbox.run("g++ --version"));
    assert!(sandbox.run("nvcc_wrapper --show -c a.cpp").contains(" -arch=sm_70 "));

    let host = sandbox.script("host/g++", "echo \"$TMPDIR\" >>seen\nexec g++ \"$@\"");
    sandbox.set("NVCC_WRAPPER_DEFAULT_COMPILER", &host);
    sandbox.set("NVCC_WRAPPER_TMPDIR", sandbox.home().to_owned());
    sandbox.set("NVCC_WRAPPER_SHOW_COMMANDS_BEING_RUN", "1");
    sandbox.write("a.c", "int a;\n");
    assert!(sandbox.run("nvcc_wrapper -c a.c").starts_with(&format!("{nvcc} -ccbin {host} ")));
    assert!(sandbox.read("seen").lines().any(|folder| sandbox.home().as_os_str() == folder));

    sandbox.set("CUDA_ROOT", "");
    sandbox.set("PATH", sandbox.root.join("bin"));
    assert!(sandbox.fails("nvcc_wrapper -c a.c").contains("there is no nvcc"));
}

#[test]
fn host_only_compiles_and_links_without_nvcc() {
    let sandbox = with_wrapper("/nowhere/bin/nvcc");
    sandbox.write("a.cu", "int main() { return V; }\n");
    sandbox.write("v.h", "#define V 0\n");
    let line = "nvcc_wrapper --host-only -arch=sm_80 -lineinfo -include v.h -MD -c a.cu";
    sandbox.run(line);
    sandbox.run(line);
    sandbox.last_step().hit();
    sandbox.run("nvcc_wrapper --host-only a.o -Wl,-rpath,/far -o a");
    assert!(sandbox.run("readelf -d a").contains("[/far]"));
}

#[test]
fn values_arrive_intact_and_links_keep_their_order() {
    for nvcc in [need!("cuda12/bin/nvcc"), need!("cuda13/bin/nvcc")] {
        let sandbox = with_wrapper(&nvcc);
        sandbox.write("in c,d/v.h", "#define OWN \"own\"\n");
        sandbox.write("a.c", "#include <stdio.h>\n#include <v.h>\nint main() { puts(S OWN); return f(0, 1); }\n");
        sandbox.write("flags", r#"'-DS="a b,\\"$HOME\\"\\t`x`"' '-Df(a,b)=a' -I 'in c,d'"#);
        // As a launcher, too, it knows its own script.
        launch(&sandbox, &format!("{SCRIPT} @flags -c a.c")).miss();
        launch(&sandbox, "nvcc_wrapper @flags -c a.c").hit();
        sandbox.write(
            "early.c",
            "#include <stdio.h>\n__attribute__((constructor)) static void f() { puts(\"early\"); }\n",
        );
        sandbox.run("sh -c 'gcc -c early.c && ar rc libearly.a early.o && gcc -shared -o libv.so.1 -x c /dev/null'");
        let libraries = "-Wl,--whole-archive libearly.a -Wl,--no-whole-archive libv.so.1 '-Wl,-rpath,$ORIGIN/a b'";
        sandbox.run(&format!("{SCRIPT} --remove-duplicate-link-files a.o a.o {libraries} -pthread -o a"));
        assert_eq!(sandbox.run("env LD_LIBRARY_PATH=. ./a"), "early\na b,\"$HOME\"\t`x`own\n");
        assert!(sandbox.run("readelf -d a").contains("[$ORIGIN/a b]"));
    }
}

#[test]
fn pragma_ident_is_replaced_in_a_copy() {
    let sandbox = with_wrapper(&need!("cuda13/bin/nvcc"));
    sandbox.write("src/a.c", "#include \"v.h\"\n# pragma ident NAME\nint a;\n");
    sandbox.write("src/v.h", "#define NAME \"made here\"\n");
    sandbox.run("nvcc_wrapper --replace-pragma-ident -c src/a.c");
    assert!(sandbox.read("a.o").contains("made here"));
}

fn builds_the_mpi_kernel(sandbox: &Sandbox, compiler: &str, generator: &str) {
    project(sandbox, "mpi-kernel");
    sandbox.run(&format!("cmake -S source -B build -G '{generator}' -DCMAKE_CXX_COMPILER={compiler}"));
    sandbox.run("cmake --build build");
    sandbox.run("cmake --build build");
    assert_eq!(counts(sandbox, "/source/"), [0, 1, 0], "a second run has no work");
    sandbox.run("cmake --build build --clean-first");
    assert_eq!(counts(sandbox, "/source/"), [1, 1, 0]);
    assert_eq!(sandbox.run("$W/build/mpi_kernel"), "hello, world from MPI as compiled\n");
    sandbox.write("source/device.h", "#error edited\n");
    assert!(!sandbox.output("cmake --build build").status.success());
}

#[test]
fn the_script_builds_behind_mpicxx_with_ninja() {
    need!("mpicxx");
    let mut sandbox = with_wrapper(&need!("cuda13/bin/nvcc"));
    sandbox.set("OMPI_CXX", SCRIPT);
    builds_the_mpi_kernel(&sandbox, "mpicxx", "Ninja");
}

#[test]
fn the_symlink_builds_as_cmakes_compiler_with_make() {
    need!("mpicxx");
    let mut sandbox = with_wrapper(&need!("cuda12/bin/nvcc"));
    sandbox.set("CXXFLAGS", sandbox.run("mpicxx --showme:compile").trim());
    sandbox.set("LDFLAGS", sandbox.run("mpicc --showme:link").trim());
    builds_the_mpi_kernel(&sandbox, "nvcc_wrapper", "Unix Makefiles");
}

/// Behaves like Kokkos's script where the launcher can tell, with a site's change: flags from a file.
const OWN_SCRIPT: &str = r#"
while [ $# -gt 0 ]; do
  case $1 in
    --nvcc-wrapper-show) show=echo;;
    *.cpp) source=$1;;
    -MD) list=1;;
    -MT) target=$2; shift;;
    -MF) depfile=$2; shift;;
    -o) output="-o $2"; shift;;
    -c) ;;
    -O*) echo "nvcc_wrapper - *warning* $1 is ignored";;
    *) host="$host -Xcompiler $1";;
  esac
  shift
done
nvcc="$CUDA_ROOT/bin/nvcc -ccbin g++ $(cat site-flags) $host -x cu $source"
if [ "$show" ]; then echo $nvcc -c $output ${list:+"&&" $nvcc -M -MT $target -o $depfile}; exit; fi
$nvcc -c $output && { [ -z "$list" ] || $nvcc -M -MT $target -o $depfile; }"#;

#[test]
fn a_projects_own_script_is_cached_by_what_it_would_run() {
    let sandbox = with_wrapper(&need!("cuda13/bin/nvcc"));
    let script = sandbox.script("kokkos/nvcc_wrapper", OWN_SCRIPT);
    sandbox.write("site-flags", "-arch=sm_80");
    sandbox.write("a.cpp", "#ifdef __CUDA_ARCH__\n#include \"v.h\"\n#endif\n#ifdef SITE\n#error site\n#endif\n");
    sandbox.write("v.h", "");
    for flags in ["-O2 -MD -MT a.o -MF a.d", "-fPIC"] {
        let line = format!("sdfg-launch {script} {flags} -o a.o -c a.cpp");
        let first = sandbox.observe(&line);
        // The script's `nvcc -M` comes last, and is answered from the compile's result.
        let compile = sandbox.events().into_iter().rfind(|event| event.source.ends_with("a.cpp"));
        crate::sandbox::Step(compile.unwrap()).miss();
        assert_eq!(first.stdout.contains("-O2 is ignored"), flags.contains("-O2"));
        assert_eq!(sandbox.observe(&line), first);
        sandbox.last_step().hit();
        sandbox.write("v.h", "#error edited\n");
        assert!(sandbox.fails(&line).contains("#error edited"));
        sandbox.write("v.h", "");
        sandbox.write("site-flags", "-arch=sm_80 -DSITE");
        assert!(sandbox.fails(&line).contains("#error site"));
        sandbox.write("site-flags", "-arch=sm_80");
    }
    assert!(sandbox.read("a.d").contains("v.h"));
}

#[test]
fn a_flag_stays_with_its_value_in_the_next_word() {
    let sandbox = with_wrapper(&need!("cuda13/bin/nvcc"));
    sandbox.write("main.cpp", "int main() {}\n");
    sandbox.write("unused.cpp", "extern \"C\" void pulled_in() {}\n");
    sandbox.run("sh -c 'g++ -c main.cpp unused.cpp && ar rc libunused.a unused.o'");
    sandbox.run("nvcc_wrapper -arch=sm_80 main.o -z now -u pulled_in -e _start libunused.a -o program");
    let shown = sandbox.run("readelf --dynamic --syms program");
    assert!(shown.contains("BIND_NOW") && shown.contains("pulled_in"), "{shown}");
}
