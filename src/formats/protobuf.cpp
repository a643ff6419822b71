#include "formats/protobuf.h"

#include "base/format.h"
#include "formats/bytes.h"

namespace cnnbench {
namespace {

[[noreturn]] void fail(std::string_view cause) {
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
    fail("a field has the number 0");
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
  fail(formatted("field {} has wire type {}", field.number, tag & 7));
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
  fail("an integer is longer than ten bytes");
}

float WireReader::read_float() { return load_little_endian<float>(take(sizeof(float))); }

std::string_view WireReader::take(uint64_t count) {
  if (count > rest_.size()) {
    fail(formatted("a field needs {} more bytes, and {} are left", count, rest_.size()));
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

}  // namespace cnnbench
