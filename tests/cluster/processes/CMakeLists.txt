if(NOT TARGET cnnbench_grpc_module OR NOT TARGET cnnbench_mpi_module)
  cnnbench_skip_tests(Processes.All "they need the modules grpc and mpi")
  return()
endif()

add_executable(cluster_member member.cpp)
target_link_libraries(cluster_member PRIVATE cnnbench_cluster)
target_compile_options(cluster_member PRIVATE -O0)
cnnbench_set_options(cluster_member)

add_executable(processes_test processes_test.cpp)
target_link_libraries(processes_test PRIVATE cnnbench_cluster GTest::gmock_main)
target_include_directories(processes_test PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_compile_options(processes_test PRIVATE -O0)
cnnbench_set_options(processes_test)
add_dependencies(processes_test cluster_member cnnbench_grpc_module cnnbench_mpi_module)
gtest_discover_tests(processes_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT ${CNNBENCH_TEST_SECONDS})

# From there they find the modules.
set_target_properties(cluster_member processes_test PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/cluster)
