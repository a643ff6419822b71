#include "cli/flag_text.h"

#include <charconv>

#include "base/text.h"

namespace cnnbench {
namespace {

bool is_digit(char c, int base) { return (c >= '0' && c <= '9') || (base == 16 && c >= 'a' && c <= 'f'); }

// A number taken apart for from_chars, which knows neither plus signs, prefixes nor underscores.
struct Numeral {
  std::string text;
  int base = 10;
};

std::optional<Numeral> read_numeral(std::string_view raw) {
  const std::string folded = lower_case(trim(raw));
  std::string_view rest = folded;
  Numeral numeral;
  if (rest.starts_with('-') || rest.starts_with('+')) {
    numeral.text = rest.starts_with('-') ? "-" : "";
    rest.remove_prefix(1);
  }
  if (rest.starts_with("0x") || rest.starts_with("0o")) {
    numeral.base = rest[1] == 'x' ? 16 : 8;
    rest.remove_prefix(2);
  }
  if (rest.starts_with('-')) {
    return std::nullopt;
  }
  for (size_t i = 0; i < rest.size(); ++i) {
    const bool separates_digits = rest[i] == '_' && i > 0 && i + 1 < rest.size() &&
                                  is_digit(rest[i - 1], numeral.base) && is_digit(rest[i + 1], numeral.base);
    if (!separates_digits) {
      numeral.text += rest[i];
    }
  }
  return numeral;
}

template <typename Number, typename... Base>
std::optional<Number> convert_whole(const std::string& text, Base... base) {
  Number number{};
  const char* end = text.data() + text.size();
  const std::from_chars_result result = std::from_chars(text.data(), end, number, base...);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

}  // namespace

std::optional<bool> parse_boolean(std::string_view text) {
  const std::string word = lower_case(text);
  if (word == "true" || word == "t" || word == "1") {
    return true;
  }
  if (word == "false" || word == "f" || word == "0") {
    return false;
  }
  return std::nullopt;
}

std::optional<int64_t> parse_integer(std::string_view text) {
  const std::optional<Numeral> numeral = read_numeral(text);
  return numeral ? convert_whole<int64_t>(numeral->text, numeral->base) : std::nullopt;
}

std::optional<double> parse_real(std::string_view text) {
  const std::optional<Numeral> numeral = read_numeral(text);
  return numeral && numeral->base == 10 ? convert_whole<double>(numeral->text) : std::nullopt;
}

std::vector<std::string> parse_list(std::string_view text) {
  std::vector<std::string> items;
  if (!trim(text).empty()) {
    for (const std::string& item : split(text, ',')) {
      items.emplace_back(trim(item));
    }
  }
  return items;
}

}  // namespace cnnbench
