#include "formats/checkpoint_list.h"

#include <algorithm>
#include <charconv>

#include "base/text.h"
#include "formats/input_file.h"
#include "formats/protobuf.h"

namespace cnnbench::formats {
namespace {

constexpr std::string_view kNewest = "model_checkpoint_path";
constexpr std::string_view kKept = "all_model_checkpoint_paths";
constexpr std::string_view kSpace = " \t\r\n";

// People edit this file to go back to an earlier checkpoint, so it takes what their editors leave.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text) {}

  CheckpointList parse() {
    if (rest_.starts_with("\xFF\xFE") || rest_.starts_with("\xFE\xFF")) {
      throw FormatError("it is in UTF-16, not UTF-8");
    }
    skip("\xEF\xBB\xBF");
    CheckpointList list;
    while (skip_blanks(), !rest_.empty()) {
      const std::string_view name = take_until(" \t\r\n:");
      skip_blanks();
      if (!skip(":")) {
        fail("expected a name and a colon");
      }
      skip_blanks();
      if (name == kNewest) {
        list.newest = take_quoted();
      } else if (name == kKept) {
        list.kept.push_back(take_quoted());
      } else if (name == "all_model_checkpoint_timestamps" || name == "last_preserved_timestamp") {
        take_until(kSpace);
      } else {
        fail(formatted("expected {} or {}", kNewest, kKept));
      }
    }
    if (list.newest.empty()) {
      throw FormatError(formatted("it has no {}", kNewest));
    }
    return list;
  }

 private:
  bool skip(std::string_view start) {
    const bool found = rest_.starts_with(start);
    rest_.remove_prefix(found ? start.size() : 0);
    return found;
  }

  std::string_view take_until(std::string_view stops) {
    const std::string_view taken = rest_.substr(0, rest_.find_first_of(stops));
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void skip_blanks() {
    while (!rest_.empty() && (rest_.front() == '#' || kSpace.find(rest_.front()) != std::string_view::npos)) {
      if (skip("#")) {
        take_until("\r\n");
      } else {
        rest_.remove_prefix(1);
      }
    }
  }

  std::string take_quoted() {
    const std::string_view quote = rest_.starts_with('\'') ? "'" : "\"";
    if (!skip(quote)) {
      fail("expected a path in straight quotes");
    }
    std::string value;
    while (!skip(quote)) {
      value += skip("\\") ? take_escaped() : take_character();
    }
    if (value.find('\0') != std::string::npos) {
      fail("the path holds a zero byte");
    }
    return value;
  }

  char take_character() {
    if (rest_.empty() || rest_.front() == '\n') {
      fail("the closing quote is missing");
    }
    const char character = rest_.front();
    rest_.remove_prefix(1);
    return character;
  }

  char take_escaped() {
    const bool hexadecimal = skip("x");
    const std::string_view digits = rest_.substr(0, hexadecimal ? 2 : 3);
    unsigned code = 0;
    const char* end = std::from_chars(digits.begin(), digits.end(), code, hexadecimal ? 16 : 8).ptr;
    if (end != digits.begin()) {
      rest_.remove_prefix(end - digits.begin());
      return static_cast<char>(code);
    }
    constexpr std::string_view kLetters = "nrt\\\"'";
    constexpr std::string_view kMeanings = "\n\r\t\\\"'";
    const size_t letter = kLetters.find(take_character());
    if (hexadecimal || letter == std::string_view::npos) {
      fail("a backslash in a path must be doubled");
    }
    return kMeanings[letter];
  }

  [[noreturn]] void fail(std::string_view cause) const {
    const auto line = 1 + std::ranges::count(text_.substr(0, text_.size() - rest_.size()), '\n');
    throw FormatError(formatted("line {}: {}", line, cause));
  }

  std::string_view text_;
  std::string_view rest_;
};

}  // namespace

CheckpointList parse_checkpoint_list(std::string_view text) { return Parser(text).parse(); }

std::string format_checkpoint_list(const CheckpointList& list) {
  std::string text = formatted("{}: {}\n", kNewest, text_proto_string(list.newest));
  for (const std::string& path : list.kept) {
    text += formatted("{}: {}\n", kKept, text_proto_string(path));
  }
  return text;
}

}  // namespace cnnbench::formats
