//! Links and archives.

use crate::audit::bytes;
use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox};
use sdfg_launch::journal::{Cause, Outcome};
use sdfg_launch::reason::Reason;

fn library(t: &Sandbox, path: &str, value: i32) {
    t.write("../v.c", format!("int v = {value};\n"));
    t.write(path, "");
    t.run(&format!("sh -c 'gcc -fPIC -c ../v.c -o ../v.o && rm {path} && ar qc {path} ../v.o'"));
}

fn with_objects(cc: &str) -> Sandbox {
    let t = Sandbox::new();
    t.write("main.c", "extern int v;\nint main(void) { return v; }\n");
    t.run(&format!("{cc} -c main.c"));
    library(&t, "late/libv.a", 1);
    t
}

#[test]
fn every_linker_s_libraries_and_failed_searches_are_inputs() {
    for linker in ["bfd", "gold", "lld", "mold"] {
        need!(&format!("ld.{linker}"));
        let t = with_objects("gcc");
        let line = format!("g++ -fuse-ld={linker} main.o -Learly -Llate -lv -o prog");
        t.warm(&line);
        assert_eq!(t.output("./prog").status.code(), Some(1));
        library(&t, "late/libv.a", 2);
        assert!(matches!(t.compile(&line).miss(), Cause::HeaderChanged(path) if path.ends_with("late/libv.a")));
        library(&t, "early/libv.a", 3);
        assert!(matches!(t.compile(&line).miss(), Cause::HeaderAppeared { .. }));
        t.compile(&line).hit();
        let stats = t.stats();
        assert_eq!((&stats["link_hits"], &stats["link_misses"], &stats["hits"]), (&2.into(), &3.into(), &0.into()));
    }
}

#[test]
fn an_old_output_counts_only_where_the_linker_takes_it_as_an_input() {
    need!("ld.lld");
    let t = with_objects("gcc");
    for name in ["first", "second"] {
        t.write("old.c", format!("int {name};\n"));
        t.run("gcc -c old.c -o all.o");
        t.age();
        t.run("sdfg-launch gcc -fuse-ld=lld -r -nostdlib main.o -Wl,all.o -o all.o");
        assert!(t.run("nm all.o").contains(name));
    }
    for linker in ["bfd", "gold", "lld", "mold"] {
        let line = format!("sdfg-launch g++ -fuse-ld={linker} main.o -Llate -lv -o prog");
        t.run("cp /bin/true prog");
        t.run(&line);
        t.run(&line);
        t.last_step().hit();
    }
}

#[test]
fn a_folder_of_libraries_that_the_loader_searches_too_may_appear() {
    let mut t = with_objects("gcc");
    t.set("LD_LIBRARY_PATH", t.root.join("early"));
    let line = format!("g++ -fuse-ld=gold main.o -L{}/early -Llate -lv -o program", t.root.display());
    t.warm(&line);
    library(&t, "early/libv.a", 2);
    t.compile(&line).miss();
}

#[test]
fn a_map_is_in_the_language_of_its_link() {
    let mut t = with_objects("gcc");
    let line = "gcc main.o late/libv.a -Wl,-Map=program.map -o program";
    t.warm(line);
    t.set("LANGUAGE", "fr");
    assert_eq!(t.compile(line).miss(), Cause::Presentation);
}

#[test]
fn map_files_and_depfiles_come_back_and_scripts_and_variables_count() {
    let mut t = with_objects("gcc -fPIC");
    let line =
        "gcc -shared main.o late/libv.a -Wl,-Map=lib.txt,--dependency-file=lib.deps,--version-script=names -o lib.so";
    for names in ["{ global: main; local: *; };", "{ global: v; local: *; };"] {
        t.write("names", names);
        t.warm(line);
    }
    t.set("LD_RUN_PATH", "/opt/lib");
    assert_eq!(t.compile(line).miss(), Cause::VariableChanged("LD_RUN_PATH".into()));
}

#[test]
fn link_time_optimization_is_cached() {
    for (cc, linker) in [("gcc".into(), "-flto=auto"), (need!("clang"), "-flto=thin -fuse-ld=lld")] {
        let t = with_objects(&format!("{cc} -O2 {}", linker.split(' ').next().unwrap()));
        t.warm(&format!("{cc} -O2 {linker} main.o late/libv.a -o prog"));
    }
}

#[test]
fn nvcc_s_device_link_is_cached() {
    let nvcc = need!("cuda13/bin/nvcc");
    let t = Sandbox::new();
    t.write("k.cu", "__global__ void k() {}\n");
    t.run(&format!("{nvcc} -dc k.cu"));
    t.run(&format!("sdfg-launch {nvcc} -dlink k.o -o linked.o"));
    let linked = bytes(&t, "linked.o");
    t.run("rm linked.o");
    t.run(&format!("sdfg-launch {nvcc} -dlink k.o -o linked.o"));
    t.last_step().hit();
    assert!(bytes(&t, "linked.o") == linked);
}

#[test]
fn a_new_archive_is_cached_and_an_addition_to_one_is_not() {
    let t = Sandbox::new();
    // With many small members, `ar` takes much longer than a hit.
    t.write("a.c", "int a;\n");
    t.run("gcc -c a.c");
    let line = format!("ar qc lib.a {}", "a.o ".repeat(400));
    t.compile(&line).miss();
    t.run("rm lib.a");
    t.compile(&line).hit();
    let size = bytes(&t, "lib.a").len();
    t.run(&format!("sdfg-launch {line}"));
    t.last_step().uncached(Reason::Link);
    assert!(bytes(&t, "lib.a").len() > size);
    t.write("a.c", "int b;\n");
    t.run("sh -c 'rm lib.a && gcc -c a.c'");
    t.compile(&line).miss();
    let line = line.replace("qc", "-r -c");
    t.run("rm lib.a");
    t.compile(&line).miss();
    t.run("rm lib.a");
    t.compile(&line).hit();
}

#[test]
fn ranlib_is_cached_where_it_leaves_the_archive_as_it_is() {
    let t = Sandbox::new();
    let members = "a.o ".repeat(400);
    // Each kind of archive has its own name, since one that could not be stored is not traced again.
    let index = |text: &str, keys: &str| {
        t.write("a.c", text);
        t.run(&format!("sh -c 'rm -f {keys}.a && gcc -c a.c && ar {keys} {keys}.a {members} && cp {keys}.a bare.a'"));
        t.run("ranlib bare.a");
        t.run(&format!("sdfg-launch run -- sh -c 'ranlib {keys}.a'"));
        t.run(&format!("cmp {keys}.a bare.a"));
        (t.stats()["link_hits"].as_u64().unwrap(), t.stats()["link_misses"].as_u64().unwrap())
    };
    assert_eq!(index("int a;\n", "qc"), (0, 1));
    assert_eq!(index("int a;\n", "qc"), (1, 1));
    assert_eq!(index("int b;\n", "qc"), (1, 2));

    // A hit keeps the file, with its mode and its other names, and gives it a new time.
    t.run("sh -c 'chmod 654 qc.a && ln qc.a twin.a && touch -d yesterday qc.a && touch -d -1hour then'");
    t.run("sdfg-launch ranlib qc.a");
    t.last_step().hit();
    t.run("sh -c 'test twin.a -ef qc.a && test qc.a -nt then'");
    assert_eq!(t.run("stat -c%a qc.a"), "654\n");
    for keys in ["qcS", "qcS", "qcU"] {
        assert_eq!(index("int a;\n", keys), (2, 2), "{keys}");
    }

    // A thin archive's index depends on files outside it.
    assert_eq!(index("int a;\n", "qcT"), (2, 3));
    t.write("a.c", "int c;\n");
    t.run("sh -c 'gcc -c a.c && ranlib bare.a'");
    t.run("sdfg-launch ranlib qcT.a");
    t.run("cmp qcT.a bare.a");
}

#[test]
fn a_link_that_fails_is_not_repeatable_or_is_switched_off_runs() {
    let mut t = with_objects("gcc");
    t.compile("gcc main.o -o prog").uncached(Reason::Link);
    for _ in 0..2 {
        t.run("sdfg-launch gcc main.o late/libv.a -Wl,--build-id=uuid -o prog");
        assert!(matches!(t.last_step().0.outcome, Outcome::Uncached(_)));
    }
    t.set("SDFG_LAUNCH_CACHE_LINKS", "false");
    t.compile("gcc main.o late/libv.a -o prog").uncached(Reason::Link);
}

#[test]
fn an_edit_loop_does_not_fill_the_cache_with_programs() {
    let t = with_objects("gcc");
    for value in 0..6 {
        library(&t, "late/libv.a", value);
        t.run("sdfg-launch g++ main.o late/libv.a -o prog");
    }
    assert_eq!(t.store().entries().filter(|entry| entry.kind == sdfg_launch::store::Kind::Bundle).count(), 3);
}

#[test]
fn a_link_that_keeps_missing_is_not_traced_until_its_inputs_come_again() {
    for line in ["g++ main.o late/libv.a -o prog", "g++ main.o -Llate -lv -o prog"] {
        let t = with_objects("gcc");
        let link = |value| {
            library(&t, "late/libv.a", value);
            t.compile(line)
        };
        (0..3).for_each(|value| drop(link(value).miss()));
        (3..5).for_each(|value| link(value).uncached(Reason::Link));
        link(3).miss();
        link(3).hit();
        link(5).miss();
    }
}

#[test]
fn a_program_for_windows_has_the_time_of_its_own_link() {
    let (clang, _) = (need!("clang-16"), need!("ld.lld-16"));
    let t = Sandbox::new();
    t.write("a.c", "int mainCRTStartup(void) { return 0; }\n");
    t.run(&format!("{clang} --target=x86_64-w64-mingw32 -c a.c"));
    let line = format!("{clang} --target=x86_64-w64-mingw32 -fuse-ld=lld-16 -nostdlib a.o -o a.exe");
    t.run(&format!("sdfg-launch {line}"));
    t.last_step().uncached(Reason::Clock);
    t.warm(&format!("{line} -Wl,-Xlink=-Brepro"));
}

#[test]
fn an_output_behind_a_symbolic_link_is_written_every_time() {
    let t = Sandbox::new();
    t.write("a.c", "int x;\n");
    t.run("ln -s target a.s");
    for _ in 0..2 {
        t.run("rm -f target");
        t.run("sdfg-launch gcc -S a.c");
        assert!(t.root.join("target").exists());
    }
}

#[test]
fn a_thin_archive_follows_the_real_path_of_its_folder() {
    let t = with_objects("gcc");
    let line = format!("ar qcT out/lib.a {}", "main.o ".repeat(400));
    t.run("mkdir -p out far/away");
    t.compile(&line).miss();
    t.run("sh -c 'rm -r out && ln -s far/away out'");
    t.compile(&line).miss();
}

#[test]
fn what_a_hit_could_not_give_comes_from_the_linker() {
    let t = with_objects("gcc");
    t.write("random", "--build-id=uuid\n");
    t.write("random.specs", "*link:\n+ --build-id=uuid\n\n");
    let link = format!("{LAUNCHER} g++ main.o late/libv.a -o prog");
    t.run(&format!("sh -c '{link}2 -specs=random.specs && {link}2 -specs=random.specs'"));
    for _ in 0..2 {
        t.run(&format!("sh -c '{link} -Wl,-Map=/dev/fd/3 3>piped.txt'"));
        assert!(t.read("piped.txt").contains("main.o"));
        t.run(&format!("sh -c 'install -m600 /dev/null private.txt && {link} -Wl,-Map=private.txt'"));
        assert_eq!(t.run("stat -c%a private.txt"), "600\n");
        t.run(&format!("{link} -Wl,@random"));
    }
    assert_eq!(t.stats()["link_hits"], 0);
}

#[test]
fn a_link_with_lto_depends_on_whether_there_is_a_job_server() {
    let cc = need!("gcc/bin/gcc");
    let t = with_objects(&format!("{cc} -flto"));
    t.write("Makefile", format!("all:\n\t+$(VIA) {cc} -flto=jobserver -flto-partition=max main.o late/libv.a\n"));
    for jobs in ["-j1", "-j2", "-j3"] {
        let messages = |via: &str| t.output(&format!("make -s {jobs} VIA={via}")).stderr;
        assert_eq!(messages(LAUNCHER), messages(""), "{jobs}");
    }
    assert_eq!((&t.stats()["link_hits"], &t.stats()["link_misses"]), (&1.into(), &2.into()));
}

#[test]
fn nm_is_cached_where_it_is_slow() {
    let mut t = Sandbox::new();
    // With many files, `nm` takes much longer than a hit.
    let line = format!("nm -g {}", "a.o ".repeat(1000));
    for text in ["int a, B;\n", "int b, A;\n"] {
        t.write("a.c", text);
        t.run("gcc -c a.c");
        t.compile(&line).miss();
        t.compile(&line).hit();
    }
    assert_eq!(t.run(&format!("sdfg-launch run -- sh -c '{line}'")), t.run(&line));
    t.last_step().hit();
    let on_full_disk = |start: &str| t.output(&format!("sh -c '{start} {line} >/dev/full'"));
    assert_eq!(on_full_disk(LAUNCHER), on_full_disk(""));
    t.last_step().uncached(Reason::Link);
    t.compile("nm absent.o").uncached(Reason::Link);
    t.set("LC_COLLATE", "C.UTF-8");
    assert_eq!(t.compile(&line).miss(), Cause::VariableChanged("LC_COLLATE".into()));
}
