cnnbench_library(formats USES cnnbench_base)
target_link_libraries(cnnbench_formats
  PRIVATE Crc32c::crc32c leveldb::leveldb nlohmann_json::nlohmann_json PNG::PNG ZLIB::ZLIB)
