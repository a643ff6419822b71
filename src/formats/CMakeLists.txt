cnnbench_library(formats
  SOURCES example.cpp input_file.cpp protobuf.cpp safetensors.cpp tfrecord.cpp
  USES cnnbench_base)
target_link_libraries(cnnbench_formats PRIVATE Crc32c::crc32c nlohmann_json::nlohmann_json)
