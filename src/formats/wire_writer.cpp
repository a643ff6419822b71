#include "formats/wire_writer.h"

#include <bit>

namespace cnnbench {

WireWriter& WireWriter::add_integer(int number, int64_t value) {
  append_tag(number, WireType::kVarint);
  append_varint(static_cast<uint64_t>(value));
  return *this;
}

WireWriter& WireWriter::add_fixed32(int number, uint32_t value) {
  append_tag(number, WireType::kFixed32);
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  return *this;
}

WireWriter& WireWriter::add_float(int number, float value) {
  return add_fixed32(number, std::bit_cast<uint32_t>(value));
}

WireWriter& WireWriter::add_double(int number, double value) {
  append_tag(number, WireType::kFixed64);
  bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  return *this;
}

WireWriter& WireWriter::add_doubles(int number, std::span<const double> values) {
  return add_bytes(number, {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
}

WireWriter& WireWriter::add_bytes(int number, std::string_view value) {
  append_tag(number, WireType::kBytes);
  append_varint(value.size());
  bytes_ += value;
  return *this;
}

void WireWriter::append_tag(int number, WireType type) {
  append_varint(static_cast<uint64_t>(number) << 3 | static_cast<uint64_t>(type));
}

void WireWriter::append_varint(uint64_t value) {
  for (; value >= 0x80; value >>= 7) {
    bytes_ += static_cast<char>(value | 0x80);
  }
  bytes_ += static_cast<char>(value);
}

}  // namespace cnnbench
