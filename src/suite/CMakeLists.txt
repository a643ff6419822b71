cnnbench_library(suite USES cnnbench_results cnnbench_run)
target_link_libraries(cnnbench_suite PRIVATE JPEG::JPEG nlohmann_json::nlohmann_json tomlplusplus::tomlplusplus)
