# cmake -DBUILD=FOLDER -P check_optimization.cmake
# Fails unless every unit of the product is compiled with -O3; optimization.cmake has the reason. The tests run it, and
# so does each installation, and therefore each package.

cmake_minimum_required(VERSION 3.25)

# CMake writes each unit's "directory", "command" and "file" on a line of its own. string(JSON) would take seconds.
file(STRINGS "${BUILD}/compile_commands.json" commands REGEX "^ *\"command\":" ENCODING UTF-8)
# An object's path starts with its folder under Ninja, and with CMakeFiles under Make. Its target's name is in both.
list(FILTER commands INCLUDE REGEX " -o ([^ ]*/)?CMakeFiles/cnnbench(_[a-z_]+)?[.]dir/")
list(FILTER commands EXCLUDE REGEX "CMAKE_INTDIR=[^ ]*Debug")
if(NOT commands)
  message(FATAL_ERROR "${BUILD}/compile_commands.json lists no unit of cnnbench. Configure with Ninja or Make.")
endif()

set(faults "")
foreach(command IN LISTS commands)
  set(level "no -O option")
  if(command MATCHES ".* (-O[0-9a-z]*) ") # the last one counts
    set(level ${CMAKE_MATCH_1})
  endif()
  if(NOT level STREQUAL "-O3")
    string(REGEX MATCH " -o ([^ ]+)" object "${command}")
    string(APPEND faults "  ${CMAKE_MATCH_1}: ${level}\n")
  endif()
endforeach()
if(faults)
  message(FATAL_ERROR "These units are not compiled with -O3:\n${faults}"
    "Remove the option that overrides it. For a debugger, use -DCMAKE_BUILD_TYPE=Debug.")
endif()
