cnnbench_library(input USES cnnbench_formats)
target_link_libraries(cnnbench_input PRIVATE JPEG::JPEG)
