#pragma once
#include <utility>
#include <cuda/std/optional>
namespace std {
using __cu::optional, __cu::make_optional, __cu::nullopt, __cu::nullopt_t, __cu::swap;
}
