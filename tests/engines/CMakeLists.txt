cnnbench_test(engines USES cnnbench_engines)
