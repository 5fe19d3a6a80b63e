#pragma once

const char *backend();
// Runs on the GPU if there is one, and else on the CPU.
float axpy(float a, float x, float y);
