#pragma once
#include <type_traits>
#include <cuda/std/ratio>
namespace std {
using __cu::ratio, __cu::ratio_add, __cu::ratio_subtract, __cu::ratio_multiply, __cu::ratio_divide, __cu::ratio_equal,
    __cu::ratio_less, __cu::nano, __cu::micro, __cu::milli, __cu::kilo, __cu::mega, __cu::giga;
}
