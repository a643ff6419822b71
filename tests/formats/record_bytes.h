#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "formats/record.h"

// Builds TFRecords and tf.train.Examples. Records may be concatenated into a file, and features into an
// Example.

namespace cnnbench::formats {

template <typename Number>
std::string little_endian(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

inline std::string with_checksum(const std::string& bytes) {
  return bytes + little_endian(masked_crc32c(bytes));
}

inline std::string tfrecord(const std::string& data) {
  return with_checksum(little_endian<uint64_t>(data.size())) + with_checksum(data);
}

inline std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) {
    bytes += static_cast<char>(value | 0x80);
  }
  return bytes + static_cast<char>(value);
}

inline std::string bytes_field(int number, std::string_view payload) {
  return varint(number * 8 + 2) + varint(payload.size()) + std::string(payload);
}

inline std::string feature(std::string_view name, int kind, std::string_view list) {
  return bytes_field(1, bytes_field(1, bytes_field(1, name) + bytes_field(2, bytes_field(kind, list))));
}

inline std::string strings_feature(std::string_view name, const std::vector<std::string>& values) {
  std::string list;
  for (const std::string& value : values) {
    list += bytes_field(1, value);
  }
  return feature(name, 1, list);
}

inline std::string floats_feature(std::string_view name, const std::vector<float>& values,
                                  bool packed = true) {
  std::string list;
  for (const float value : values) {
    list += (packed ? "" : "\x0D") + little_endian(value);
  }
  return feature(name, 2, packed ? bytes_field(1, list) : list);
}

inline std::string integers_feature(std::string_view name, const std::vector<int64_t>& values,
                                    bool packed = true) {
  std::string list;
  for (const int64_t value : values) {
    list += (packed ? "" : "\x08") + varint(value);
  }
  return feature(name, 3, packed ? bytes_field(1, list) : list);
}

}  // namespace cnnbench::formats
