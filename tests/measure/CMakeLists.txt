cnnbench_test(measure USES cnnbench_measure)
