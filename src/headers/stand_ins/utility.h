#ifndef SDFG_STAND_IN_UTILITY
#define SDFG_STAND_IN_UTILITY
#include <type_traits>
// NVRTC has move and forward built in.
namespace std {
template <class T> __device__ void swap(T& a, T& b) {
    T held = static_cast<T&&>(a);
    a = static_cast<T&&>(b);
    b = static_cast<T&&>(held);
}
template <class A, class B> struct pair {
    A first;
    B second;
    __device__ constexpr pair() : first(), second() {}
    __device__ constexpr pair(const A& a, const B& b) : first(a), second(b) {}
};
template <class A, class B> __device__ constexpr pair<A, B> make_pair(A a, B b) { return pair<A, B>(a, b); }
}
#endif
