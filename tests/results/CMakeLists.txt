cnnbench_test(results USES cnnbench_results)
target_compile_definitions(results_test PRIVATE CNNBENCH_RESULTS_DATA="${CMAKE_CURRENT_SOURCE_DIR}/data")
