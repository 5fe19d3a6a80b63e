#ifndef SDFG_STAND_IN_STDDEF
#define SDFG_STAND_IN_STDDEF
#if (__cplusplus >= 201703L || CUDART_VERSION < 13000) && __has_include(<cuda/std/cstddef>)
#include <cuda/std/cstddef>
#endif
// libcu++'s is not a constant expression.
#undef offsetof
#define offsetof(type, member) ((::size_t)__INTADDR__(&((type*)0)->member))
namespace std {
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}
#endif
