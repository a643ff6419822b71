cnnbench_test(models SOURCES models_test.cpp USES cnnbench_models)
