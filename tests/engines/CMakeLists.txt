cnnbench_test(engines
  SOURCES agreement_test.cpp cases.cpp gradient_test.cpp harness.cpp program_test.cpp
  USES cnnbench_engines)
