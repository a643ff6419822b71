cnnbench_test(base USES cnnbench_base)
