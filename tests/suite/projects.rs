//! Unchanged projects, built by real build tools.

use crate::need;
use crate::sandbox::Sandbox;

/// Builds, cleans and builds again. Every compile of the second build must hit.
fn build_twice(t: &Sandbox, configure: &str) -> u64 {
    t.run(&format!(
        "cmake -B build -DCMAKE_C_COMPILER_LAUNCHER={0} -DCMAKE_CXX_COMPILER_LAUNCHER={0} {configure}",
        crate::sandbox::LAUNCHER
    ));
    t.run("sdfg-launch stats --zero");
    t.run("cmake --build build -j2");
    let compiles = ["hits", "misses"].map(|name| t.stats()[name].as_u64().unwrap()).iter().sum::<u64>();
    t.run("cmake --build build --target clean");
    t.run("sdfg-launch stats --zero");
    t.run("cmake --build build -j2");
    let stats = t.stats();
    assert!(stats["hits"] == compiles && stats["misses"] == 0 && stats["uncached"] == 0, "{stats}");
    assert!(!t.run("cmake --build build").contains("Building"), "a third build had work to do");
    compiles
}

#[test]
fn googletest_builds_with_ninja_and_make_and_its_samples_pass() {
    let source = need!("/usr/src/googletest");
    need!("ninja");
    let t = Sandbox::new();
    for generator in ["Ninja", "'Unix Makefiles'"] {
        assert!(
            build_twice(&t, &format!("-G {generator} -S {source} -Dgtest_build_samples=ON -DBUILD_GMOCK=OFF")) >= 15
        );
        (1..=10).for_each(|n| drop(t.run(&format!("build/googletest/sample{n}_unittest"))));
        std::fs::remove_dir_all(t.root.join("build")).unwrap();
    }
}

#[test]
fn cxx20_modules_build_correctly() {
    let clang = need!("clang++-16");
    let t = Sandbox::new();
    t.write("main.cpp", "import m;\nint main() { return value(); }\n");
    let recipes: [&[&str]; 2] = [
        &["g++ -std=c++20 -fmodules-ts -c m.cpp", "g++ -std=c++20 -fmodules-ts -c main.cpp"],
        &[
            &format!("{clang} -std=c++20 -x c++-module -fmodule-output=m.pcm -c m.cpp"),
            &format!("{clang} -std=c++20 -fprebuilt-module-path=. -c main.cpp"),
        ],
    ];
    for (recipe, value) in recipes.into_iter().flat_map(|recipe| [(recipe, 1), (recipe, 2)]) {
        t.write("m.cpp", format!("export module m;\nexport inline int value() {{ return {value}; }}\n"));
        recipe.iter().for_each(|line| drop(t.run(&format!("sdfg-launch {line}"))));
        t.run("g++ main.o m.o -o program");
        assert_eq!(t.output("./program").status.code(), Some(value));
    }
}

#[test]
fn a_project_s_own_pch_is_cached_with_no_extra_flags() {
    need!("ninja");
    for compiler in ["g++", "clang++"] {
        need!(compiler);
        let t = Sandbox::new();
        t.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(p CXX)\nadd_executable(p main.cpp)\ntarget_precompile_headers(p PRIVATE <vector> v.h)\n");
        t.write("main.cpp", "int main() { return std::vector<int>(V).size(); }\n");
        t.write("v.h", "#pragma once\n#define V 3\n");
        assert_eq!(build_twice(&t, &format!("-G Ninja -DCMAKE_CXX_COMPILER={compiler}")), 2);
        for (value, text) in [(4, "#pragma once\n#define V 4\n"), (3, "#pragma once\n#define V 3\n")] {
            std::thread::sleep(std::time::Duration::from_millis(1100));
            t.write("v.h", text);
            t.run("cmake --build build");
            assert_eq!(t.output("build/p").status.code(), Some(value));
        }
    }
}
