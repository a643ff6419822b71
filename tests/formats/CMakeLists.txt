cnnbench_test(formats
  SOURCES records_test.cpp safetensors_test.cpp
  USES cnnbench_formats)
