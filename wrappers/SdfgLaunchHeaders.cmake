# Bundles a CUDA source with its headers at build time, for NVRTC. Needs CMake 3.20.
#
#   sdfg_launch_headers(<target> SOURCE <file> [NAME <name>] [FLATTEN] [CUDA <version>]
#                       [AT_RUN_TIME <header>...]
#                       [INCLUDE_DIRECTORIES <dir>...] [DEFINITIONS <macro>...] [OPTIONS <NVRTC option>...])
#
# The sources of <target> can then include "<name>.nvrtc.h", which fills the namespace <name>.
# <name> defaults to the source's name without its extension. Call it in the folder that made <target>.

include_guard(GLOBAL)
cmake_policy(PUSH)
cmake_policy(VERSION 3.20...4.0)

function(sdfg_launch_headers target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "FLATTEN" "SOURCE;NAME;CUDA"
                        "AT_RUN_TIME;INCLUDE_DIRECTORIES;DEFINITIONS;OPTIONS")
  if(NOT DEFINED arg_SOURCE OR DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "sdfg_launch_headers: expected SOURCE <file>, and no stray words: ${ARGN}")
  endif()
  find_program(SDFG_LAUNCH sdfg-launch REQUIRED)
  cmake_path(ABSOLUTE_PATH arg_SOURCE NORMALIZE)
  if(NOT DEFINED arg_NAME)
    cmake_path(GET arg_SOURCE STEM stem)
    string(MAKE_C_IDENTIFIER "${stem}" arg_NAME)
  endif()

  list(TRANSFORM arg_AT_RUN_TIME PREPEND --at-run-time=)
  set(options ${arg_OPTIONS} ${arg_AT_RUN_TIME})
  if(NOT DEFINED arg_CUDA)
    set(arg_CUDA "${CUDAToolkit_VERSION}")
    # The toolkit that the project found need not be on PATH.
    if(CUDAToolkit_INCLUDE_DIRS AND NOT arg_OPTIONS MATCHES "--toolkit")
      list(GET CUDAToolkit_INCLUDE_DIRS 0 toolkit)
      list(APPEND options "--toolkit=${toolkit}")
    endif()
  endif()
  foreach(folder IN LISTS arg_INCLUDE_DIRECTORIES)
    if(NOT folder MATCHES "^\\$<")
      cmake_path(ABSOLUTE_PATH folder NORMALIZE)
    endif()
    # A generator expression can give a list, or nothing.
    list(APPEND options "$<$<NOT:$<STREQUAL:${folder},>>:-I$<JOIN:${folder},$<SEMICOLON>-I>>")
  endforeach()
  list(TRANSFORM arg_DEFINITIONS PREPEND -D)
  if(arg_CUDA)
    list(APPEND options "--cuda=${arg_CUDA}")
  endif()
  if(arg_FLATTEN)
    list(APPEND options --flatten)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.nvrtc")
  set(output "${folder}/${arg_NAME}.nvrtc.h")
  file(MAKE_DIRECTORY "${folder}")
  add_custom_command(
    OUTPUT "${output}"
    COMMAND "${SDFG_LAUNCH}" headers "${arg_SOURCE}" "${options}" ${arg_DEFINITIONS}
            --cpp --name "${arg_NAME}" --output "${output}" --depfile "${output}.d"
    DEPENDS "${arg_SOURCE}"
    DEPFILE "${output}.d"
    COMMENT "Bundling ${arg_NAME} for NVRTC"
    COMMAND_EXPAND_LISTS VERBATIM)
  target_sources(${target} PRIVATE "${output}")
  target_include_directories(${target} PRIVATE "${folder}")
endfunction()

cmake_policy(POP)
