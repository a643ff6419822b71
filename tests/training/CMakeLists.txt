cnnbench_test(training USES cnnbench_training)
