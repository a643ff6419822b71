cnnbench_test(run
  SOURCES memory_check_test.cpp
  USES cnnbench_run)
