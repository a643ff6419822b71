cnnbench_test(graph USES cnnbench_graph)
