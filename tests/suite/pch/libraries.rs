//! Popular libraries keep their PCH.

use super::held;
use crate::need;
use crate::outputs::strip_debug_info;
use crate::sandbox::Sandbox;

/// The PCH is checked on the first source, and the second uses more of it.
fn assert_precompiled(start: &str, includes: &str, edit: &str) {
    let mut t = Sandbox::new();
    t.set("SDFG_LAUNCH_PCH", "eager");
    let line = format!("{start} -g -Wall -Wextra -c a.cpp");
    t.write("a.cpp", format!("{includes}\nint first;\n"));
    t.run(&format!("sdfg-launch {line}"));
    t.write("a.cpp", format!("{includes}\n{edit}\n"));
    let step = if start.contains("clang") { t.compile_with(&line, strip_debug_info) } else { t.compile(&line) };
    assert_eq!(held(&t, &step), includes.replace('\n', "; "), "{start}");
}

#[test]
fn fmt_keeps_its_pch() {
    let folder = need!("libraries/include/fmt/format.h").replace("/fmt/format.h", "");
    for cc in ["g++".into(), need!("gcc/bin/g++"), need!("clang/bin/clang++")] {
        // gcc optimises a part of fmt in any build, and passes a view of a string there in two pieces.
        let edit = "std::string show(double x) { return fmt::format(\"{:.2} of {}\", x / 3, \"all\"); }\n\
                    int order(fmt::string_view a, fmt::string_view b) { return a < b; }";
        assert_precompiled(&format!("{cc} -I{folder}"), "#include <fmt/format.h>", edit);
    }
}

#[test]
fn eigen_keeps_its_pch() {
    let edit = "double length(const Eigen::Vector3d &v) { return v.norm() / 3; }";
    let [old, new] = [need!("/usr/include/eigen3"), need!("libraries/include/eigen3")];
    assert_precompiled(&format!("g++ -O1 -fno-var-tracking -I{old}"), "#include <Eigen/Core>", edit);
    assert_precompiled(&format!("{} -I{new}", need!("gcc/bin/g++")), "#include <Eigen/Core>", edit);
}
