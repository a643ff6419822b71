cnnbench_library(formats
  SOURCES input_file.cpp safetensors.cpp
  USES cnnbench_base)
target_link_libraries(cnnbench_formats PRIVATE Crc32c::crc32c nlohmann_json::nlohmann_json)
