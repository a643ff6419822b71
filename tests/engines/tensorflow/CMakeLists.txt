if(NOT TARGET cnnbench_tensorflow_module OR NOT EXISTS "${CNNBENCH_LIBTENSORFLOW}")
  cnnbench_skip_tests(TensorFlowEngine.All "it needs the tensorflow module and libtensorflow")
  return()
endif()

add_executable(tensorflow_test tensorflow_test.cpp ../cases.cpp ../generic_cases.cpp ../window_cases.cpp ../harness.cpp)
target_link_libraries(tensorflow_test PRIVATE cnnbench_engines GTest::gmock_main)
target_include_directories(tensorflow_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(tensorflow_test PRIVATE -O0)
cnnbench_set_options(tensorflow_test)
add_dependencies(tensorflow_test cnnbench_tensorflow_module)
# Beside the other test programs, from where modules are found.
set_target_properties(tensorflow_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/engines)
gtest_discover_tests(tensorflow_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT ${CNNBENCH_TEST_SECONDS})
