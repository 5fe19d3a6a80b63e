//! Every variable that a real compiler reads has been judged.

use crate::need;
use crate::sandbox::Sandbox;
use sdfg_launch::is_known_variable;

/// They choose where temporary files go, how memory is managed or how many jobs run, or are never used.
/// A name that ends in `_` stands for every name that starts so.
const HARMLESS: &str = "\
    TMPDIR TMP TEMP TEMPDIR MAKEFLAGS PWD MALLOC_CONF MIMALLOC_ GLIBCXX_TUNABLES OPENSSL_ INTEL_ KMP_FOR_ TBB_VERSION \
    LIBNVVM_DISABLE_CONCURRENT_API EDG_SUPPRESS_ASSERTION_LINE_NUMBER BAR";

const LOGGER: &str = r#"
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>
extern char **environ;
char *getenv(const char *name) {
  int log = open(LOG, O_WRONLY | O_APPEND | O_CREAT, 0666), length = strlen(name);
  char line[256] = {0};
  memcpy(line, name, length < 255 ? length : 254);
  write(log, strcat(line, "\n"), strlen(name) + 1), close(log);
  for (char **pair = environ; pair && *pair; pair++)
    if (!strncmp(*pair, name, length) && (*pair)[length] == '=') return *pair + length + 1;
  return 0;
}
char *secure_getenv(const char *name) { return getenv(name); }
"#;

#[test]
fn no_compiler_or_linker_reads_a_variable_that_nobody_has_judged() {
    let mut t = Sandbox::new();
    t.write("logger.c", LOGGER);
    t.run("gcc -w -shared -fPIC '-DLOG=\"$W/names\"' logger.c -o logger.so");
    t.set("LD_PRELOAD", t.root.join("logger.so"));
    t.write("a.cpp", "#warning here\nconst char *built = __DATE__;\nint main() {}\n");
    t.write("a.f90", "end\n");
    t.write("a.cu", "__global__ void k() {}\n");
    for compiler in ["g++", "gcc/bin/g++", "clang++", "clang++-16", "clang/bin/clang++"] {
        t.run(&format!("{} -g -O2 a.cpp", need!(compiler)));
    }
    for linker in ["gold", "lld", "mold"] {
        need!(&format!("ld.{linker}"));
        t.run(&format!("g++ -fuse-ld={linker} a.cpp"));
    }
    t.run(&format!("{} -c a.f90", need!("gfortran")));
    for nvcc in ["cuda12/bin/nvcc", "nvcc/nvidia/cu13/bin/nvcc"] {
        t.run(&format!("{} -c a.cu", need!(nvcc)));
    }
    let names = t.read("names");
    let is_harmless =
        |name: &str| HARMLESS.split(' ').any(|entry| name == entry || entry.ends_with('_') && name.starts_with(entry));
    let unjudged: std::collections::BTreeSet<_> =
        names.lines().filter(|name| !is_known_variable(name) && !is_harmless(&name.to_uppercase())).collect();
    assert!(names.contains("CPATH") && unjudged.is_empty(), "{unjudged:?}");
}

#[test]
fn a_variable_that_steers_the_driver_calls_for_a_new_probe() {
    let line = format!("{} -c a.c", need!("clang/bin/clang"));
    let mut t = Sandbox::new();
    t.write("a.c", "#include <features.h>\nint v = __GLIBC_MINOR__;\n");
    t.age();
    t.warm(&line);
    t.set("CLANG_NO_DEFAULT_CONFIG", "1");
    t.compile(&line).miss();
    t.set("CC_PRINT_INTERNAL_STAT", "1");
    t.set("CC_PRINT_INTERNAL_STAT_FILE", "stats.json");
    t.run(&format!("sdfg-launch {line}"));
    assert!(t.root.join("stats.json").exists());
}
