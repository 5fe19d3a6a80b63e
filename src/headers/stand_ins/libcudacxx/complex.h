#pragma once
#include <type_traits>
#include <cmath>
// libcu++ defines these two again, and CUDA 12.6's NAN does not even compile.
#undef INFINITY
#undef NAN
#include <cuda/std/cmath>
#undef INFINITY
#undef NAN
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#include <cuda/std/complex>
namespace std {
using __cu::complex, __cu::real, __cu::imag, __cu::arg, __cu::norm, __cu::conj, __cu::proj, __cu::polar;

// Importing these would also bring libcu++'s overloads for real numbers, which clash with NVRTC's own.
template <class T> constexpr bool __is_complex = false;
template <class T> constexpr bool __is_complex<complex<T>> = true;
#define SDFG_FORWARD(name) \
    template <class... T, enable_if_t<(__is_complex<T> || ...), int> = 0> \
    __device__ auto name(const T&... values) { return __cu::name(values...); }
SDFG_FORWARD(abs) SDFG_FORWARD(exp) SDFG_FORWARD(log) SDFG_FORWARD(log10) SDFG_FORWARD(sqrt) SDFG_FORWARD(pow)
SDFG_FORWARD(sin) SDFG_FORWARD(cos) SDFG_FORWARD(tan) SDFG_FORWARD(asin) SDFG_FORWARD(acos) SDFG_FORWARD(atan)
SDFG_FORWARD(sinh) SDFG_FORWARD(cosh) SDFG_FORWARD(tanh) SDFG_FORWARD(asinh) SDFG_FORWARD(acosh) SDFG_FORWARD(atanh)
#undef SDFG_FORWARD
}
