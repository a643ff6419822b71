if(NOT TARGET cnnbench_tensorflow_module OR NOT EXISTS "${CNNBENCH_LIBTENSORFLOW}")
  cnnbench_skip_tests(TensorFlowRuns.All "they need the tensorflow module, and a file in CNNBENCH_LIBTENSORFLOW")
  return()
endif()

cnnbench_test(tensorflow_runs USES cnnbench_formats nlohmann_json::nlohmann_json)
add_dependencies(tensorflow_runs_test cnnbench cnnbench_tensorflow_module)
target_compile_definitions(tensorflow_runs_test PRIVATE CNNBENCH_PROGRAM="$<TARGET_FILE:cnnbench>")
