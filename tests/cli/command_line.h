#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::cli {

// The words of a command line in which no word has a space.
inline std::vector<std::string> words_of(std::string_view line) {
  std::vector<std::string> words = split(line, ' ');
  std::erase(words, "");
  return words;
}

// The message of the UsageError that `action` throws, or "accepted".
template <typename Action>
std::string refusal_of(const Action& action) {
  try {
    action();
    return "accepted";
  } catch (const UsageError& error) {
    return error.what();
  }
}

// A command line, and a piece of what it must lead to.
struct Expectation {
  std::string_view line;
  std::string_view text;
};

}  // namespace cnnbench::cli
