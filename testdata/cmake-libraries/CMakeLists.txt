# A static library in a versioned shared library in a program, over three folders.
cmake_minimum_required(VERSION 3.17)
project(libraries C)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(${CMAKE_SOURCE_DIR})
add_library(side STATIC side.c)
add_subdirectory(app)
add_subdirectory(shapes)
