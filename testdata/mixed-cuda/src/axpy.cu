#include "axpy.h"
#ifdef __CUDA_ARCH__
#include "fused.cuh"
#endif

__global__ void axpy_kernel(float a, float x, float *y) {
#ifdef __CUDA_ARCH__
  *y = fused(a, x, *y);
#endif
}

const char *backend() { return BACKEND; }

float axpy(float a, float x, float y) {
  float *shared = nullptr;
  if (cudaMallocManaged(&shared, sizeof y) != cudaSuccess) return a * x + y;
  *shared = y;
  axpy_kernel<<<1, 1>>>(a, x, shared);
  cudaDeviceSynchronize();
  y = *shared;
  cudaFree(shared);
  return y;
}
