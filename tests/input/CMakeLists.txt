cnnbench_test(input
  SOURCES images_test.cpp sources_test.cpp
  USES cnnbench_input JPEG::JPEG)
