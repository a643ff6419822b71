#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Just enough of the wire format of protocol buffers. The library itself must stay out of this program:
// libtensorflow crashes in a process that holds a second copy.

namespace cnnbench {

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

}  // namespace cnnbench
