#ifndef SDFG_STAND_IN_STDLIB
#define SDFG_STAND_IN_STDLIB
#include <cstddef>
#ifndef RAND_MAX
#define RAND_MAX 2147483647
#endif
namespace std {
using ::abs; using ::labs; using ::llabs;
using ::free; using ::malloc; using ::memcpy; using ::memset; using ::printf;
// A GPU lacks these, so they are only declared. As templates they give way to a kernel's own functions.
template <class = void> __device__ void* memmove(void*, const void*, size_t);
template <class = void> __device__ void* realloc(void*, size_t);
template <class = void> __device__ int rand();
}
#endif
