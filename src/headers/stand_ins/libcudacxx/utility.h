#pragma once
#include <type_traits>
#include <cuda/std/utility>
namespace std {
using __cu::pair, __cu::make_pair, __cu::get, __cu::swap, __cu::exchange, __cu::as_const, __cu::move_if_noexcept,
    __cu::integer_sequence, __cu::index_sequence, __cu::make_integer_sequence, __cu::make_index_sequence,
    __cu::index_sequence_for, __cu::piecewise_construct, __cu::piecewise_construct_t, __cu::in_place, __cu::in_place_t,
    __cu::in_place_type, __cu::in_place_type_t, __cu::in_place_index, __cu::in_place_index_t;
#if CCCL_VERSION >= 2008000
using __cu::cmp_equal, __cu::cmp_not_equal, __cu::cmp_less, __cu::cmp_greater, __cu::cmp_less_equal,
    __cu::cmp_greater_equal, __cu::in_range, __cu::to_underlying;
#endif

// libcu++ declares std::tuple_size and std::tuple_element itself. NVRTC has move and forward built in.
template <class T> constexpr size_t tuple_size_v = tuple_size<T>::value;
template <size_t I, class T> using tuple_element_t = typename tuple_element<I, T>::type;
}
