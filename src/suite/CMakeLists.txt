cnnbench_library(suite USES cnnbench_results cnnbench_run)
target_link_libraries(cnnbench_suite PRIVATE JPEG::JPEG nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
# It only waits for other processes, and optimizing the two parsers would take longer than they ever run.
target_compile_options(cnnbench_suite PRIVATE -O0)
