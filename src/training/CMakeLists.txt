cnnbench_library(training
  SOURCES logit_scores.cpp self_check.cpp step_graph.cpp trainer.cpp weights.cpp
  USES cnnbench_engines cnnbench_formats cnnbench_input cnnbench_models)
