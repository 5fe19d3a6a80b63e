"""Small programs on the standard library, Eigen and GLM, for the differential run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    name: str
    headers: list[str]
    flags: list[str]
    types: list[str]
    """Each body is compiled once for each of `types`, which it knows as T."""
    bodies: list[str]


LIBRARIES = [
    Library(
        "containers",
        ["algorithm", "deque", "list", "map", "numeric", "set", "unordered_map", "vector"],
        ["-std=c++17"],
        ["int", "double", "unsigned char", "long long", "float", "short"],
        [
            "T f(std::vector<T> v) { std::sort(v.begin(), v.end()); return v.front(); }",
            "T f(std::map<T, T>& m, T k) { return m[k] += k; }",
            "bool f(std::unordered_map<T, int>& m, T k) { return m.emplace(k, 1).second; }",
            "T f(const std::deque<T>& d) { return std::accumulate(d.begin(), d.end(), T{}); }",
            "void f(std::list<T>& l) { l.sort(); l.unique(); }",
            "static std::set<T> all{1, 2, 3}; bool f(T x) { return all.count(x); }",
            "void f(std::vector<T>& v) { v.erase(std::remove_if(v.begin(), v.end(), [](T x) { return x > 2; })); }",
            "T f(int i) { switch (i) { case 0: return 3; case 1: return 9; case 2: return 4; } return 7; }",
        ],
    ),
    Library(
        "text",
        ["cassert", "cmath", "cstdio", "iomanip", "iostream", "sstream", "stdexcept", "string"],
        ["-std=c++14"],
        ["int", "float", "long", "unsigned", "double", "short"],
        [
            "std::string f(T x) { std::ostringstream s; s << std::setw(4) << x; return s.str(); }",
            'void f(T x) { std::cout << "x = " << x << std::endl; }',
            "T f(const std::string& s) { T x{}; std::istringstream(s) >> x; return x; }",
            "T f(T x) { assert(x > 0); return std::sqrt(x); }",
            "void f(T x) { if (x) throw std::runtime_error(std::to_string(x) + __FILE__); }",
            'int f(T x) { int unused; return std::printf("%d %f", __LINE__, double(x)); }',
            "struct Base { virtual ~Base(); virtual T get() const { return 1; } }; Base::~Base() = default;",
        ],
    ),
    Library(
        "utilities",
        ["atomic", "chrono", "functional", "memory", "mutex", "optional", "tuple", "variant"],
        ["-std=c++17", "-pthread"],
        ["int", "short", "unsigned long", "char", "long long", "unsigned"],
        [
            "std::shared_ptr<T> f(T x) { return std::make_shared<T>(x); }",
            "std::function<T()> f(T x) { return [x] { return x; }; }",
            "T f(std::atomic<T>& a) { return a.fetch_add(2); }",
            "double f(std::variant<T, double> v) { return std::visit([](auto x) { return double(x); }, v); }",
            "T f() { static std::mutex m; std::lock_guard<std::mutex> hold(m); thread_local T n; return ++n; }",
            "auto f(T n) { return std::chrono::steady_clock::now() + std::chrono::seconds(n); }",
            "T f(std::optional<std::tuple<T, T>> o) { auto [a, b] = o.value(); return a + b; }",
        ],
    ),
    Library(
        "eigen",
        ["Eigen/Core", "Eigen/Geometry"],
        ["-isystem", "/usr/include/eigen3"],
        ["float", "double"],
        [
            "T f(Eigen::Matrix<T, 3, 1> a, Eigen::Matrix<T, 3, 1> b) { return a.cross(b).norm(); }",
            "T f(const Eigen::Matrix<T, 2, 2>& m) { return (m * m).trace(); }",
            "T f(const Eigen::Array<T, -1, 1>& a) { return a.abs().maxCoeff(); }",
            "Eigen::Quaternion<T> f(Eigen::Quaternion<T> q) { return q * q.conjugate(); }",
            "void f(T* p, int n) { Eigen::Map<Eigen::Matrix<T, -1, 1>>(p, n).setOnes(); }",
            "T f(const Eigen::Matrix<T, 3, 3>& m) { return m.determinant(); }",
        ],
    ),
    Library(
        "eigen-as-own",
        ["Eigen/Core"],
        ["-I/usr/include/eigen3"],
        ["float", "double"],
        [
            "T f(const Eigen::Matrix<T, 4, 1>& v) { return v.dot(v); }",
            "T f(const Eigen::Matrix<T, -1, -1>& m) { return m.sum(); }",
        ],
    ),
    Library(
        "glm",
        ["glm/glm.hpp", "glm/gtc/matrix_transform.hpp", "glm/gtc/quaternion.hpp"],
        [],
        ["float", "double"],
        [
            "T f(glm::vec<3, T> a, glm::vec<3, T> b) { return glm::length(glm::cross(a, b)); }",
            "glm::mat<4, 4, T> f(glm::mat<4, 4, T> m) { return glm::inverse(m); }",
            "glm::mat<4, 4, T> f(T a) { return glm::perspective(a, T(1), T(0.1), T(9)); }",
            "glm::qua<T> f(glm::qua<T> p, glm::qua<T> q) { return glm::slerp(p, q, T(0.5)); }",
            "glm::vec<2, T> f(glm::vec<2, T> v) { return glm::smoothstep(T(0), T(1), v); }",
            "glm::mat<4, 4, T> f(glm::vec<3, T> e) { return glm::lookAt(e, -e, glm::vec<3, T>(0, 1, 0)); }",
            "T f(glm::mat<3, 3, T> m) { return glm::determinant(glm::transpose(m)); }",
            "glm::vec<3, T> f(glm::vec<3, T> v) { return glm::reflect(v, glm::normalize(v)); }",
        ],
    ),
]


def programs() -> Iterator[tuple[str, str, list[str]]]:
    """Each program's file name, text and flags. Optimised and unoptimised ones alternate."""
    for library in LIBRARIES:
        includes = "".join(f"#include <{header}>\n" for header in library.headers)
        for b, body in enumerate(library.bodies):
            for t, type_name in enumerate(library.types):
                text = f"{includes}\nusing T = {type_name};\n{body}\n"
                yield f"{library.name}-{b}-{t}.cpp", text, [*library.flags, "-O2" if t % 2 else "-O0"]
