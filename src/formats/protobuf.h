#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/shape.h"

namespace cnnbench::formats {

// Just enough of the wire format of protocol buffers. The library itself must stay out of this program:
// libtensorflow crashes in a process that holds a second copy.

enum class WireType : uint8_t { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };

struct WireField {
  int64_t number = 0;
  WireType type = WireType::kVarint;
  // Still encoded, and without a kBytes field's length. So one element of a list and a packed run of them
  // are read by the same loop.
  std::string_view payload;
};

// Consumes a message from the front. Borrows the bytes, and throws a FormatError if they are malformed.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  bool at_end() const { return rest_.empty(); }

  // Nothing at the end of the message.
  std::optional<WireField> next_field();
  // The payload of the next string or nested message with this number. Other fields are skipped.
  std::optional<std::string_view> next_bytes_field(int64_t number);

  uint64_t read_varint();
  float read_float();
  std::string_view take(uint64_t count);  // bytes

 private:
  std::string_view rest_;
};

// The last value of a varint field. One that is left out is 0.
int64_t integer_field(std::string_view message, int number);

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

// TensorFlow's TensorShapeProto.

WireWriter shape_message(const Shape& shape);
// Throws a FormatError. The sizes are as the message gives them: any may be negative or huge.
Shape parse_shape_message(std::string_view message);

// Any bytes as a quoted string of protobuf's text form.
inline std::string text_proto_string(std::string_view bytes) {
  std::string text = "\"";
  for (const char byte : bytes) {
    const auto code = static_cast<unsigned char>(byte);
    const bool plain = code >= ' ' && code <= '~' && byte != '"' && byte != '\\';
    const auto octal = [&](int shift) { return static_cast<char>('0' + (code >> shift & 7)); };
    if (plain) {
      text += byte;
    } else {
      text += {'\\', octal(6), octal(3), octal(0)};
    }
  }
  return text + '"';
}

}  // namespace cnnbench::formats
