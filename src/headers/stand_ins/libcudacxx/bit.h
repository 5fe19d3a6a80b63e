#pragma once
#include <type_traits>
#include <cuda/std/bit>
namespace std {
using __cu::has_single_bit, __cu::bit_ceil, __cu::bit_floor, __cu::bit_width, __cu::rotl, __cu::rotr, __cu::countl_zero,
    __cu::countl_one, __cu::countr_zero, __cu::countr_one, __cu::popcount;
#if CCCL_VERSION >= 2007000
using __cu::bit_cast;
#endif
}
