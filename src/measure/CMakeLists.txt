cnnbench_library(measure
  SOURCES health.cpp machine.cpp statistics.cpp timing_loop.cpp
  USES cnnbench_base cnnbench_input cnnbench_training)
