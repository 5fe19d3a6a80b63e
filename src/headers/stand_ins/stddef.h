#ifndef SDFG_STAND_IN_STDDEF
#define SDFG_STAND_IN_STDDEF
#if __has_include(<cuda/std/cstddef>)
#include <cuda/std/cstddef>
#endif
#ifndef offsetof
#define offsetof(type, member) ((::size_t)__INTADDR__(&((type*)0)->member))
#endif
namespace std {
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}
#endif
