cnnbench_library(api USES cnnbench_models)
# It runs once for each layer, or waits for the program.
target_compile_options(cnnbench_api PRIVATE -O0)
