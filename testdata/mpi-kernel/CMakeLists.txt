# Plain C++ to CMake, as a Kokkos project is: its kernel compiles only if the C++ compiler is nvcc_wrapper.
cmake_minimum_required(VERSION 3.18)
project(mpi_kernel LANGUAGES CXX)

add_executable(mpi_kernel main.cpp)
target_compile_features(mpi_kernel PRIVATE cxx_std_17)
target_compile_definitions(mpi_kernel PRIVATE GREETING="hello, world" OMPI_SKIP_MPICXX)
target_compile_options(mpi_kernel PRIVATE -arch=sm_80 -extended-lambda -Wall)
target_link_options(mpi_kernel PRIVATE -arch=sm_80)
