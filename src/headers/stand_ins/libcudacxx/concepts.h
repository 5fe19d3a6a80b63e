#pragma once
#include <type_traits>
#include <cuda/std/concepts>
namespace std {
using __cu::same_as, __cu::derived_from, __cu::convertible_to, __cu::integral, __cu::signed_integral,
    __cu::unsigned_integral, __cu::floating_point, __cu::assignable_from, __cu::swappable, __cu::destructible,
    __cu::constructible_from, __cu::default_initializable, __cu::move_constructible, __cu::copy_constructible,
    __cu::equality_comparable, __cu::totally_ordered, __cu::movable, __cu::copyable, __cu::semiregular, __cu::regular,
    __cu::invocable, __cu::predicate;
}
