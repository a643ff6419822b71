cnnbench_library(report USES cnnbench_measure)
target_link_libraries(cnnbench_report PUBLIC nlohmann_json::nlohmann_json PRIVATE JPEG::JPEG PNG::PNG ZLIB::ZLIB)
set_property(SOURCE version.cpp PROPERTY COMPILE_DEFINITIONS
  CNNBENCH_VERSION="${PROJECT_VERSION}"
  CNNBENCH_COMPILER="${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}"
  CNNBENCH_HIGHWAY="${hwy_VERSION}")

set(CNNBENCH_REVISION "" CACHE STRING "For a copy of the sources without .git: their commit, or COMMIT-modified")
# A file of its own, so that a new commit compiles nothing else.
set(revision ${CMAKE_CURRENT_BINARY_DIR}/revision.cpp)
add_custom_command(OUTPUT ${revision}.stamp BYPRODUCTS ${revision} DEPFILE ${revision}.d
  COMMAND ${CMAKE_COMMAND} -DSOURCES=${PROJECT_SOURCE_DIR} -DOUTPUT=${revision} -DREVISION=${CNNBENCH_REVISION}
          -P ${CMAKE_CURRENT_SOURCE_DIR}/revision.cmake
  VERBATIM)
target_sources(cnnbench_report PRIVATE ${revision}.stamp ${revision})
set_source_files_properties(${revision} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
