cnnbench_library(flags USES cnnbench_run)
