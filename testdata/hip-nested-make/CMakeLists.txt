# Builds its kernels the way some HPC projects do: a copy of the sources, a Makefile, and hipcc from PATH.
cmake_minimum_required(VERSION 3.18)
project(nested LANGUAGES NONE)

add_custom_target(kernels ALL
  COMMAND ${CMAKE_COMMAND} -E copy_directory ${CMAKE_SOURCE_DIR}/kernels ${CMAKE_BINARY_DIR}/kernels
  COMMAND make -j -C ${CMAKE_BINARY_DIR}/kernels)
