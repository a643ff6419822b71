cnnbench_test(training SOURCES self_check_test.cpp trainer_test.cpp USES cnnbench_training)
