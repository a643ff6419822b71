#include "formats/python_strings.h"

#include <bit>
#include <charconv>
#include <cstdint>

#include "formats/bytes.h"

namespace cnnbench {
namespace {

[[noreturn]] void fail() { throw FormatError("a string in the pickle is malformed"); }

std::string_view take(std::string_view& rest, size_t count) {
  if (count > rest.size()) {
    fail();
  }
  const std::string_view taken = rest.substr(0, count);
  rest.remove_prefix(count);
  return taken;
}

uint32_t take_byte(std::string_view& rest) { return static_cast<uint8_t>(take(rest, 1).front()); }

uint32_t take_hexadecimal(std::string_view& rest, size_t digits) {
  const std::string_view text = take(rest, digits);
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number, 16);
  if (error != std::errc() || end != text.data() + text.size()) {
    fail();
  }
  return number;
}

// take_character(rest) consumes at least one byte, so the writing never overtakes the reading.
template <typename TakeCharacter>
std::string_view decode(std::span<char> text, const TakeCharacter& take_character) {
  size_t length = 0;
  for (std::string_view rest(text.data(), text.size()); !rest.empty(); ++length) {
    const uint32_t code = take_character(rest);
    text[length] = code <= 0xFF ? static_cast<char>(code) : '?';
  }
  return {text.data(), length};
}

}  // namespace

std::string_view decode_utf8(std::span<char> text) {
  return decode(text, [](std::string_view& rest) {
    uint32_t code = take_byte(rest);
    const int bytes = std::countl_one(static_cast<uint8_t>(code));
    code &= 0xFFU >> bytes;
    for (int i = 1; i < bytes; ++i) {
      code = (code << 6) | (take_byte(rest) & 0x3F);
    }
    return code;
  });
}

std::string_view decode_quoted(std::span<char> text) {
  if (text.size() < 2 || text.front() != text.back() || (text.front() != '\'' && text.front() != '"')) {
    fail();
  }
  return decode(text.subspan(1, text.size() - 2), [](std::string_view& rest) -> uint32_t {
    if (const uint32_t code = take_byte(rest); code != '\\') {
      return code;
    }
    switch (const uint32_t escaped = take_byte(rest)) {
      case 'x':
        return take_hexadecimal(rest, 2);
      case 'n':
        return '\n';
      case 'r':
        return '\r';
      case 't':
        return '\t';
      default:
        return escaped;
    }
  });
}

std::string_view decode_unicode_escapes(std::span<char> text) {
  return decode(text, [](std::string_view& rest) {
    if (rest.starts_with("\\u") || rest.starts_with("\\U")) {
      const size_t digits = take(rest, 2).back() == 'u' ? 4 : 8;
      return take_hexadecimal(rest, digits);
    }
    return take_byte(rest);
  });
}

}  // namespace cnnbench
