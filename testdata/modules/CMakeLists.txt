cmake_minimum_required(VERSION 3.28)
project(greet CXX)
set(CMAKE_CXX_STANDARD 23)

# CMake's own support for `import std` needs a key that changes with each release, so the module is built here.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.modules.json
                OUTPUT_VARIABLE list OUTPUT_STRIP_TRAILING_WHITESPACE)
file(READ ${list} modules)
string(JSON source GET ${modules} modules 0 source-path)
cmake_path(GET list PARENT_PATH folder)
file(REAL_PATH ${source} source BASE_DIRECTORY ${folder})
cmake_path(GET source PARENT_PATH folder)
add_library(std OBJECT)
target_sources(std PUBLIC FILE_SET CXX_MODULES BASE_DIRS ${folder} FILES ${source})
target_compile_options(std PRIVATE -w)

add_executable(greet main.cpp greeting.cpp)
target_sources(greet PRIVATE FILE_SET CXX_MODULES FILES greeting.cppm names.cppm)
target_link_libraries(greet std)
