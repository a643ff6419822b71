cnnbench_test(models USES cnnbench_models)
