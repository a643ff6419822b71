cnnbench_test(report USES cnnbench_report)
