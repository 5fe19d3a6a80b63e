# Separable compilation, which adds a device link.
cmake_minimum_required(VERSION 3.18)
project(kernels CUDA)
add_library(kernels SHARED kernel.cu)
set_target_properties(kernels PROPERTIES CUDA_SEPARABLE_COMPILATION ON)
