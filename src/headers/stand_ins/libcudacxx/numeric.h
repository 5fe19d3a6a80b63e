#pragma once
#include <type_traits>
#include <cuda/std/numeric>
namespace std {
using __cu::iota, __cu::accumulate, __cu::reduce, __cu::transform_reduce, __cu::inner_product,
    __cu::adjacent_difference, __cu::partial_sum, __cu::inclusive_scan, __cu::exclusive_scan,
    __cu::transform_inclusive_scan, __cu::transform_exclusive_scan, __cu::gcd, __cu::lcm, __cu::midpoint;
}
