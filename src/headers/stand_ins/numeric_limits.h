#ifndef SDFG_STAND_IN_NUMERIC_LIMITS
#define SDFG_STAND_IN_NUMERIC_LIMITS
#include <cfloat>
#define SDFG_VALUE(name, value) __device__ static constexpr T name() noexcept { return value; }
namespace std {
template <class T> struct numeric_limits {
    static constexpr bool is_specialized = false, is_integer = false, is_signed = false, is_iec559 = false;
};
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};

template <class T, int Bits = 8 * sizeof(T)> struct __integer_limits {
    static constexpr bool is_specialized = true, is_integer = true, is_exact = true, is_signed = T(-1) < T(1);
    static constexpr bool is_iec559 = false, has_infinity = false, has_quiet_NaN = false;
    static constexpr int radix = 2, digits = Bits - is_signed, digits10 = digits * 301 / 1000;
    SDFG_VALUE(max, T(~0ULL >> (64 - digits)))
    SDFG_VALUE(min, T(is_signed ? ~0ULL << (Bits - 1) : 0))
    SDFG_VALUE(lowest, min())
    SDFG_VALUE(epsilon, 0)
    SDFG_VALUE(infinity, 0)
    SDFG_VALUE(quiet_NaN, 0)
};
template <> struct numeric_limits<bool> : __integer_limits<bool, 1> {};
template <> struct numeric_limits<char> : __integer_limits<char> {};
#define SDFG_INTEGERS(type) \
    template <> struct numeric_limits<signed type> : __integer_limits<signed type> {}; \
    template <> struct numeric_limits<unsigned type> : __integer_limits<unsigned type> {};
SDFG_INTEGERS(char) SDFG_INTEGERS(short) SDFG_INTEGERS(int) SDFG_INTEGERS(long) SDFG_INTEGERS(long long)

#define SDFG_FLOATING(type, P) \
    template <> struct numeric_limits<type> { \
        typedef type T; \
        static constexpr bool is_specialized = true, is_integer = false, is_exact = false, is_signed = true; \
        static constexpr bool is_iec559 = true, has_infinity = true, has_quiet_NaN = true; \
        static constexpr int radix = 2, digits = P##_MANT_DIG, digits10 = P##_DIG; \
        static constexpr int min_exponent = P##_MIN_EXP, max_exponent = P##_MAX_EXP; \
        SDFG_VALUE(min, P##_MIN) SDFG_VALUE(max, P##_MAX) SDFG_VALUE(lowest, -P##_MAX) \
        SDFG_VALUE(epsilon, P##_EPSILON) SDFG_VALUE(denorm_min, P##_TRUE_MIN) \
        SDFG_VALUE(infinity, __builtin_bit_cast(float, 0x7f800000)) \
        SDFG_VALUE(quiet_NaN, __builtin_bit_cast(float, 0x7fc00000)) \
    };
SDFG_FLOATING(float, FLT) SDFG_FLOATING(double, DBL)
}
#undef SDFG_VALUE
#undef SDFG_INTEGERS
#undef SDFG_FLOATING
#endif
