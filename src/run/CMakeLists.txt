cnnbench_library(run
  SOURCES benchmark.cpp input_choice.cpp memory_check.cpp
  USES cnnbench_engines cnnbench_input cnnbench_models cnnbench_report cnnbench_training)
