cnnbench_library(graph
  SOURCES
    autodiff.cpp builder.cpp graph.cpp memory_planner.cpp op.cpp rate_schedule.cpp window.cpp
    ops/batch_norm.cpp ops/convolution.cpp ops/dense.cpp ops/elementwise.cpp ops/loss.cpp ops/pooling.cpp
    ops/rules.cpp ops/update.cpp
    passes/batch_norm.cpp passes/dead_nodes.cpp passes/epilogues.cpp passes/uses.cpp
  USES cnnbench_base)
