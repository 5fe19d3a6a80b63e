#pragma once
#include <__hash>
#include <utility>
#define SDFG_BINARY(name, Result, op) \
    template <class T = void> struct name { \
        __device__ constexpr Result operator()(const T& a, const T& b) const { return a op b; } \
    }; \
    template <> struct name<void> { \
        template <class A, class B> \
        __device__ constexpr auto operator()(const A& a, const B& b) const -> decltype(a op b) { return a op b; } \
    };
#define SDFG_UNARY(name, Result, op) \
    template <class T = void> struct name { \
        __device__ constexpr Result operator()(const T& a) const { return op a; } \
    }; \
    template <> struct name<void> { \
        template <class A> __device__ constexpr auto operator()(const A& a) const -> decltype(op a) { return op a; } \
    };
namespace std {
SDFG_BINARY(plus, T, +) SDFG_BINARY(minus, T, -) SDFG_BINARY(multiplies, T, *) SDFG_BINARY(divides, T, /)
SDFG_BINARY(modulus, T, %) SDFG_BINARY(bit_and, T, &) SDFG_BINARY(bit_or, T, |) SDFG_BINARY(bit_xor, T, ^)
SDFG_BINARY(equal_to, bool, ==) SDFG_BINARY(not_equal_to, bool, !=) SDFG_BINARY(less, bool, <)
SDFG_BINARY(greater, bool, >) SDFG_BINARY(less_equal, bool, <=) SDFG_BINARY(greater_equal, bool, >=)
SDFG_BINARY(logical_and, bool, &&) SDFG_BINARY(logical_or, bool, ||)
SDFG_UNARY(negate, T, -) SDFG_UNARY(bit_not, T, ~) SDFG_UNARY(logical_not, bool, !)
}
#undef SDFG_BINARY
#undef SDFG_UNARY
