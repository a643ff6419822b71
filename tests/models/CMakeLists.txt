cnnbench_test(models USES cnnbench_training)
target_compile_definitions(models_test PRIVATE
  CNNBENCH_EXAMPLE_MODEL="${PROJECT_SOURCE_DIR}/examples/small_network.txt")
