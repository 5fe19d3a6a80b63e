#pragma once
#include <utility>
#include <__hash>
#include <tuple>
#include <cuda/std/functional>
namespace std {
using __cu::plus, __cu::minus, __cu::multiplies, __cu::divides, __cu::modulus, __cu::negate, __cu::equal_to,
    __cu::not_equal_to, __cu::greater, __cu::less, __cu::greater_equal, __cu::less_equal, __cu::logical_and,
    __cu::logical_or, __cu::logical_not, __cu::bit_and, __cu::bit_or, __cu::bit_xor, __cu::bit_not, __cu::invoke,
    __cu::reference_wrapper, __cu::ref, __cu::cref, __cu::mem_fn, __cu::not_fn, __cu::bind_front, __cu::identity;
}
