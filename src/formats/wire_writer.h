#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "formats/protobuf.h"

namespace cnnbench {

// Builds a protocol buffer, with the fields in the order that they are added.
class WireWriter {
 public:
  WireWriter& add_integer(int number, int64_t value);
  WireWriter& add_fixed32(int number, uint32_t value);
  WireWriter& add_float(int number, float value);
  WireWriter& add_double(int number, double value);
  WireWriter& add_doubles(int number, std::span<const double> values);  // packed
  WireWriter& add_bytes(int number, std::string_view value);
  WireWriter& add_message(int number, const WireWriter& message) { return add_bytes(number, message.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  void append_tag(int number, WireType type);
  void append_varint(uint64_t value);

  std::string bytes_;
};

}  // namespace cnnbench
