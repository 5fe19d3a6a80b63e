# Switches sdfg-launch on for a project's C, C++, CUDA and HIP sources, if it is installed.
# Include this file before the first target:
#
#   include(cmake/SdfgLaunch.cmake)
#
# -DUSE_SDFG_LAUNCH=OFF switches it off, and -DSDFG_LAUNCH_PROGRAM=PATH names a copy that is not on PATH.
# A language that has a launcher already keeps it.

option(USE_SDFG_LAUNCH "Compile through sdfg-launch if it is installed" ON)

if(USE_SDFG_LAUNCH)
  find_program(SDFG_LAUNCH_PROGRAM sdfg-launch NO_CMAKE_FIND_ROOT_PATH DOC "The sdfg-launch compiler launcher")
  mark_as_advanced(SDFG_LAUNCH_PROGRAM)
  if(SDFG_LAUNCH_PROGRAM)
    foreach(_sdfg_language IN ITEMS C CXX CUDA HIP)
      set(_sdfg_setting CMAKE_${_sdfg_language}_COMPILER_LAUNCHER)
      # CMake reads the environment variable only when it enables the language, which may be later.
      if(NOT ${_sdfg_setting} AND NOT DEFINED ENV{${_sdfg_setting}})
        set(${_sdfg_setting} "${SDFG_LAUNCH_PROGRAM}")
      endif()
    endforeach()
    unset(_sdfg_setting)
  else()
    message(STATUS "sdfg-launch was not found; compiling without it")
  endif()
endif()
