#pragma once
#include <utility>
#include <cuda/std/tuple>
namespace std {
using __cu::tuple, __cu::make_tuple, __cu::tie, __cu::forward_as_tuple, __cu::tuple_cat, __cu::ignore, __cu::apply,
    __cu::make_from_tuple, __cu::get, __cu::swap;
}
