cnnbench_library(models USES cnnbench_graph)
