cnnbench_test(measure
  SOURCES measure_test.cpp
  USES cnnbench_measure)
