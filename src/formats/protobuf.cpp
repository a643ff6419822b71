#include "formats/protobuf.h"

#include <bit>
#include <utility>
#include <vector>

#include "base/text.h"
#include "formats/input_file.h"

namespace cnnbench::formats {
namespace {

[[noreturn]] void fail_to_parse(std::string_view cause) {
  throw FormatError(formatted("it is not a valid protocol buffer ({})", cause));
}

}  // namespace

std::optional<WireField> WireReader::next_field() {
  if (at_end()) {
    return std::nullopt;
  }
  const uint64_t tag = read_varint();
  WireField field{.number = static_cast<int64_t>(tag >> 3), .type = static_cast<WireType>(tag & 7)};
  if (field.number == 0) {
    fail_to_parse("a field has the number 0");
  }
  switch (field.type) {
    case WireType::kVarint:
      field.payload = rest_;
      read_varint();
      field.payload.remove_suffix(rest_.size());
      return field;
    case WireType::kFixed64:
      field.payload = take(8);
      return field;
    case WireType::kBytes:
      field.payload = take(read_varint());
      return field;
    case WireType::kFixed32:
      field.payload = take(4);
      return field;
  }
  fail_to_parse(formatted("field {} has wire type {}", field.number, tag & 7));
}

std::optional<std::string_view> WireReader::next_bytes_field(int64_t number) {
  while (const auto field = next_field()) {
    if (field->number == number && field->type == WireType::kBytes) {
      return field->payload;
    }
  }
  return std::nullopt;
}

uint64_t WireReader::read_varint() {
  uint64_t value = 0;
  for (int shift = 0; shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(take(1).front());
    value |= uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) {
      return value;
    }
  }
  fail_to_parse("an integer is longer than ten bytes");
}

float WireReader::read_float() { return load_little_endian<float>(take(sizeof(float))); }

std::string_view WireReader::take(uint64_t count) {
  if (count > rest_.size()) {
    fail_to_parse(formatted("a field needs {} more bytes, and {} are left", count, rest_.size()));
  }
  const std::string_view taken = rest_.substr(0, count);
  rest_.remove_prefix(count);
  return taken;
}

int64_t integer_field(std::string_view message, int number) {
  int64_t value = 0;
  for (WireReader reader(message); const auto field = reader.next_field();) {
    if (field->number == number && field->type == WireType::kVarint) {
      value = static_cast<int64_t>(WireReader(field->payload).read_varint());
    }
  }
  return value;
}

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

namespace {

constexpr int kDimension = 2;      // in a shape
constexpr int kDimensionSize = 1;  // in a dimension
constexpr size_t kMaxRank = 254;   // TensorFlow's own limit

}  // namespace

WireWriter shape_message(const Shape& shape) {
  WireWriter message;
  for (const int64_t size : shape.sizes()) {
    message.add_message(kDimension, WireWriter().add_integer(kDimensionSize, size));
  }
  return message;
}

Shape parse_shape_message(std::string_view message) {
  std::vector<int64_t> sizes;
  for (WireReader reader(message); const auto dimension = reader.next_bytes_field(kDimension);) {
    if (sizes.size() == kMaxRank) {
      throw FormatError(formatted("a tensor has over {} dimensions", kMaxRank));
    }
    sizes.push_back(integer_field(*dimension, kDimensionSize));
  }
  return Shape(std::move(sizes));
}

}  // namespace cnnbench::formats
