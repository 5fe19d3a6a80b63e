#pragma once

__device__ inline float fused(float a, float x, float y) { return __fmaf_rn(a, x, y); }
