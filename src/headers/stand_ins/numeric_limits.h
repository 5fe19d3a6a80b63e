// This does not come from libcu++: libraries specialize it, and CUDA 13's takes NVRTC a second to parse.
#ifndef SDFG_STAND_IN_NUMERIC_LIMITS
#define SDFG_STAND_IN_NUMERIC_LIMITS
#include <cfloat>
#define SDFG_VALUE(name, value) __device__ static constexpr T name() noexcept { return value; }
namespace std {
enum float_denorm_style { denorm_indeterminate = -1, denorm_absent, denorm_present };
enum float_round_style {
    round_indeterminate = -1, round_toward_zero, round_to_nearest, round_toward_infinity, round_toward_neg_infinity
};

struct __no_limits {
    static constexpr bool is_specialized = false, is_integer = false, is_exact = false, is_signed = false;
    static constexpr bool is_iec559 = false, is_bounded = false, is_modulo = false, traps = false;
    static constexpr bool has_infinity = false, has_quiet_NaN = false, has_signaling_NaN = false;
    static constexpr bool has_denorm_loss = false, tinyness_before = false;
    static constexpr int radix = 0, digits = 0, digits10 = 0, max_digits10 = 0;
    static constexpr int min_exponent = 0, max_exponent = 0, min_exponent10 = 0, max_exponent10 = 0;
    static constexpr float_denorm_style has_denorm = denorm_absent;
    static constexpr float_round_style round_style = round_toward_zero;
};
// It has no functions, so that the max or epsilon of an unknown type is an error and not a silent zero.
template <class T> struct numeric_limits : __no_limits {};
template <class T> struct numeric_limits<const T> : numeric_limits<T> {};
template <class T> struct numeric_limits<volatile T> : numeric_limits<T> {};
template <class T> struct numeric_limits<const volatile T> : numeric_limits<T> {};

template <class T, int Bits = 8 * sizeof(T)> struct __integer_limits : __no_limits {
    static constexpr bool is_specialized = true, is_integer = true, is_exact = true, is_signed = T(-1) < T(1);
    static constexpr bool is_bounded = true, is_modulo = !is_signed && Bits > 1;
    static constexpr int radix = 2, digits = Bits - is_signed, digits10 = digits * 301 / 1000;
    SDFG_VALUE(max, T(~0ULL >> (64 - digits)))
    SDFG_VALUE(min, T(is_signed ? ~0ULL << (Bits - 1) : 0))
    SDFG_VALUE(lowest, min())
    SDFG_VALUE(epsilon, 0) SDFG_VALUE(round_error, 0) SDFG_VALUE(denorm_min, 0)
    SDFG_VALUE(infinity, 0) SDFG_VALUE(quiet_NaN, 0) SDFG_VALUE(signaling_NaN, 0)
};
template <> struct numeric_limits<bool> : __integer_limits<bool, 1> {};
template <> struct numeric_limits<char> : __integer_limits<char> {};
#define SDFG_INTEGERS(type) \
    template <> struct numeric_limits<signed type> : __integer_limits<signed type> {}; \
    template <> struct numeric_limits<unsigned type> : __integer_limits<unsigned type> {};
SDFG_INTEGERS(char) SDFG_INTEGERS(short) SDFG_INTEGERS(int) SDFG_INTEGERS(long) SDFG_INTEGERS(long long)

#define SDFG_FLOATING(type, P, signaling) \
    template <> struct numeric_limits<type> : __no_limits { \
        typedef type T; \
        static constexpr bool is_specialized = true, is_signed = true, is_iec559 = true, is_bounded = true; \
        static constexpr bool has_infinity = true, has_quiet_NaN = true, has_signaling_NaN = true; \
        static constexpr int radix = 2, digits = P##_MANT_DIG, digits10 = P##_DIG; \
        static constexpr int max_digits10 = 2 + digits * 301 / 1000; \
        static constexpr int min_exponent = P##_MIN_EXP, max_exponent = P##_MAX_EXP; \
        static constexpr int min_exponent10 = P##_MIN_10_EXP, max_exponent10 = P##_MAX_10_EXP; \
        static constexpr float_denorm_style has_denorm = denorm_present; \
        static constexpr float_round_style round_style = round_to_nearest; \
        SDFG_VALUE(min, P##_MIN) SDFG_VALUE(max, P##_MAX) SDFG_VALUE(lowest, -P##_MAX) \
        SDFG_VALUE(epsilon, P##_EPSILON) SDFG_VALUE(denorm_min, P##_TRUE_MIN) SDFG_VALUE(round_error, 0.5) \
        SDFG_VALUE(infinity, __builtin_bit_cast(float, 0x7f800000)) \
        SDFG_VALUE(quiet_NaN, __builtin_bit_cast(float, 0x7fc00000)) \
        SDFG_VALUE(signaling_NaN, __builtin_bit_cast(type, signaling)) \
    };
SDFG_FLOATING(float, FLT, 0x7fa00000) SDFG_FLOATING(double, DBL, 0x7ff4000000000000LL)
}
#undef SDFG_VALUE
#undef SDFG_INTEGERS
#undef SDFG_FLOATING
#endif
