cnnbench_test(run USES cnnbench_run)
