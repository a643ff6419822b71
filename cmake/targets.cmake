# No -march flag belongs here: one binary must run on every machine, so kernels pick their
# instruction set at run time.
function(cnnbench_set_options target)
  target_include_directories(${target} PUBLIC ${PROJECT_SOURCE_DIR}/src)
  # Designated initializers that leave fields at their defaults are how this project passes options.
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers)
  # g++ takes the sources of a unit for headers.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  set_target_properties(${target} PROPERTIES COMPILE_WARNING_AS_ERROR ${CNNBENCH_WERROR})
endfunction()

# Highway compiles each SIMD kernel once for each target. These stay: the compiler's baseline, AVX2, AVX-512, NEON,
# and AVX-512 with bf16. The others add nothing, or have vectors of no fixed size, which a tile cannot hold.
# Every library needs the same set: Highway's inline dispatch depends on it, and the linker keeps one copy.
function(cnnbench_limit_instruction_sets target scope)
  target_compile_definitions(${target} ${scope}
    "HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4|((HWY_AVX3-1)&~HWY_AVX3_ZEN4)|HWY_ALL_SVE|HWY_NEON_BF16|HWY_RVV)")
endfunction()

# Most of a compiler's time goes to the same library headers and templates in every file, so a folder's sources
# form one unit, and their local names must differ. Highway includes a file in simd/ once for each instruction
# set, the JPEG decoder's speed rests on what is inlined, and each model names its own parts: those stay apart.
function(cnnbench_join_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD_MODE GROUP)
  foreach(source IN LISTS ARGN)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME group)
    if(NOT group MATCHES "^(simd|jpeg|models)$")
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP "${group}")
    endif()
  endforeach()
endfunction()

# Sets `result` to the sources below this folder, and adds the folders in it that build themselves.
function(cnnbench_own_sources result)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB inner_lists CONFIGURE_DEPENDS */CMakeLists.txt)
  foreach(inner_list IN LISTS inner_lists)
    cmake_path(GET inner_list PARENT_PATH folder)
    file(GLOB_RECURSE inner_sources ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${inner_sources} "")
    add_subdirectory(${folder})
  endforeach()
  set(${result} ${sources} PARENT_SCOPE)
endfunction()

# Gives the ID that base/module.h describes to all that links `library`. It is a file of its own, so that an edit to a
# source compiles only that one line more.
function(cnnbench_add_build_id library)
  set(root ${PROJECT_SOURCE_DIR})
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${root}
    ${root}/src/*.cpp ${root}/src/*.cu ${root}/src/*.h ${root}/src/CMakeLists.txt ${root}/cmake/*.cmake)
  list(FILTER files EXCLUDE REGEX "/[.]") # editors' lock files, and macOS's "._" files in a tarball
  list(APPEND files CMakeLists.txt)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/build_id.cpp)
  file(CONFIGURE OUTPUT ${output}.list CONTENT "@files@" @ONLY)
  list(TRANSFORM files PREPEND ${root}/)

  # Only the options that change the layout of types or the runtime: the others hold paths that differ among builds.
  string(TOUPPER "${CMAKE_BUILD_TYPE}" type)
  string(REGEX MATCHALL " -(D_GLIBCXX|D_LIBCPP|stdlib|fsanitize=|fabi-|fpack-|fshort-|mabi|m32|mx32)[^ ]*" options
    " ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_FLAGS_${type}}")
  string(REGEX MATCH "^[0-9]+" major "${CMAKE_CXX_COMPILER_VERSION}")
  string(JOIN "" abi "${CMAKE_SYSTEM_PROCESSOR} ${CMAKE_CXX_COMPILER_ID} ${major}" ${options})

  add_custom_command(OUTPUT ${output}.stamp BYPRODUCTS ${output} DEPENDS ${output}.list ${files}
    COMMAND ${CMAKE_COMMAND} -DSOURCES=${root} -DLIST=${output}.list -DABI=${abi} -DOUTPUT=${output}
            -P ${root}/cmake/build_id.cmake
    VERBATIM)
  target_sources(${library} PRIVATE ${output}.stamp ${output})
  set_source_files_properties(${output} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  # No code of a module refers to it.
  target_link_options(${library} INTERFACE LINKER:--undefined=cnnbench_build_id)
endfunction()

# cnnbench_module(NAME SOURCES ... USES ...) declares cnnbench_NAME_module, which the program loads on demand.
function(cnnbench_module name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;USES")
  set(target cnnbench_${name}_module)
  add_library(${target} MODULE ${arg_SOURCES})
  set_target_properties(${target} PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
  target_link_libraries(${target} PRIVATE ${arg_USES})
  target_link_options(${target} PRIVATE LINKER:--no-undefined LINKER:--exclude-libs,ALL)
  cnnbench_set_options(${target})
  # CMake would pad a separate build RPATH with an empty entry, which is the working directory.
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name}
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/modules INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS ${target} DESTINATION ${CMAKE_INSTALL_LIBDIR}/cnnbench COMPONENT ${name})
endfunction()

# cnnbench_library(NAME USES ...) declares cnnbench_NAME: every source below this folder but a main.cpp
# and those of modules, whose folders have a CMakeLists.txt of their own.
function(cnnbench_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  cnnbench_own_sources(sources)
  list(FILTER sources EXCLUDE REGEX "/main[.]cpp$")
  add_library(cnnbench_${name} STATIC ${sources})
  cnnbench_join_by_folder(cnnbench_${name} ${sources})
  target_link_libraries(cnnbench_${name} PUBLIC ${arg_USES})
  cnnbench_set_options(cnnbench_${name})
endfunction()

# cnnbench_test(NAME USES ...) declares NAME_test, the GoogleTest program of one folder.
function(cnnbench_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "USES")
  cnnbench_own_sources(sources)
  add_executable(${name}_test ${sources})
  cnnbench_join_by_folder(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE ${arg_USES} GTest::gmock_main)
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
  # Optimizing GoogleTest's macros takes longer than it saves.
  target_compile_options(${name}_test PRIVATE -O0)
  cnnbench_set_options(${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT ${CNNBENCH_TEST_SECONDS})
endfunction()

# cnnbench_skip_tests(NAME REASON) stands in for tests that cannot be built here. ctest lists it as skipped.
function(cnnbench_skip_tests name reason)
  message(STATUS "The tests ${name} will be skipped: ${reason}")
  add_test(NAME ${name} COMMAND ${CMAKE_COMMAND} -E echo "Skipped: ${reason}")
  set_tests_properties(${name} PROPERTIES SKIP_REGULAR_EXPRESSION "Skipped: ")
endfunction()
