//! `cmake --build`: direct on a fresh, simple tree, and the real tool on any other.

use crate::need;
use crate::sandbox::{Sandbox, files_below};
use std::fs;

impl Sandbox {
    /// Builds a copy of `build` bare and then the tree itself; both must print and make the same.
    #[track_caller]
    fn build(&self, options: &str) -> String {
        self.run("cp -a build configured");
        let line = format!("cmake --build build {options}");
        let mut bare = self.observe(&line);
        self.run("rm -r build");
        self.run("mv configured build");
        let mut got = self.observe(&format!("sdfg-launch {line}"));
        for observed in [&mut bare, &mut got] {
            // nvcc names things after its process id.
            let is_cuda = |path: &&std::path::PathBuf| path.to_str().unwrap().contains("kernels");
            observed.files.iter_mut().filter(|(path, _)| is_cuda(path)).for_each(|(_, bytes)| bytes.clear());
        }
        assert_eq!((got.code, &got.stdout, &got.stderr), (bare.code, &bare.stdout, &bare.stderr));
        assert_eq!(Vec::from_iter(got.files.keys()), Vec::from_iter(bare.files.keys()));
        bare.files.iter().for_each(|(path, bytes)| assert!(got.files[path] == *bytes, "{}", path.display()));
        got.stderr
    }

    #[track_caller]
    fn expect_no_work(&self) {
        let printed = self.run("cmake --build build");
        assert!(!printed.contains("Building") && !printed.contains("Linking"), "{printed}");
    }
}

fn libraries_build_directly(cmake: &str) {
    let mut sandbox = Sandbox::with_project("cmake-libraries");
    sandbox.use_tool(cmake);
    sandbox.run("sdfg-launch cmake -S src -B build -DCMAKE_BUILD_TYPE=Debug -DCMAKE_EXPORT_COMPILE_COMMANDS=ON");
    assert!(sandbox.build("").contains("a warning to pass on"));
    sandbox.expect_sentence("built directly");
    assert_eq!(sandbox.run("$W/build/app/app"), "area: $5 & more 9\n");
    assert!(sandbox.read("build/compile_commands.json").contains("area.c"));
    sandbox.expect_no_work();

    sandbox.write("src/side.h", "#define SIDE 4\n");
    sandbox.run("sdfg-launch cmake --build build");
    sandbox.expect_sentence("built before");
    assert_eq!(sandbox.run("$W/build/app/app"), "area: $5 & more 16\n");
}

#[test]
fn static_and_shared_libraries() {
    libraries_build_directly(&need!("cmake"));
}

#[test]
fn static_and_shared_libraries_with_cmake_4() {
    libraries_build_directly(&need!("cmake4/bin/cmake"));
}

#[test]
fn cuda_with_a_device_link() {
    let (nvcc, cmake) = (need!("cuda13/bin/nvcc"), need!("cmake4/bin/cmake"));
    let mut sandbox = Sandbox::with_project("cmake-cuda");
    sandbox.use_tool(&cmake);
    sandbox.warm_configure(&format!("-DCMAKE_CUDA_COMPILER={nvcc} -DCMAKE_CUDA_ARCHITECTURES=80"));
    sandbox.build("");
    sandbox.expect_sentence("built directly");
    assert!(sandbox.root.join("build/CMakeFiles/kernels.dir/cmake_device_link.o").exists());
    sandbox.expect_no_work();
}

#[test]
fn errors_look_and_exit_as_they_do_bare() {
    need!("cmake");
    for (source, error) in [("int area(void) { return x; }", "undeclared"), ("int other;", "undefined reference")] {
        let sandbox = Sandbox::with_project("cmake-libraries");
        sandbox.write("src/shapes/area.c", source);
        sandbox.run("cmake -S src -B build");
        assert!(sandbox.build("").contains(error));
        sandbox.expect_sentence("failed");
    }
}

#[test]
fn messages_keep_their_order_where_the_two_streams_are_one() {
    need!("cmake");
    let mut sandbox = Sandbox::with_lists("project(p C)\nadd_executable(main main.c)");
    sandbox.set("SDFG_TEST_COMPILER", "talk");
    let launcher = sandbox.script("talk", "echo one >&2; echo two; echo three >&2\nexec \"$@\"");
    let [bare, got] = ["", crate::sandbox::LAUNCHER].map(|shim| {
        sandbox.run(&format!("cmake --fresh -S src -B build{} -DCMAKE_C_COMPILER_LAUNCHER={launcher}", shim.len()));
        sandbox.run(&format!("sh -c '{shim} cmake --build build{} 2>&1'", shim.len()))
    });
    assert!(bare.contains("one\ntwo\nthree\n") && got == bare, "{got}");
    sandbox.expect_sentence("built directly");
}

#[test]
fn a_source_with_an_error_is_compiled_once() {
    need!("cmake");
    let mut sandbox = Sandbox::with_lists("project(p C)\nadd_executable(main main.c)");
    sandbox.write("src/main.c", "int v = ;\n");
    sandbox.set("SDFG_TEST_COMPILER", "count");
    let launcher = sandbox.script("count", "echo >> $HOME/compiles\nexec \"$@\"");
    sandbox.run(&format!("cmake -S src -B build -DCMAKE_C_COMPILER_LAUNCHER={launcher}"));
    assert!(sandbox.build("").contains("expected expression"));
    assert_eq!(sandbox.read("../compiles"), "\n\n", "once bare, and once through the shim");
    sandbox.expect_sentence("failed");
}

#[test]
fn without_jobs_a_project_may_rely_on_the_serial_order() {
    need!("cmake");
    let mut sandbox = Sandbox::with_lists(
        "project(p C)\nadd_library(foo STATIC foo.c)\nadd_executable(tool tool.c)\nadd_executable(packed packed.c)\n\
         target_link_libraries(tool -L${CMAKE_BINARY_DIR} -lfoo)",
    );
    sandbox.write("src/foo.c", "int version(void) { return 0; }\n");
    sandbox.write("src/tool.c", "int version(void);\nint main(void) { return version(); }\n");
    sandbox.write("src/packed.c", r#"asm(".data\n.incbin \"libfoo.a\"\n.text"); int main(void) { return 0; }"#);
    sandbox.set("SDFG_TEST_COMPILER", "slow");
    let launcher = sandbox.script("slow", "case $* in *foo.c) sleep 0.5; esac\nexec \"$@\"");
    sandbox.run(&format!("cmake -S src -B build -DCMAKE_C_COMPILER_LAUNCHER={launcher}"));
    sandbox.build("");
    sandbox.expect_sentence("built directly");
}

#[test]
fn anything_but_compiles_and_links_is_left_to_the_real_tool() {
    need!("cmake");
    let sandbox = Sandbox::with_lists("project(p C)\nadd_executable(main main.c)\ninclude(more.cmake)");
    for (more, options, reason) in [
        ("add_custom_command(TARGET main POST_BUILD COMMAND echo after)", "", "custom commands"),
        ("add_custom_command(TARGET main PRE_LINK COMMAND echo before)", "", "custom commands"),
        ("add_custom_target(extra ALL COMMAND echo extra)", "", "custom commands"),
        ("add_custom_command(OUTPUT x.c COMMAND touch x.c)\ntarget_sources(main PRIVATE x.c)", "", "custom commands"),
        ("file(GLOB all CONFIGURE_DEPENDS *.c)", "", "globs"),
        ("set(CMAKE_VERBOSE_MAKEFILE ON)", "", "verbose"),
        ("target_compile_options(main PRIVATE -wrapper env)", "", "-wrapper may run a program"),
        ("target_link_options(main PRIVATE -B/usr/bin)", "", "-B/usr/bin may run a program"),
        ("", "--target main", "a target"),
        ("", "-- -k", "given --"),
    ] {
        sandbox.write("src/more.cmake", more);
        sandbox.run("rm -rf build");
        sandbox.run("sdfg-launch cmake -S src -B build");
        sandbox.build(options);
        sandbox.expect_sentence(reason);
    }
}

#[test]
fn the_callbacks_of_a_user_and_of_a_tree_run() {
    let cmake = need!("cmake4/bin/cmake");
    for folder in ["../.config/cmake", "build/.cmake"] {
        let mut sandbox = Sandbox::with_lists("project(p C)\nadd_library(main OBJECT main.c)");
        sandbox.use_tool(&cmake);
        sandbox.run("sdfg-launch cmake -S src -B build");
        let callback = sandbox.script("callback", "echo >> $HOME/calls");
        sandbox.write(
            format!("{folder}/instrumentation/v1/query/times.json"),
            format!(r#"{{"version": 1, "hooks": ["preCMakeBuild", "postCMakeBuild"], "callbacks": ["{callback}"]}}"#),
        );
        sandbox.run("sdfg-launch cmake --build build");
        assert_eq!(sandbox.read("../calls"), "\n\n", "{folder}");
    }
}

#[test]
fn lists_edited_since_the_configure_take_effect() {
    need!("cmake");
    let sandbox = Sandbox::with_lists("project(p C)\nadd_executable(old main.c)");
    sandbox.run("sdfg-launch cmake -S src -B build");
    sandbox.age();
    sandbox.write("src/CMakeLists.txt", sandbox.read("src/CMakeLists.txt").replace("old", "new"));
    sandbox.run("sdfg-launch cmake --build build");
    sandbox.expect_sentence("CMake has to run again");
    assert!(sandbox.root.join("build/new").exists() && !sandbox.root.join("build/old").exists());
}

#[test]
fn ninja_and_unknown_versions_build_by_themselves() {
    let (_, _) = (need!("cmake"), need!("ninja"));
    let sandbox = Sandbox::with_lists("project(p C)\nadd_executable(main main.c)");
    sandbox.run("sdfg-launch cmake -S src -B build -G Ninja");
    sandbox.run("sdfg-launch cmake --build build");
    sandbox.expect_sentence("Ninja runs the commands itself");
    assert!(sandbox.run("ninja -C build").contains("no work to do"));

    sandbox.run("sdfg-launch cmake -S src -B future");
    let cache = sandbox.read("future/CMakeCache.txt");
    let version = cache.lines().find(|line| line.starts_with("CMAKE_CACHE_MAJOR_VERSION")).unwrap();
    sandbox.write("future/CMakeCache.txt", cache.replace(version, "CMAKE_CACHE_MAJOR_VERSION:INTERNAL=9"));
    sandbox.run("sdfg-launch cmake --build future");
    sandbox.expect_sentence("are not known");
}

#[test]
fn no_more_commands_run_at_once_than_asked_for() {
    need!("cmake");
    let mut sandbox =
        Sandbox::with_lists("project(p C)\nforeach(n a b c d e)\nadd_library(${n} OBJECT main.c)\nendforeach()");
    let counter = "touch $HOME/running/$$; sleep 0.3; ls $HOME/running | wc -l >> $HOME/counts; rm $HOME/running/$$";
    sandbox.set("SDFG_TEST_COMPILER", "count");
    let launcher = sandbox.script("count", &format!("{counter}\nexec \"$@\""));
    fs::create_dir(sandbox.home().join("running")).unwrap();
    sandbox.run(&format!("cmake -S src -B build -DCMAKE_C_COMPILER_LAUNCHER={launcher}"));
    sandbox.run("sdfg-launch cmake --build build -j 3");
    sandbox.expect_sentence("built directly");
    let most = sandbox.read("../counts").lines().map(|count| count.parse::<u32>().unwrap()).max().unwrap();
    assert!((2..=3).contains(&most), "{most}");
    let objects = files_below(&sandbox.root).into_keys().filter(|path| path.ends_with("main.c.o"));
    assert_eq!(objects.count(), 5);
}

/// Three programs from one generator, and a fourth whose flags cannot be guessed.
#[test]
fn a_generated_source_is_compiled_while_cmake_configures() {
    need!("cmake");
    let sandbox = Sandbox::with_lists(
        "project(p C)\nadd_executable(${NAME} ${SOURCES}/${NAME}.c)\n\
         if(NAME STREQUAL odd)\ntarget_compile_definitions(odd PRIVATE ODD)\nendif()",
    );
    let compiles_of = |name: &str| {
        let events = sandbox.events().into_iter().filter(|event| event.source.ends_with(&format!("/{name}.c")));
        Vec::from_iter(events.map(|event| matches!(event.outcome, sdfg_launch::journal::Outcome::Hit(_))))
    };
    let has_idle_core = std::thread::available_parallelism().unwrap().get() > 1;
    for (name, is_guessed) in [("first", false), ("second", false), ("third", has_idle_core), ("odd", has_idle_core)] {
        let text = format!("#include <stdio.h>\nint main(void) {{\n#ifndef ODD\nputs(\"{name}\");\n#endif\n}}\n");
        sandbox.write(format!("{name}/{name}.c"), text);
        sandbox.run(&format!("sdfg-launch cmake -S src -B {name}/build -DNAME={name} -DSOURCES=$W/{name}"));
        crate::sandbox::wait_until("the guessed compile", || compiles_of(name).len() == usize::from(is_guessed));
        assert!(files_below(&sandbox.root.join(name)).keys().all(|path| path.extension().is_none_or(|end| end != "o")));
        sandbox.run(&format!("sdfg-launch cmake --build {name}/build"));
        assert_eq!(compiles_of(name).pop(), Some(is_guessed && name != "odd"), "{name}");
        assert_eq!(sandbox.run(&format!("$W/{name}/build/{name}")).trim(), name.replace("odd", ""));
    }
}

#[test]
fn a_script_named_cmake_runs_for_the_build_too() {
    let cmake = need!("cmake");
    let mut sandbox = Sandbox::with_lists("project(p C)\nadd_executable(main main.c)");
    sandbox.write("src/main.c", "#include <site.h>\nint main(void) { return 0; }\n");
    let headers = sandbox.write("site/site.h", "").with_file_name("");
    sandbox.use_tool(&sandbox.script("cmake", &format!("CPATH={} exec {cmake} \"$@\"", headers.display())));
    sandbox.run("sdfg-launch cmake -S src -B build");
    sandbox.run("sdfg-launch cmake --build build");
    sandbox.expect_sentence("is not the CMake that made the tree");
}

#[test]
fn a_build_with_an_unknown_program_is_left_to_make() {
    let (_, mpicc) = (need!("cmake"), need!("mpicc"));
    let sandbox = Sandbox::with_lists("project(p C)\ninclude(more.cmake)\nadd_library(main STATIC main.c)");
    let note = "echo \"level $MAKELEVEL\" >&2";
    let [cc, ar] = ["cc", "ar"].map(|tool| sandbox.script(tool, &format!("{note}; exec /usr/bin/{tool} \"$@\"")));
    for (more, sentence) in [
        (format!("set(CMAKE_C_COMPILER {cc})"), "cc is no compiler"),
        (format!("set(CMAKE_AR {ar})"), "ar is no compiler"),
        ("set(CMAKE_C_COMPILER_LAUNCHER env)".into(), "env is no compiler"),
        (format!("string(APPEND CMAKE_C_COMPILE_OBJECT \" && {cc} --version\")"), "several programs"),
        (format!("set(CMAKE_C_COMPILER {mpicc})"), "built directly"),
    ] {
        sandbox.write("src/more.cmake", more);
        sandbox.run("rm -rf build");
        sandbox.run("sdfg-launch cmake -S src -B build");
        sandbox.build("");
        sandbox.expect_sentence(sentence);
    }
}
