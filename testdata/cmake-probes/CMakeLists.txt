# Probes of every kind, and code that tells a first configure from a second.
cmake_minimum_required(VERSION 3.17)
project(probes C CXX)

message(STATUS "before its option: '${FEATURE}'")
option(FEATURE "" ON)
message(STATUS "default prefix: ${CMAKE_INSTALL_PREFIX_INITIALIZED_TO_DEFAULT}")

include(CheckIncludeFile)
include(CheckTypeSize)
check_include_file(no_such_header.h HAVE_NOTHING)
check_type_size(long SIZEOF_LONG)

# CMake reads the library names from this probe's verbose link output.
find_package(OpenMP REQUIRED COMPONENTS CXX)

try_compile(OLD_SIGNATURE ${CMAKE_BINARY_DIR}/old ${CMAKE_SOURCE_DIR}/main.c)
message(STATUS "results: '${HAVE_NOTHING}' ${SIZEOF_LONG} ${OLD_SIGNATURE} ${OpenMP_CXX_LIB_NAMES}")
add_executable(main main.c)
