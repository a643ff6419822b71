cnnbench_library(graph USES cnnbench_base)
