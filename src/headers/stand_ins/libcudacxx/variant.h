#pragma once
#include <utility>
#include <cuda/std/variant>
namespace std {
using __cu::variant, __cu::monostate, __cu::visit, __cu::holds_alternative, __cu::get, __cu::get_if, __cu::swap,
    __cu::variant_size, __cu::variant_size_v, __cu::variant_alternative, __cu::variant_alternative_t,
    __cu::variant_npos;
}
