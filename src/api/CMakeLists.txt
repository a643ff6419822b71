cnnbench_library(api USES cnnbench_models)
