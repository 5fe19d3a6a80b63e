#pragma once
#include <utility>
#include <iterator>
#include <cuda/std/array>
namespace std {
using __cu::array, __cu::to_array, __cu::get, __cu::swap;
}
