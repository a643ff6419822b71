cnnbench_library(base
  SOURCES arena.cpp files.cpp format.cpp random.cpp resources.cpp shape.cpp tensor.cpp text.cpp thread_pool.cpp
  USES Threads::Threads)
