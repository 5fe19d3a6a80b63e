#ifndef SDFG_STAND_IN_STDINT
#define SDFG_STAND_IN_STDINT
#define SDFG_INTEGERS(name, type) \
    typedef signed type name; \
    typedef unsigned type u##name; \
    namespace std { using ::name; using ::u##name; }
SDFG_INTEGERS(int8_t, char)
SDFG_INTEGERS(int16_t, short)
SDFG_INTEGERS(int32_t, int)
SDFG_INTEGERS(int64_t, long long)
SDFG_INTEGERS(int_least8_t, char)
SDFG_INTEGERS(int_least16_t, short)
SDFG_INTEGERS(int_least32_t, int)
SDFG_INTEGERS(int_least64_t, long long)
SDFG_INTEGERS(int_fast8_t, char)
SDFG_INTEGERS(int_fast16_t, short)
SDFG_INTEGERS(int_fast32_t, int)
SDFG_INTEGERS(int_fast64_t, long long)
SDFG_INTEGERS(intptr_t, long long)
SDFG_INTEGERS(intmax_t, long long)
#undef SDFG_INTEGERS
#if (__cplusplus >= 201703L || CUDART_VERSION < 13000) && __has_include(<cuda/std/cstdint>)
#include <cuda/std/cstdint>
#endif
#ifndef INT8_MAX
#define INT8_MIN (-INT8_MAX - 1)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT8_C(value) value
#define UINT8_C(value) value
#define INT16_MIN (-INT16_MAX - 1)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT16_C(value) value
#define UINT16_C(value) value
#define INT32_MIN (-INT32_MAX - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT32_C(value) value
#define UINT32_C(value) value##U
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX 9223372036854775807LL
#define UINT64_MAX 18446744073709551615ULL
#define INT64_C(value) value##LL
#define UINT64_C(value) value##ULL
#endif
#ifndef SIZE_MAX
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX
#endif
#endif
