cnnbench_test(flags USES cnnbench_flags)
