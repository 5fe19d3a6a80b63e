//! Whatever a compile opens, looks for, runs or writes is accounted for, or the compile is not cached.

mod logged;
mod system;

use crate::inputs::{for_each_compiler, for_each_new_compiler};
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, Step};
use sdfg_launch::journal::Cause;
use sdfg_launch::reason::Reason;

/// Compiles under `strace -f`, where nobody else can trace, and compares `a.o` with the bare compiler's.
#[track_caller]
pub fn without_ptrace(t: &Sandbox, line: &str) -> Step {
    t.run(line);
    let bare = bytes(t, "a.o");
    t.run(&format!("strace -f -o /dev/null -e trace=none {LAUNCHER} {line}"));
    assert!(bytes(t, "a.o") == bare, "{line}: the object differs");
    t.last_step()
}

pub fn bytes(t: &Sandbox, name: &str) -> Vec<u8> {
    std::fs::read(t.root.join(name)).unwrap()
}

fn audits(t: &Sandbox) -> usize {
    t.read("../log").matches("the audit leaves").count()
}

#[test]
fn only_the_first_miss_of_a_set_of_flags_is_traced() {
    let story = |mut t: Sandbox, cc: &str| {
        t.set("SDFG_LAUNCH_LOG", t.home().join("log"));
        t.write("inc/v.h", "#include <cstdlib>\n");
        for (n, flags) in
            ["-O2 -g -Iinc -MD", "-O2 -g -Iother -Iinc -DX -MD", "-g -gsplit-dwarf -Iinc", "-g -gsplit-dwarf -Iinc"]
                .iter()
                .enumerate()
        {
            t.write(format!("a{n}.cpp"), "#include <v.h>\n");
            t.compile(&format!("{cc} {flags} -c a{n}.cpp")).miss();
            assert_eq!(audits(&t), 1 + n / 2, "{}", t.read("../log"));
        }
    };
    for_each_compiler(story);
    for_each_new_compiler(story);
}

#[test]
fn unknown_flags_hit_with_whatever_they_write() {
    for_each_new_compiler(|t, cc| {
        t.write("a.cpp", "#include <v.h>\nint f(int *p) { return *p + V; }\n");
        t.write("late/v.h", "#define V 1\n");
        let own: &[&str] = if cc.contains("clang") {
            &["-O2 -fsave-optimization-record", "--serialize-diagnostics a.dia", "-Xclang -fno-const-strings"]
        } else {
            &["-fdump-tree-original", "-Wa,-gdwarf-4,-ahlms=a.txt -pipe", "-Wp,-MD,a.d -Wp,-MT,a.o"]
        };
        let lines = Vec::from_iter(
            own.iter().chain(&["-save-temps"]).map(|flags| format!("{cc} {flags} -Iearly -Ilate -c a.cpp")),
        );
        lines.iter().for_each(|line| t.warm(line));
        t.write("early/v.h", "#define V 2\n");
        lines.iter().for_each(|line| assert!(matches!(t.compile(line).miss(), Cause::HeaderAppeared { .. })));
    });
}

#[test]
fn embedded_files_are_inputs() {
    for_each_new_compiler(|t, cc| {
        let sources = [
            "#if __has_embed(<data.bin>)\nchar data[] = {\n#embed <data.bin>\n};\n#endif\n",
            "asm(\".incbin \\\"late/data.bin\\\"\");\n",
        ];
        for (n, source) in sources.iter().enumerate() {
            t.write("a.c", source);
            let line = format!("{cc} -x c -std=gnu23 --embed-dir=early --embed-dir=late -c a.c");
            for data in ["one", "two"] {
                t.write("late/data.bin", data);
                t.warm(&line);
            }
            t.write("early/data.bin", format!("shadow {n}"));
            t.warm(&line);
        }
        // Behind a header, the first compile only finds out that it must be traced.
        t.write("b.c", "#include \"b.h\"\n");
        t.write("b.h", "#if __has_embed(\"logo.png\")\nint with;\n#endif\n");
        let line = format!("{cc} -x c -std=gnu23 -c b.c");
        t.compile(&line).uncached(Reason::UnexplainedInput);
        t.warm(&line);
        t.write("logo.png", "x");
        t.compile(&line).miss();
    });
}

#[test]
fn a_plugin_and_what_it_reads_are_inputs() {
    let t = Sandbox::new();
    t.write("a.c", "int x;\n");
    t.write(
        "plugin.c",
        "#include <stdio.h>\nint plugin_is_GPL_compatible;\n\
         int plugin_init(void *a, void *b) { FILE *file = fopen(\"rules\", \"r\"); if (file) putchar(getc(file)); return 0; }\n",
    );
    t.write("lib/plugin/.keep", "");
    t.run("gcc -shared -fPIC plugin.c -o lib/plugin/check.so");
    t.write("check.specs", "*cc1_options:\n+ %{!iplugindir*:%:find-plugindir()} -fplugin=check\n\n");
    let line = "gcc -B$W/lib/ -specs=$W/check.specs -c a.c";
    t.warm(line);
    for rules in ["1", "2"] {
        t.write("rules", rules);
        t.warm(line);
    }
    t.run("gcc -shared -fPIC -O2 plugin.c -o lib/plugin/check.so");
    t.compile(line).miss();
}

#[test]
fn a_wrapper_s_result_depends_on_the_variables_and_files_that_it_reads() {
    for_each_compiler(|mut t, cc| {
        // Like Spack's, it tells questions from compiles, so that no probe shows what it adds.
        let body = format!(
            "case \"$*\" in *a.cpp*) eval \"set -- \\$SITE_${{KIND:-CXX}}FLAGS $(cat more) $*\" ;; esac\nexec {cc} \"$@\""
        );
        let line = format!("{} -c a.cpp", t.script("wrapper", &body));
        t.write("a.cpp", "int v = V + W;\n");
        t.write("more", "-DW=1");
        t.set("SITE_CXXFLAGS", "-DV=1");
        t.warm(&line);
        t.set("UNRELATED", "1");
        t.compile(&line).hit();
        t.set("SITE_CXXFLAGS", "-DV=2");
        assert!(matches!(t.compile(&line).miss(), Cause::Flags { .. }));
        t.write("more", "-DW=2");
        t.compile(&line).miss();
        t.write("more", "-DW=2 -g -gsplit-dwarf");
        t.warm(&line);
    });
}

#[test]
fn a_script_behind_the_driver_that_writes_elsewhere_is_never_cached() {
    let t = Sandbox::new();
    t.write("a.c", "int x;\n");
    t.script("bin/as", "case \"$*\" in *a.o*) echo built >note ;; esac\nexec /usr/bin/as \"$@\"");
    (0..3).for_each(|_| t.compile("gcc -Bbin/ -c a.c").uncached(Reason::Output));
}

#[test]
fn a_wrapper_that_records_the_command_line_gets_no_flag_of_ours() {
    let clang = need!("clang-16");
    let t = Sandbox::new();
    t.write("a.c", "int x;\n");
    let wrapper = t.script("wrapper", &format!("exec {clang} -frecord-command-line \"$@\""));
    ["-Ileft", "-I left"].iter().for_each(|flags| t.warm(&format!("{wrapper} {flags} -c a.c")));
}

#[test]
fn where_tracing_is_forbidden_only_what_is_known_is_cached() {
    need!("strace");
    let t = Sandbox::new();
    t.write("a.c", "#include <stddef.h>\nint x;\n");
    without_ptrace(&t, "gcc -O2 -Wall -c a.c").miss();
    without_ptrace(&t, "gcc -O2 -Wall -c a.c").hit();
    for line in ["gcc -fplan9-extensions -c a.c", "gcc -save-temps -c a.c"] {
        without_ptrace(&t, line).uncached(Reason::Untraceable);
        // What was traced elsewhere can still be served.
        t.compile(line).miss();
        without_ptrace(&t, line).hit();
    }
}

#[test]
fn each_pass_of_an_openmp_offload_is_followed() {
    let clang = need!("clang/bin/clang");
    let t = Sandbox::new();
    t.write("a.c", "#ifndef __AMDGCN__\n#include \"host.h\"\nint width = WIDTH;\n#endif\n");
    for width in 1..3 {
        t.write("host.h", format!("#define WIDTH {width}\n"));
        t.warm(&format!("{clang} -fopenmp --offload-arch=gfx90a --offload-host-only -nogpulib -nogpuinc -MD -c a.c"));
    }
}

#[test]
fn the_maths_library_counts_where_clang_optimises() {
    let (mut t, clang) = (Sandbox::new(), need!("clang/bin/clang"));
    let library = std::fs::read(t.run("gcc -print-file-name=libm.so.6").trim()).unwrap();
    t.write("libraries/libm.so.6", &library);
    t.set("LD_LIBRARY_PATH", t.root.join("libraries"));
    // The last is cached from a trace.
    let lines = ["-O0", "-O2", "-O2 -save-temps"].map(|flags| format!("{clang} {flags} -c a.c"));
    for text in ["int audited;\n", "double f(void) { return __builtin_sin(1.0); }\n"] {
        t.write("a.c", text);
        lines.iter().for_each(|line| t.warm(line));
    }
    t.write("libraries/libm.so.6", [&library[..], b"updated"].concat());
    t.compile(&lines[0]).hit();
    for line in &lines[1..] {
        assert!(matches!(t.compile(line).miss(), Cause::HeaderChanged(path) if path.ends_with("libm.so.6")), "{line}");
    }
}

#[test]
fn the_time_in_one_object_is_not_held_against_other_sources() {
    let t = Sandbox::new();
    t.write("version.c", "long built = BUILD_TIME;\n");
    t.run(&format!("sh -c '{LAUNCHER} gcc -DBUILD_TIME=$(date +%s) -c version.c'"));
    t.last_step().uncached(Reason::Clock);
    t.write("a.c", "int a;\n");
    t.warm("gcc -c a.c");
}

#[test]
fn a_driver_that_is_killed_is_not_taken_for_one_that_leaves_a_program_running() {
    let mut t = Sandbox::new();
    t.script("bin/killer", "kill $PPID\nexec sleep 5");
    t.script("bin/as", "case \"$*\" in *killed.o*) exec killer ;; esac\nexec /usr/bin/as \"$@\"");
    t.prepend_path("bin");
    t.write("a.c", "int a;\n");
    assert_eq!(t.output("sdfg-launch gcc -c a.c -o killed.o").status.code(), None);
    t.warm("gcc -c a.c");
}
