cnnbench_test(api USES cnnbench_shared cnnbench_base)
add_dependencies(api_test cnnbench)
target_compile_definitions(api_test PRIVATE CNNBENCH_PROGRAM="$<TARGET_FILE:cnnbench>")

add_test(NAME Package.BuildsAndRunsTheExampleFromAMovedInstallation
  COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR} -DEXAMPLE=${PROJECT_SOURCE_DIR}/examples/api
    -DSCRATCH=${CMAKE_CURRENT_BINARY_DIR}/scratch -DGENERATOR=${CMAKE_GENERATOR} -DMAKE=${CMAKE_MAKE_PROGRAM}
    -DCOMPILER=${CMAKE_CXX_COMPILER} -DFLAGS=${CMAKE_CXX_FLAGS} -P ${CMAKE_CURRENT_SOURCE_DIR}/package_test.cmake)
set_tests_properties(Package.BuildsAndRunsTheExampleFromAMovedInstallation PROPERTIES TIMEOUT ${CNNBENCH_TEST_SECONDS})
