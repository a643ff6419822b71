cnnbench_library(input
  SOURCES dataset.cpp replay.cpp synthetic.cpp
  USES cnnbench_formats)
target_link_libraries(cnnbench_input PRIVATE JPEG::JPEG)
