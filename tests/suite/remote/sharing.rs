//! Which machines share a result through a remote, and which must not.

use super::*;
use crate::need;
use crate::sandbox::files_below;

#[test]
fn each_version_of_a_header_keeps_its_result() {
    let (mut sandbox, _) = project_with_folder();
    for answer in [1, 2, 3] {
        next_machine(&mut sandbox);
        sandbox.write("answer.h", format!("#define ANSWER {answer}\n"));
        miss(&sandbox, COMPILE);
    }
    // This machine has a manifest for the key, but not one that holds.
    for answer in [1, 2] {
        sandbox.write("answer.h", format!("#define ANSWER {answer}\n"));
        remote_hit(&sandbox, COMPILE);
    }
}

#[test]
fn a_header_that_only_this_machine_has_is_seen() {
    let (mut sandbox, _) = project_with_folder();
    sandbox.write("late/value.h", "#define VALUE 1\n");
    sandbox.write("early/other.h", "");
    sandbox.write("value.c", "#include <stdio.h>\n#include <stdlib.h>\n#include <value.h>\nint value = VALUE;\n");
    let line = "gcc -Iearly -Ilate -c value.c";
    miss(&sandbox, line);
    next_machine(&mut sandbox);
    sandbox.write("early/value.h", "#define VALUE 2\n");
    miss(&sandbox, line);
}

#[test]
fn links_and_probes_travel_only_when_asked_to() {
    let (mut sandbox, _) = project_with_folder();
    sandbox.write("conftest.c", "#include <stddef.h>\n");
    sandbox.write("start.c", "int answer(void);\nint main(void) { return answer(); }\n");
    sandbox.run("gcc -c main.c start.c");
    let lines = ["gcc start.o main.o -o program", "gcc -E conftest.c"];
    for is_asked in [false, true] {
        sandbox.set("SDFG_LAUNCH_REMOTE_ALL", is_asked.to_string());
        next_machine(&mut sandbox);
        lines.iter().for_each(|line| miss(&sandbox, line));
        next_machine(&mut sandbox);
        lines.iter().for_each(|line| if is_asked { remote_hit(&sandbox, line) } else { miss(&sandbox, line) });
    }
    assert_eq!(sandbox.output("./program").status.code(), Some(42));

    next_machine(&mut sandbox);
    sandbox.write("answer.h", "#define ANSWER 7\n");
    sandbox.run("gcc -c main.c");
    miss(&sandbox, lines[0]);
    assert_eq!(sandbox.output("./program").status.code(), Some(7));
}

#[test]
fn relocated_checkouts_share_with_debug_information() {
    let (mut sandbox, _) = project_with_folder();
    sandbox.set("SDFG_LAUNCH_RELOCATE", "auto");
    let mut objects = Vec::new();
    for checkout in ["ci", "developer"] {
        next_machine(&mut sandbox);
        sandbox.write(format!("{checkout}/.git/HEAD"), "");
        sandbox.write(format!("{checkout}/include/where.h"), "const char *where = __FILE__;\n");
        sandbox.write(format!("{checkout}/a.c"), "#include <where.h>\n");
        sandbox.cd(&format!("{checkout}/build"));
        sandbox.run(&format!("sdfg-launch gcc -g -MD -I$W/{checkout}/include -c $W/{checkout}/a.c"));
        sandbox.run("sdfg-launch stats --wait");
        assert!(sandbox.read(format!("{checkout}/build/a.d")).contains(&format!("/{checkout}/include/where.h")));
        objects.push(std::fs::read(sandbox.cwd.join("a.o")).unwrap());
    }
    assert_eq!(sandbox.last_step().0.outcome, Outcome::Hit(Via::Remote));
    assert!(objects[0] == objects[1]);
}

#[test]
fn checkouts_share_without_settings_only_where_the_path_is_hidden() {
    let (mut sandbox, _) = project_with_folder();
    for (checkout, is_first) in [("one", true), ("another", false)] {
        next_machine(&mut sandbox);
        sandbox.write(format!("{checkout}/plain.c"), "int plain = 1;\n");
        sandbox.write(format!("{checkout}/sized.c"), "int size = sizeof(__FILE__);\n");
        sandbox.cd(checkout);
        miss(&sandbox, &format!("gcc -c $W/{checkout}/sized.c"));
        let plain = format!("gcc -c $W/{checkout}/plain.c");
        if is_first { miss(&sandbox, &plain) } else { remote_hit(&sandbox, &plain) }
    }
}

#[test]
fn another_compiler_of_the_same_name_does_not_share() {
    let (mut sandbox, _) = project_with_folder();
    std::fs::create_dir(sandbox.root.join("bin")).unwrap();
    for (compiler, is_new) in [(need!("clang-16"), true), (need!("clang-14"), true), (need!("clang-16"), false)] {
        next_machine(&mut sandbox);
        sandbox.run(&format!("ln -sf {compiler} bin/clang"));
        if is_new { miss(&sandbox, "bin/clang -c main.c") } else { remote_hit(&sandbox, "bin/clang -c main.c") }
    }
}

/// The same driver and compiler, on an emulated processor.
#[test]
#[cfg(target_arch = "x86_64")]
fn another_processor_does_not_share_a_native_build() {
    let qemu = need!("qemu-x86_64");
    let (mut sandbox, _) = project_with_folder();
    // A wrapper would run bare, so this one passes for gcc by one of its messages. No trace may look behind it.
    let emulate = format!(
        "#include <string.h>\n#include <unistd.h>\nconst char *mark = \"Reading specs from %s\";\n\
         int main(int count, char **words) {{\n  char *all[256] = {{\"{qemu}\", \"{}\"}};\n\
         memcpy(all + 2, words + 1, count * sizeof *words);\n  return execv(*all, all);\n}}\n",
        need!("gcc")
    );
    let gcc = sandbox.write("bin/gcc.c", emulate).with_extension("").display().to_string();
    sandbox.run("gcc bin/gcc.c -o bin/gcc");
    sandbox.set("SDFG_LAUNCH_WITHOUT", "trace");
    let (generic, native) = (format!("{gcc} -c main.c"), format!("{gcc} -march=native -c main.c"));
    for (processor, shares_generic, shares_native) in
        [("core2duo", false, false), ("Nehalem", true, false), ("core2duo", true, true)]
    {
        next_machine(&mut sandbox);
        sandbox.set("QEMU_CPU", processor);
        for (line, shares) in [(&generic, shares_generic), (&native, shares_native)] {
            if shares { remote_hit(&sandbox, line) } else { miss(&sandbox, line) }
        }
    }
}

#[test]
fn a_result_made_with_a_precompiled_header_is_shared_without_it() {
    let (mut sandbox, folder) = project_with_folder();
    sandbox.set("SDFG_LAUNCH_PCH", "eager");
    sandbox.write("a.cpp", "#include <vector>\nstd::vector<int> values;\n");
    miss(&sandbox, "g++ -MD -c a.cpp");
    assert!(sandbox.last_step().used_pch());
    assert_eq!(files_below(&folder).len(), 3);
    std::fs::remove_dir_all(sandbox.cache()).unwrap();
    next_machine(&mut sandbox);
    remote_hit(&sandbox, "g++ -MD -c a.cpp");
}

#[test]
fn a_hit_after_a_change_to_no_effect_is_shared() {
    let (mut sandbox, _) = project_with_folder();
    for version in 1..=3 {
        sandbox.write("answer.h", format!("#define ANSWER 42\n#define VERSION {version}\n"));
        sandbox.compile(COMPILE);
        sandbox.run("sdfg-launch stats --wait");
    }
    assert_eq!(sandbox.last_step().0.outcome, Outcome::Hit(Via::Preprocessed));
    next_machine(&mut sandbox);
    remote_hit(&sandbox, COMPILE);
}

#[test]
fn cuda_results_are_shared() {
    let line = format!("sdfg-launch {} -c kernel.cu", need!("cuda13/bin/nvcc"));
    let (mut sandbox, _) = project_with_folder();
    sandbox.write("kernel.cu", "__global__ void kernel(int *out) { *out = 1; }\n");
    let compiled = sandbox.observe(&line);
    sandbox.run("sdfg-launch stats --wait");
    next_machine(&mut sandbox);
    assert_eq!(sandbox.observe(&line), compiled);
    assert_eq!(sandbox.last_step().0.outcome, Outcome::Hit(Via::Remote));
}

#[test]
fn readers_upload_nothing() {
    let (mut sandbox, folder) = project_with_folder();
    miss(&sandbox, COMPILE);
    let uploaded = files_below(&folder);
    for (setting, keeps) in [("SDFG_LAUNCH_REMOTE_READ_ONLY", true), ("SDFG_LAUNCH_READ_ONLY", false)] {
        next_machine(&mut sandbox);
        sandbox.set(setting, "true");
        remote_hit(&sandbox, COMPILE);
        assert_eq!(sandbox.store().entries().count() > 0, keeps);
        miss(&sandbox, "gcc -O3 -c main.c");
        assert_eq!(files_below(&folder), uploaded);
        sandbox.env.remove(setting);
    }
}

#[test]
fn recache_fetches_nothing_and_uploads_anew() {
    let (mut sandbox, folder) = project_with_folder();
    miss(&sandbox, COMPILE);
    let uploaded = files_below(&folder);
    next_machine(&mut sandbox);
    sandbox.set("SDFG_LAUNCH_RECACHE", "true");
    miss(&sandbox, COMPILE);
    assert_ne!(files_below(&folder), uploaded);
}

/// `compile` compares every file that is written with what the bare compiler writes.
#[test]
fn a_result_goes_only_where_this_command_says() {
    let (mut sandbox, _) = project_with_folder();
    miss(&sandbox, "gcc -MD -MF theirs.d -c main.c -o theirs.o");
    sandbox.run("rm theirs.o theirs.d");
    next_machine(&mut sandbox);
    remote_hit(&sandbox, "gcc -MD -MF ours.d -c main.c -o ours.o");
}

#[test]
fn restored_entries_hit_without_the_rest_of_the_folder() {
    let mut sandbox = project("");
    miss(&sandbox, COMPILE);
    let saved = sandbox.cache();
    next_machine(&mut sandbox);
    sandbox.run(&format!("tar -C {} -cf ../saved.tar v1/entries", saved.display()));
    sandbox.run(&format!("tar -C {} -xf ../saved.tar", sandbox.cache().display()));
    sandbox.run("touch main.c answer.h");
    sandbox.compile(COMPILE).hit();
}

#[test]
fn fetched_results_count_towards_the_size_though_they_are_indexed_in_batches() {
    let (mut sandbox, _) = project_with_folder();
    let lines = Vec::from_iter((0..3).map(|n| format!("{COMPILE} -fmax-errors={n}")));
    lines.iter().for_each(|line| miss(&sandbox, line));
    next_machine(&mut sandbox);
    // With a whole index, nothing but the batch can tell it of new entries.
    assert_eq!(sandbox.stats()["entries"], 0);
    lines.iter().for_each(|line| remote_hit(&sandbox, line));
    assert!(sandbox.cache().join("v1/local/backlog").exists());
    assert_eq!(sandbox.stats()["entries"], files_below(&sandbox.cache().join("v1/entries")).len());
}
