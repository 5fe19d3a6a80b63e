cmake_minimum_required(VERSION 3.18)
project(mixed LANGUAGES CXX CUDA)

add_library(axpy STATIC src/axpy.cu)
target_include_directories(axpy PUBLIC include)
target_compile_definitions(axpy PRIVATE BACKEND="cuda and c++")
set_target_properties(axpy PROPERTIES CUDA_ARCHITECTURES 80 CUDA_SEPARABLE_COMPILATION ON POSITION_INDEPENDENT_CODE ON
                                      CUDA_RESOLVE_DEVICE_SYMBOLS ON)

add_executable(mixed src/main.cpp)
target_link_libraries(mixed PRIVATE axpy)
