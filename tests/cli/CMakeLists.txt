cnnbench_test(cli USES cnnbench_cli JPEG::JPEG nlohmann_json::nlohmann_json)
add_dependencies(cli_test cnnbench)
target_compile_definitions(cli_test PRIVATE
  CNNBENCH_PROGRAM="$<TARGET_FILE:cnnbench>"
  CNNBENCH_RELEASED_FILES="${CMAKE_CURRENT_SOURCE_DIR}/released"
  CNNBENCH_FLAGS_PAGE="${PROJECT_SOURCE_DIR}/docs/flags.md")
