//! Damage, clocks that jump, and other users. scripts/bench/stress.py does this at random.

use crate::need;
use crate::sandbox::{LAUNCHER, Sandbox, files_below};
use sdfg_launch::journal::{Cause, Outcome};
use sdfg_launch::reason::Reason;
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;

const LINE: &str = "gcc -Wall -MD -c a.c";

pub fn with_source() -> Sandbox {
    let t = Sandbox::new();
    t.write("a.c", "#include <stddef.h>\nvoid f(void) { int unused; }\n");
    t
}

#[test]
fn any_cache_file_may_be_damaged_and_the_cache_heals() {
    let t = with_source();
    t.warm(LINE);
    let damages: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| bytes.iter_mut().step_by(97).for_each(|byte| *byte ^= 4),
        Vec::clear,
    ];
    for path in files_below(&t.cache()).into_keys().filter(|path| !path.to_str().unwrap().contains("/locks/")) {
        for damage in damages {
            let Ok(mut bytes) = std::fs::read(&path) else { continue };
            damage(&mut bytes);
            std::fs::write(&path, bytes).unwrap();
            t.warm(LINE);
        }
    }
    assert!(t.stats()["size_bytes"].as_u64() > Some(0));
}

#[test]
fn verify_store_removes_what_is_damaged() {
    let t = with_source();
    t.warm(LINE);
    assert!(t.run("sdfg-launch verify --store").contains("; 0 damaged"));
    t.run("sh -c 'for file in ../cache/v1/entries/*/*.bundle; do echo >>$file; done'");
    assert!(t.run("sdfg-launch verify --store").contains("; 1 damaged"));
    assert!(matches!(t.compile(LINE).miss(), Cause::Evicted { .. }));
}

#[test]
fn an_unusable_cache_folder_gives_the_bare_compile() {
    let mut t = with_source();
    let bare = t.observe(LINE);
    for dir in ["/proc/no/such/place", "/dev/null"] {
        t.set("SDFG_LAUNCH_DIR", dir);
        assert_eq!(t.observe(&format!("sdfg-launch {LINE}")), bare);
    }
}

#[test]
fn deleting_the_cache_during_a_compile_does_not_fail_it() {
    let t = with_source();
    let compiler = t.script("cc", "case \"$*\" in *a.c*) rm -rf ../cache ;; esac\nexec gcc \"$@\"");
    let line = format!("{compiler} -Wall -c a.c");
    assert_eq!(t.observe(&format!("sdfg-launch {line}")), t.observe(&line));
}

#[test]
fn a_panic_gives_the_bare_compile() {
    let mut t = with_source();
    // The complaint about the setting cannot be printed, and Rust panics at that.
    t.set("SDFG_LAUNCH_PCH", "bad");
    t.set("SDFG_LAUNCH_LOG", t.home().join("log"));
    t.run(&format!("sh -c '{LAUNCHER} gcc -c a.c 2>/dev/full'"));
    assert!(t.root.join("a.o").exists() && t.read("../log").contains("panicked"));
    std::fs::remove_file(t.home().join("panics")).unwrap();
}

#[test]
fn what_killed_processes_left_is_collected() {
    let t = with_source();
    let leftovers = ["../cache/v1/tmp/.tmpold", "../cache/v1/local/scratch/2147483646-dead"];
    t.run("mkdir -p ../cache/v1/tmp ../cache/v1/local/scratch");
    t.run(&format!("touch -d yesterday {}", leftovers.join(" ")));
    t.compile("gcc -c a.c").miss();
    assert!(leftovers.iter().all(|path| !t.root.join(path).exists()));
}

#[test]
fn a_clock_that_jumps_back_does_not_stop_caching() {
    let library = need!("/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1");
    let mut t = with_source();
    t.set("LD_PRELOAD", library);
    t.set("NO_FAKE_STAT", "1");
    for offset in ["-2d", "+2d"] {
        t.set("FAKETIME", offset);
        t.write("a.c", format!("#include \"v.h\"\nchar when[] = \"{offset}\";\n"));
        for value in 1..3 {
            t.write("v.h", format!("int v = {value};\n"));
            t.compile(LINE);
            assert!(!matches!(t.last_step().0.outcome, Outcome::Uncached(_)), "{:?}", t.last_step());
        }
    }
}

#[test]
fn an_edit_is_seen_though_the_clock_was_set_back_during_the_compile() {
    let library = need!("/usr/lib/x86_64-linux-gnu/faketime/libfaketime.so.1");
    let mut t = Sandbox::new();
    // Files get the real time, so the launcher starts two days ahead and ends on time.
    let offset = t.write("../offset", "+2d");
    let late_edit = "case \"$*\" in *a.o*) echo +0d >../offset; echo 'int v = 2;' >v.h ;; esac";
    t.script("bin/as", &format!("{late_edit}\nexec as \"$@\""));
    let line = "gcc -Bbin/ -c a.c";
    t.write("a.c", "#include \"v.h\"\n");
    t.write("v.h", "int v = 1;\n");
    t.set("LD_PRELOAD", library);
    t.set("FAKETIME_TIMESTAMP_FILE", offset);
    ["NO_FAKE_STAT", "FAKETIME_NO_CACHE", "FAKETIME_DONT_FAKE_MONOTONIC"].iter().for_each(|name| t.set(name, "1"));
    t.run(&format!("sdfg-launch {line}"));
    t.last_step().uncached(Reason::InputChanged);
}

#[test]
fn the_cache_is_private_unless_shared_and_planted_files_are_ignored() {
    const GROUP: u32 = 4200;
    if !rustix::process::geteuid().is_root() {
        return crate::sandbox::skip("only root can act as two users");
    }
    let mut t = with_source();
    t.run(&format!("install -m 755 {LAUNCHER} ../sdfg-launch"));
    t.run("chmod 777 .. .");
    let compile_as = |t: &Sandbox, user: u32| {
        let output =
            t.command(&format!("../sdfg-launch gcc -c a.c -o {user}.o")).uid(user).gid(GROUP).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    };
    let journal = |t: &Sandbox| t.read(t.cache().join("v1/local/journal/0"));

    chown(t.write("sdfg-launch.toml", "disable = true"), Some(4299), None).unwrap();
    compile_as(&t, 4201);
    assert_eq!(t.cache().metadata().unwrap().mode() & 0o777, 0o700);
    assert!(journal(&t).contains("miss"), "another user's project file was obeyed");
    // Even where its owner opens it up, another user's cache is not trusted unasked.
    t.run("chmod -R g+rwX ../cache");
    compile_as(&t, 4202);
    assert!(!journal(&t).contains("hit"));

    t.set("SDFG_LAUNCH_DIR", t.home().join("team"));
    t.set("SDFG_LAUNCH_SHARED", "true");
    compile_as(&t, 4201);
    compile_as(&t, 4202);
    assert!(journal(&t).contains("hit"));
    t.write("a.c", "int changed;\n");
    compile_as(&t, 4202);
    compile_as(&t, 4201);
    assert_eq!(journal(&t).matches("\"hit\"").count(), 2);
}

#[test]
fn response_files_past_the_limits_run_bare() {
    let t = with_source();
    for n in 0..20 {
        t.write(format!("{n}.rsp"), format!("@{}.rsp", n + 1));
    }
    t.write("20.rsp", "-O1");
    t.compile("gcc @0.rsp -c a.c").uncached(Reason::ResponseFile);
    t.warm("gcc @10.rsp -c a.c");
    t.write("large.rsp", " ".repeat(17 << 20));
    t.compile("gcc @large.rsp -c a.c").uncached(Reason::ResponseFile);
}
