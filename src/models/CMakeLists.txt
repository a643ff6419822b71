cnnbench_library(models SOURCES registry.cpp resnet.cpp trivial.cpp USES cnnbench_graph)
