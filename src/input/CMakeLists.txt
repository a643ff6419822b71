cnnbench_library(input USES cnnbench_formats)
target_link_libraries(cnnbench_input PRIVATE JPEG::JPEG PNG::PNG hwy::hwy)
cnnbench_limit_instruction_sets(cnnbench_input PRIVATE)
