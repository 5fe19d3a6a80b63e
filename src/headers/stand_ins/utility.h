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

template <class T, T... Values> struct integer_sequence {
    typedef T value_type;
    __device__ static constexpr size_t size() noexcept { return sizeof...(Values); }
};
template <class T, size_t Left, T... Values> struct __count_up : __count_up<T, Left - 1, T(Left - 1), Values...> {};
template <class T, T... Values> struct __count_up<T, 0, Values...> { typedef integer_sequence<T, Values...> type; };
template <class T, T Count> using make_integer_sequence = typename __count_up<T, Count>::type;
template <size_t... Values> using index_sequence = integer_sequence<size_t, Values...>;
template <size_t Count> using make_index_sequence = make_integer_sequence<size_t, Count>;
template <class... T> using index_sequence_for = make_index_sequence<sizeof...(T)>;
}
#endif
