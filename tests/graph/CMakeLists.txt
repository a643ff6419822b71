cnnbench_test(graph SOURCES graph_test.cpp memory_planner_test.cpp passes_test.cpp USES cnnbench_graph)
