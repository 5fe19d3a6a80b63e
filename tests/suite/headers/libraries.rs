//! The stand-ins, and the libraries that they let NVRTC compile.

use super::nvrtc::Nvrtc;
use super::{bundle, kernel};
use crate::sandbox::Sandbox;
use crate::{need, need_nvrtc};
use std::os::unix::fs::symlink;

fn includes(names: &str) -> String {
    names.split_whitespace().map(|name| format!("#include <{name}>\n")).collect()
}

/// A source that makes each claim about the standard library, and that the host's library agrees with.
#[track_caller]
fn claiming(compiler: &str, sandbox: &Sandbox, start: &str, claims: &[&str]) -> String {
    let claims: String = claims.iter().map(|claim| format!("static_assert({claim}, \"\");\n")).collect();
    let source = format!("{start}\nusing namespace std;\n{claims}");
    sandbox.write("host.cpp", &source);
    sandbox.run(&format!("{compiler} -std=c++20 -fsyntax-only -D__device__= host.cpp"));
    source
}

#[test]
fn a_glm_kernel_compiles_in_one_call_to_the_same_ptx() {
    let [new, old] = need_nvrtc!();
    let (glm_0_9, glm_1) = (need!("/usr/include/glm"), need!("libraries/include/glm"));
    for (nvrtc, glm, choice) in [(&new, &glm_0_9, ""), (&old, &glm_1, "--at-run-time unused.h"), (&new, &glm_1, "")] {
        let sandbox = nvrtc.sandbox();
        let body = "__global__ void k(glm::vec4* p, glm::mat4 m) { *p = glm::normalize(glm::inverse(m) * *p); }";
        sandbox.write("k.cu", includes("glm/glm.hpp glm/ext.hpp") + body);
        symlink(glm, sandbox.root.join("glm")).unwrap();
        let options = "-std=c++17 -arch=compute_80 -default-device -I$W";
        let made = bundle(&sandbox, &format!("k.cu {options} {choice}"));
        assert_eq!(made["headers"].to_string().contains("\"name\":\"cuda/std/type_traits\""), !choice.is_empty());
        for header in made["headers"].as_array().unwrap().iter().filter(|header| header["path"].is_null()) {
            sandbox.write(format!("std/{}", header["name"].as_str().unwrap()), header["content"].as_str().unwrap());
        }
        let on_disk = format!("{options} -I$W/std -I{0} -I{0}/cccl", nvrtc.include);
        assert_eq!(nvrtc.agree(&sandbox, "k.cu", &on_disk), sandbox.run(&nvrtc.line(&sandbox, &made, "")));
    }
}

#[test]
fn an_eigen_kernel_compiles_and_computes() {
    let [new, old] = need_nvrtc!();
    let source = "#include <Eigen/Dense>\nusing namespace Eigen;\n\
                  __global__ void k(double* out, Vector3f* p, Quaternionf q, Vector2cf* c) {\n\
                  *out = (Vector3d(7, 110, 130).asDiagonal().toDenseMatrix().determinant() + Vector3d(9, 3, 4).tail<2>().norm());\n\
                  *p = (q * p[1].cross(p[2])).array().exp().max(1.f); *c = c[1] * std::sqrt(c[2].dot(c[3])); }";
    for (nvrtc, eigen) in [(old, need!("/usr/include/eigen3")), (new, need!("libraries/include/eigen3"))] {
        let sandbox = nvrtc.sandbox();
        sandbox.write("k.cu", source);
        let ptx = nvrtc.bundled(&sandbox, &format!("k.cu -I{eigen} -arch=sm_80 -default-device -DNDEBUG"));
        let folded = 100105_f64.to_bits().to_string();
        assert!(ptx.contains(&folded) && !ptx.contains(".extern"), "{ptx}");
    }
}

#[test]
fn the_stand_ins_mix_with_the_toolkits_library_in_either_order() {
    let standard = includes("cstdint climits cfloat cstddef");
    let toolkits = standard.replace('<', "<cuda/std/");
    for nvrtc in need_nvrtc!() {
        let sandbox = nvrtc.sandbox();
        for [first, second] in [[&standard, &toolkits], [&toolkits, &standard]] {
            sandbox.write("k.cu", format!("{first}{second}") + &kernel("std::int64_t(SIZE_MAX / INT_MAX) + FLT_DIG"));
            nvrtc.silently(&sandbox, "k.cu");
        }
    }
}

#[test]
fn the_stand_ins_say_what_the_standard_library_says() {
    let compiler = need!("g++");
    let names = "algorithm cassert cfloat climits cmath cstddef cstdint cstdio cstdlib cstring limits type_traits utility \
                 initializer_list new stdint.h stddef.h math.h functional string sstream stdexcept vector";
    let declarations = "struct S { char a; int b; };\nenum class E : short {};\nstruct Named { std::string name; };\n\
                        inline __device__ std::string describe(std::ostream& out, const std::vector<int>&) {\n\
                        std::ostringstream text; out << 1 << std::endl; return text.str() + std::to_string(1); }\n\
                        namespace std { template <> struct hash<S> {}; template <> struct numeric_limits<E> {};\n\
                        template <> struct common_type<S, E> { typedef int type; }; }";
    let claims = [
        "sizeof(int8_t) == 1 && sizeof(std::uint16_t) == 2 && sizeof(int64_t) == 8 && INT64_MAX > UINT32_MAX",
        "INT32_MIN == INT_MIN && UINT64_MAX == ULLONG_MAX && UINT32_C(1) << 31 > 0 && CHAR_MIN == numeric_limits<char>::min()",
        "numeric_limits<int>::min() == INT_MIN && numeric_limits<unsigned char>::max() == 255 && numeric_limits<bool>::max()",
        "numeric_limits<long>::lowest() == LONG_MIN && numeric_limits<size_t>::max() == SIZE_MAX && !numeric_limits<bool>::is_signed",
        "numeric_limits<int>::digits10 == 9 && numeric_limits<unsigned long>::digits10 == 19",
        "numeric_limits<float>::max_digits10 == 9 && numeric_limits<double>::max_digits10 == 17",
        "numeric_limits<float>::round_style == round_to_nearest && numeric_limits<float>::min_exponent10 == -37",
        "numeric_limits<unsigned>::is_modulo && !numeric_limits<bool>::is_modulo && !numeric_limits<S>::is_specialized",
        "numeric_limits<float>::epsilon() == 1.f / (1 << 23) && 1 + DBL_EPSILON > 1 && 1 + DBL_EPSILON / 2 == 1",
        "numeric_limits<double>::infinity() > DBL_MAX && INFINITY > FLT_MAX && FLT_MIN / (1 << 23) == FLT_TRUE_MIN",
        "is_signed<float>::value && is_unsigned<bool>::value && !is_signed<S>::value && !is_unsigned<S>::value",
        "is_same<decay<const int(&)[2]>::type, const int*>::value && is_same<remove_pointer<int* const>::type, int>::value",
        "is_same<make_unsigned<const long>::type, const unsigned long>::value && is_convertible<int, double>::value",
        "is_integral<const char>::value && is_class<S>::value && !is_const<const int*>::value && is_reference<S&&>::value",
        "offsetof(S, b) == 4 && std::max(1, 2) == 2 && make_pair(1, 2.0).second == 2",
        "is_same<common_type_t<char, const float&, int>, float>::value && is_same<common_type_t<S, E>, int>::value",
        "is_same<underlying_type_t<E>, short>::value && is_same<make_index_sequence<3>, index_sequence<0, 1, 2>>::value",
        "multiplies<int>()(6, 7) == 42 && minus<>()(3, 0.5) == 2.5 && less<int>()(1, 2) && negate<int>()(1) == -1",
        "is_same<make_unsigned_t<const E>, const unsigned short>::value && true_type()()",
        "sizeof(Named) == 32 && is_base_of<exception, out_of_range>::value",
    ];
    let source = claiming(&compiler, &Sandbox::new(), &(includes(names) + declarations), &claims);
    let value = "std::sqrt(float(*out)) + std::isnan(NAN) + std::abs(*out) + sqrt(2.f) + move(*out)";
    for nvrtc in need_nvrtc!() {
        let sandbox = nvrtc.sandbox();
        sandbox.write("k.cu", source.clone() + &kernel(value));
        for options in ["-std=c++11", "-std=c++20 --small-stand-ins", "-std=c++20"] {
            nvrtc.silently(&sandbox, &format!("k.cu {options}"));
        }
        assert!(sandbox.fails("sdfg-launch headers k.cu --no-stand-ins").contains("cannot find algorithm"));
    }
}

#[test]
fn libcudacxx_is_left_out_where_nothing_needs_it() {
    let [_, nvrtc] = need_nvrtc!();
    let sandbox = nvrtc.sandbox();
    let cases = [
        ("std::is_same<std::uint8_t, T> a = std::sqrt(1); // std::is_final", "", false),
        ("#if 0\nstd::is_final<T> a;\n#endif", "", false),
        ("std::is_final<T> a;", "--small-stand-ins", false),
        ("#if 1\nstd ::\n is_final<T> a;\n#endif", "", true),
        ("using namespace std;", "", true),
        ("#define TRAIT(name) std::name", "", true),
        ("#define TRAIT(name) std::less ## name", "", true),
        ("#if __has_include(<tuple>)\n#endif", "", true),
        ("", "-DTRAIT=std::is_final", true),
        ("", "--at-run-time kernel.cu", true),
    ];
    for (code, options, is_needed) in cases {
        sandbox.write("k.cu", includes("cstdint type_traits") + code);
        let listed = sandbox.run(&format!("sdfg-launch headers k.cu {options}"));
        assert_eq!(listed.contains("cuda/std/type_traits"), is_needed, "{code} {options}");
    }
}

#[test]
fn libcudacxx_stands_behind_the_standard_names() {
    let compiler = need!("g++");
    let names = "cmath algorithm array atomic bit complex concepts functional iterator memory numeric optional ratio span \
                 tuple type_traits utility variant";
    let sum = "__device__ constexpr int sum() { std::array<int, 3> a{}, b{}; std::iota(a.begin(), a.end(), 4);\n\
               std::move(a.begin(), a.end(), b.begin()); std::reverse(b.begin(), b.end());\n\
               auto [x, y] = std::make_tuple(b[0], std::get<2>(b)); std::swap(x, y); return 10 * x + y; }";
    let claims = [
        "sum() == 46 && tuple_size_v<pair<int, int>> == 2 && is_same_v<tuple_element_t<1, tuple<int, char>>, char>",
        "is_same_v<iterator_traits<const int*>::value_type, int> && is_base_of_v<true_type, is_final<true_type>> == false",
        "optional<int>(3).value_or(0) == 3 && get<char>(variant<int, char>('a')) == 'a' && popcount(7u) == 3",
        "is_same_v<decltype(std::abs(complex<float>())), float> && is_same_v<decltype(std::abs(1)), int>",
        "is_same_v<decltype(std::pow(complex<float>(), 2.f)), complex<float>> && gcd(12, 18) == 6",
    ];
    let source = claiming(&compiler, &Sandbox::new(), &(includes(names) + sum), &claims);
    let [new, old] = need_nvrtc!();
    let newest = Nvrtc::new(need!("nvrtc/nvidia/cu13/lib/libnvrtc.so.13"));
    for (nvrtc, standard) in [(old, 17), (new, 20), (newest, 23)] {
        let sandbox = nvrtc.sandbox();
        sandbox.write("k.cu", &source);
        nvrtc.silently(&sandbox, &format!("k.cu -arch=compute_80 -std=c++{standard}"));
        assert!(sandbox.fails("sdfg-launch headers k.cu -std=c++14").contains("array; its stand-in is libcu++"));
    }
}
