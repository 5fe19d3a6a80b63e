#ifndef SDFG_STAND_IN_STDLIB
#define SDFG_STAND_IN_STDLIB
#include <cstddef>
namespace std {
using ::abs; using ::labs; using ::llabs;
using ::free; using ::malloc; using ::memcpy; using ::memset; using ::printf;
}
#endif
