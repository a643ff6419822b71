cnnbench_test(base SOURCES base_test.cpp resources_test.cpp USES cnnbench_base)
