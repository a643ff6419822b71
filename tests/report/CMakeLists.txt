cnnbench_test(report
  SOURCES report_test.cpp
  USES cnnbench_report)
