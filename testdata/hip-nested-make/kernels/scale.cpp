#include <hip/hip_runtime.h>
#ifdef __HIP_DEVICE_COMPILE__
#include "factor.h"
#else
#define FACTOR 0
#endif

__global__ void scale(int *x) { *x *= FACTOR; }
