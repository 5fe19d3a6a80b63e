//! Side files, depfiles and diagnostics come back as the compiler gave them.

use crate::inputs::{for_all_compilers, for_each_compiler};
use crate::need;
use crate::sandbox::{LAUNCHER, Observed, Sandbox};
use sdfg_launch::journal::Cause;

const CODE: &str = "#include <stddef.h>\nint f(int *p) { int unused; return *p * 2; }\n";

#[test]
fn the_flags_of_real_projects_are_cached_with_their_side_files() {
    for_all_compilers(|t, cc| {
        t.write("a.cpp", CODE);
        t.write("out/.keep", "");
        let lto = if !cc.contains("clang") { "-flto=auto -frandom-seed=1" } else { "-flto=thin" };
        for flags in [
            "-g -gsplit-dwarf",
            "--coverage -frandom-seed=1",
            "-fstack-usage",
            lto,
            "-fsanitize=address,undefined",
            "-g3",
            "-march=native",
            "-frecord-gcc-switches",
            "-Wall -fdiagnostics-color=always",
            "-Wp,-MD,out/wp.d -Wp,-U_FORTIFY_SOURCE,-D_FORTIFY_SOURCE=2 -Wa,--noexecstack",
            "-MD -MP -MT 'x y' -MQ '$z'",
        ] {
            t.warm(&format!("{cc} -O1 {flags} -c a.cpp -o ./out/a.o"));
        }
        t.warm(&format!("{cc} -S a.cpp"));
        t.write("b.S", "#define N 1\n.byte N\n");
        t.warm(&format!("{cc} -MD -c b.S"));
        t.warm(&format!("{cc} -c a.s"));
    });
}

#[test]
fn a_profile_is_an_input_wherever_gcc_looks_for_it() {
    let t = Sandbox::new();
    t.write(
        "a.c",
        "volatile int n;\nint main(int c, char **v) { for (int i = 0; i < 999; ++i) if (c > 1) n *= i; else n = 1; }\n",
    );
    for folder in ["", "=$W/profiles"] {
        t.run(&format!("gcc -O2 -fprofile-generate{folder} -c a.c -o a.o"));
        t.run("gcc -fprofile-generate a.o -o train");
        for arguments in ["", "other"] {
            t.run(&format!("./train {arguments}"));
            let line = format!("gcc -O2 -fprofile-use{folder} -c a.c -o a.o");
            t.compile(&line).miss();
            t.compile(&line).hit();
        }
    }
}

#[test]
fn a_restored_depfile_is_byte_for_byte_the_compiler_s() {
    crate::inputs::for_all_compilers(|t, cc| {
        t.write("my src/a.cpp", "#include <cstdlib>\n#include \"v$#.h\"\n");
        t.write("my src/v$#.h", "");
        let line = format!("sdfg-launch {cc} -MD -MP -c 'my src/a.cpp' -o 'a b.o'");
        t.run(&line);
        let written = t.read("a b.d");
        t.write("a b.d", written.repeat(2));
        t.run(&line);
        t.last_step().hit();
        assert_eq!(t.read("a b.d"), written);
    });
}

#[test]
fn warnings_have_colour_on_a_terminal_and_none_in_a_pipe() {
    need!("script");
    for_each_compiler(|mut t, cc| {
        t.set("TERM", "xterm");
        t.write("a.cpp", CODE);
        let on_terminal =
            |launcher: &str, flags: &str| t.run(&format!("script -qec '{launcher} {cc} {flags} -c a.cpp' /dev/null"));
        let bare = on_terminal("", "-Wall");
        assert!(bare.contains("\x1b["));
        assert_eq!([on_terminal(LAUNCHER, "-Wall"), on_terminal(LAUNCHER, "-Wall")], [bare.clone(), bare]);
        t.last_step().hit();
        assert_eq!(t.compile(&format!("{cc} -Wall -c a.cpp")).miss(), Cause::Presentation);
        // A silent result is the same everywhere.
        on_terminal(LAUNCHER, "");
        t.compile(&format!("{cc} -c a.cpp")).hit();
    });
}

/// Debug information may differ under a PCH.
pub fn strip_debug_info(observed: &mut Observed) {
    for (_, object) in observed.files.iter_mut().filter(|(path, _)| path.extension().is_some_and(|it| it == "o")) {
        assert!(!bstr::ByteSlice::contains_str(&object[..], "/cache/v1"), "the object names the cache");
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &object).unwrap();
        assert!(
            std::process::Command::new("objcopy").arg("--strip-debug").arg(file.path()).status().unwrap().success()
        );
        *object = std::fs::read(&file).unwrap();
    }
}

#[test]
fn a_hit_leaves_a_hard_linked_old_object_alone() {
    let t = Sandbox::new();
    t.write("a.cpp", CODE);
    t.run("sdfg-launch g++ -c a.cpp");
    t.write("a.o", "old");
    std::fs::hard_link(t.root.join("a.o"), t.root.join("kept")).unwrap();
    t.run("sdfg-launch g++ -c a.cpp");
    t.last_step().hit();
    assert_eq!(t.read("kept"), "old");
}

#[test]
fn an_output_that_the_compiler_writes_through_is_not_replaced() {
    let t = Sandbox::new();
    t.write("a.cpp", CODE);
    t.warm("g++ -S a.cpp");
    t.write("a.s", "old");
    std::fs::hard_link(t.root.join("a.s"), t.root.join("other")).unwrap();
    t.run("sdfg-launch g++ -S a.cpp");
    assert_eq!(t.read("other"), t.read("a.s"));
}

/// Puts an old file with an odd mode at each of `outputs`, runs `line`, and gives what is there afterwards.
pub fn over_old_files(t: &Sandbox, line: &str, outputs: &[&str], old: &str, mode: u32) -> Vec<(u32, Vec<u8>)> {
    use std::os::unix::fs::PermissionsExt;
    for name in outputs {
        let _ = std::fs::remove_file(t.root.join(name));
        std::fs::set_permissions(t.write(name, old), PermissionsExt::from_mode(mode)).unwrap();
    }
    t.run(line);
    let state =
        |path: std::path::PathBuf| (path.metadata().unwrap().permissions().mode(), std::fs::read(path).unwrap());
    outputs.iter().map(|name| state(t.root.join(name))).collect()
}

#[test]
fn an_old_output_keeps_its_mode_where_the_compiler_writes_into_it() {
    let long = "old ".repeat(9000);
    for_all_compilers(|t, cc| {
        t.write("a.cpp", CODE);
        t.write("b.S", ".byte 1\n");
        let side_files = "-g -gsplit-dwarf -fstack-usage --coverage -frandom-seed=1 -MD -c a.cpp";
        for (flags, outputs, must_hit) in [
            (side_files, &["a.o", "a.dwo", "a.su", "a.gcno", "a.d"][..], true),
            ("-S a.cpp", &["a.s"], true),
            ("-c b.S", &["b.o"], !cc.contains("clang")),
            ("-save-temps -c a.cpp", &["a.o", "a.s"], false),
        ] {
            let line = format!("{cc} {flags}");
            t.warm(&line);
            for (old, mode) in [(long.as_str(), 0o755), ("", 0o600)] {
                let bare = over_old_files(&t, &line, outputs, old, mode);
                let got = over_old_files(&t, &format!("sdfg-launch {line}"), outputs, old, mode);
                assert!(got == bare, "{line}, over mode {mode:o}");
                if must_hit {
                    t.last_step().hit();
                }
            }
            outputs.iter().for_each(|name| std::fs::remove_file(t.root.join(name)).unwrap());
        }
    });
}

#[test]
fn an_old_map_file_keeps_its_attributes() {
    let t = Sandbox::new();
    t.write("a.c", "int main(void) { return 0; }\n");
    t.run("gcc -c a.c");
    t.warm("gcc a.o -o a -Wl,-Map=a.map");
    let map = t.root.join("a.map");
    if rustix::fs::setxattr(&map, "user.kept", b"1", rustix::fs::XattrFlags::empty()).is_err() {
        return crate::sandbox::skip("this file system has no extended attributes");
    }
    t.run("sdfg-launch gcc a.o -o a -Wl,-Map=a.map");
    assert_eq!(rustix::fs::getxattr(&map, "user.kept", &mut [0; 1]), Ok(1));
}

#[test]
fn a_failed_compile_leaves_the_depfile_as_the_compiler_would() {
    for_each_compiler(|t, cc| {
        for code in ["int x = y;\n", "#include \"absent.h\"\n"] {
            t.write("a.cpp", code);
            let depfiles = ["env", "sdfg-launch"].map(|launcher| {
                t.write("a.d", "old");
                t.fails(&format!("{launcher} {cc} -MD -c a.cpp"));
                std::fs::read_to_string(t.root.join("a.d")).ok()
            });
            assert_eq!(depfiles[0], depfiles[1], "{code}");
        }
    });
}

#[test]
fn every_prerequisite_but_the_source_gets_an_empty_rule() {
    let t = Sandbox::new();
    t.write("ignore.txt", "fun:nothing\n");
    t.write("a.c", "#include <stddef.h>\n");
    t.warm(&format!("{} -fsanitize=undefined -fsanitize-ignorelist=ignore.txt -MD -MP -c a.c", need!("clang-16")));
}

#[test]
fn a_protected_file_that_the_compiler_writes_into_is_not_replaced() {
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    t.warm("gcc -S a.c");
    t.run("chmod 444 a.s");
    let bare = t.output("gcc -S a.c");
    assert_eq!(t.output("sdfg-launch gcc -S a.c"), bare);
    assert_eq!(t.run("stat -c%a a.s"), "444\n");
}

#[test]
fn a_depfile_has_the_compiler_s_targets() {
    for_all_compilers(|t, cc| {
        t.write("src/a.c", "int a;\n");
        t.write("out/.keep", "");
        for flags in [
            "-S -MD",
            "-S -MMD -o out/b.s",
            "-S -Wp,-MD,a.d",
            "-c -Wp,-MD,a.d -o out/b.o",
            "-c -MD -o ./out/b.o",
            "-c -MD -MT ./one -MT two",
            "-c -MD -MQ one -MQ two -MQ three -MT four -MT five",
        ] {
            t.warm(&format!("{cc} -x c {flags} src/a.c"));
        }
    });
}

#[test]
fn a_command_line_in_the_object_is_the_user_s_own() {
    let (clang, t) = (need!("clang"), Sandbox::new());
    t.write("a.c", "int a;\n");
    t.write("windows.cfg", "-g --target=x86_64-windows-msvc -mno-incremental-linker-compatible\n");
    for flags in [
        "-frecord-command-line",
        "-fembed-bitcode=marker",
        "-g -gcodeview --target=x86_64-windows-gnu -mno-incremental-linker-compatible",
        "-g --target=x86_64-windows-msvc -mno-incremental-linker-compatible",
        "-g --target=x86_64-pc-win32 -mno-incremental-linker-compatible",
        "--config ./windows.cfg",
    ] {
        t.warm(&format!("{clang} {flags} -DA -O2 -c a.c -o a.o"));
        t.compile(&format!("{clang} {flags} -O2 -DA -c a.c -o a.o")).miss();
    }
}

#[test]
fn a_variable_has_clang_for_apple_s_systems_record_its_command() {
    let (clang, mut t) = (need!("clang"), Sandbox::new());
    t.set("RC_DEBUG_OPTIONS", "1");
    t.write("a.c", "int a;\n");
    for value in [1, 2] {
        t.warm(&format!("{clang} --target=arm64-apple-macos13 -g -DUNUSED={value} -c a.c"));
    }
}

#[test]
fn for_microsoft_s_target_the_source_s_path_and_every_includer_s_folder_count() {
    let mut t = Sandbox::new();
    let clang = need!("clang++") + " --target=x86_64-pc-windows-msvc -mno-incremental-linker-compatible -Ilib -Iinc";
    for (checkout, depfile) in [("one", "-MD"), ("two", "-MD"), ("three", "-MMD")] {
        let write = |t: &Sandbox, path: &str, text: &str| t.write(format!("{checkout}/{path}"), text);
        write(&t, "first.cpp", "int audited;\n");
        write(&t, "src/a.cpp", "#include \"lib.h\"\nnamespace { int v = V; }\nint *p = &v;\n");
        write(&t, "lib/lib.h", "#include \"config.h\"\n");
        write(&t, "inc/config.h", "#define V 1\n");
        t.cd(checkout);
        t.compile(&format!("{clang} {depfile} -c first.cpp"));
        let line = format!("{clang} {depfile} -c $W/{checkout}/src/a.cpp");
        t.warm(&line);
        write(&t, "src/config.h", "#define V 2\n");
        t.warm(&line);
    }
}

#[test]
fn a_restored_object_is_no_older_than_its_depfile() {
    let t = Sandbox::new();
    t.write("a.c", "char large[1 << 24] = {1};\n");
    for line in ["gcc -MD -MF z.d -c a.c", "gcc -MD -MF z.d -MT a -MQ b -c a.c"] {
        t.warm(line);
        let [object, depfile] = ["a.o", "z.d"].map(|name| t.root.join(name).metadata().unwrap().modified().unwrap());
        assert!(object >= depfile, "{line}");
    }
}

#[test]
fn an_object_for_windows_has_the_time_of_its_hit() {
    let line = format!("sdfg-launch {} --target=x86_64-pc-windows-msvc -c a.c -o a.o", crate::need!("clang"));
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    let compile = || {
        t.run(&line);
        let mut object = std::fs::read(t.root.join("a.o")).unwrap();
        let time = Vec::from_iter(object.drain(4..8));
        (u64::from(u32::from_le_bytes(time.try_into().unwrap())), object)
    };
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let (first_time, first) = compile();
    crate::sandbox::wait_until("the next second", || now() > first_time);
    let (second_time, second) = compile();
    t.last_step().hit();
    assert!(first == second && (first_time + 1..=now()).contains(&second_time));
}

#[test]
fn a_target_region_is_named_after_its_source_s_inode() {
    let line = format!("{} -fopenmp -c a.c", crate::need!("clang"));
    let t = Sandbox::new();
    t.write("a.c", "int f(int x) {\n#pragma omp target map(x)\n  x++;\n  return x;\n}\n");
    t.warm(&line);
    t.run("sh -c 'cp a.c b.c && mv b.c a.c'");
    t.compile(&line).miss();
}

#[test]
fn assembly_with_line_information_names_its_own_folder() {
    for_each_compiler(|mut t, cc| {
        for folder in ["one", "two"] {
            t.write(format!("{folder}/.git/HEAD"), "");
            t.write(format!("{folder}/a.s"), ".file 1 \"a.c\"\n.text\nf: .loc 1 1\nnop\n");
            t.cd(folder);
            t.warm(&format!("{cc} -c a.s"));
        }
    });
}

#[test]
fn a_link_hits_in_a_folder_with_a_default_acl() {
    let t = Sandbox::new();
    // The owner and the group may write, and the others read.
    let entries = [(1u16, 7u16), (4, 7), (32, 5)]
        .map(|(tag, rights)| [tag.to_le_bytes(), rights.to_le_bytes(), [0xff; 2], [0xff; 2]]);
    let acl = [&2u32.to_le_bytes(), entries.as_flattened().as_flattened()].concat();
    if rustix::fs::setxattr(&t.root, "system.posix_acl_default", &acl, rustix::fs::XattrFlags::empty()).is_err() {
        return crate::sandbox::skip("this file system has no ACLs");
    }
    t.write("a.c", "int main(void) { return 0; }\n");
    t.run("gcc -c a.c");
    t.warm("gcc a.o -o a");
    assert_eq!(t.run("stat -c %a a"), "775\n");
}

#[test]
fn the_folders_that_thin_lto_makes_come_back() {
    let (clang, _) = (need!("clang"), need!("ld.lld"));
    let t = Sandbox::new();
    t.write("a.c", "int one(void);\nint main(void) { return one(); }\n");
    t.write("one.c", "int one(void) { return 1; }\n");
    t.run(&format!("{clang} -g -gsplit-dwarf -flto=thin -c a.c one.c"));
    for flag in ["-gsplit-dwarf", "-Wl,--thinlto-cache-dir=cache", "-Wl,--lto-obj-path=native.o"] {
        let line = format!("{clang} -g -flto=thin -fuse-ld=lld {flag} a.o one.o -o a");
        let [bare, _, served] = ["", "sdfg-launch", "sdfg-launch"].map(|launcher| {
            t.run("rm -rf a a_dwo cache");
            t.observe(&format!("{launcher} {line}"))
        });
        t.last_step().hit();
        assert!(bare.files.len() > 2 && served == bare, "{flag}");
    }
}

#[test]
fn under_bear_a_hit_is_in_the_database_too() {
    need!("bear");
    let t = Sandbox::new();
    t.write("a.c", "int a;\n");
    let database = |launcher: &str| {
        t.run(&format!("bear -- {launcher} gcc -O2 -c a.c -o a.o"));
        (t.read("compile_commands.json"), std::fs::read(t.root.join("a.o")).unwrap())
    };
    let bare = database("");
    assert_eq!([(); 2].map(|()| database(crate::sandbox::LAUNCHER)), [bare.clone(), bare]);
    t.last_step().hit();
}
