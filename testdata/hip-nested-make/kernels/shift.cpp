#include <hip/hip_runtime.h>

__global__ void shift(int *x) { *x += 1; }
