cnnbench_library(base USES Threads::Threads)
