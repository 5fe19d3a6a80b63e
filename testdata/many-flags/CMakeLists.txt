# Probes for a wide range of flags, and builds the same two sources with each set that passes.
cmake_minimum_required(VERSION 3.18)
project(many_flags C CXX)
include(CheckCXXCompilerFlag)
set(CMAKE_TRY_COMPILE_TARGET_TYPE STATIC_LIBRARY)

set(flag_sets
    "-O0 -g3 -fno-inline -fno-omit-frame-pointer"
    "-O3 -march=native -ffast-math -funroll-loops -ftree-vectorize"
    "-Os -ffunction-sections -fdata-sections -fvisibility=hidden -fno-plt"
    "-O2 -g -gsplit-dwarf -gz"
    "-O2 -fstack-protector-strong -fstack-clash-protection -Wp,-D_FORTIFY_SOURCE=2 -Wa,--noexecstack"
    "-O1 -fsanitize=address,undefined -fno-sanitize-recover=all"
    "-fsanitize=thread"
    "--coverage -frandom-seed=1"
    "-O2 -flto -frandom-seed=1"
    "-flto=thin"
    "-fstack-usage"
    "-fopenmp -pthread -pipe"
    "-Wall -Wextra -Wpedantic -Wshadow -Wconversion -fdiagnostics-color=always"
    "-g -ffile-prefix-map=${CMAKE_SOURCE_DIR}=. -frecord-gcc-switches"
    "-O2 --param=max-inline-insns-auto=20 -fno-semantic-interposition -fPIC"
    "-include stddef.h -idirafter ${CMAKE_BINARY_DIR} -UNDEBUG"
    "-Wthread-safety"
    "/showIncludes"
    "-fno-such-flag")

set(number 0)
foreach(flags IN LISTS flag_sets)
  math(EXPR number "${number} + 1")
  check_cxx_compiler_flag("${flags}" takes_${number})
  if(takes_${number})
    add_library(set_${number} OBJECT sum.c words.cpp)
    target_compile_options(set_${number} PRIVATE "SHELL:${flags}")
  endif()
endforeach()
