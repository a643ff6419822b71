#include "models/file/statement.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/format.h"
#include "base/text.h"

namespace cnnbench {
namespace {

// The line without its comment, in lower case, with one space between words and none around = * /.
std::string tidy(std::string_view text) {
  constexpr std::string_view kNoBreakSpace = "\xC2\xA0";  // comes along from web pages
  constexpr std::string_view kOperators = "=*/";
  std::string tidied;
  bool after_space = false;
  for (text = text.substr(0, text.find('#')); !text.empty();) {
    const auto c = static_cast<unsigned char>(text.front());
    const bool is_wide_space = text.starts_with(kNoBreakSpace);
    text.remove_prefix(is_wide_space ? kNoBreakSpace.size() : 1);
    if (is_wide_space || std::isspace(c) != 0) {
      after_space = !tidied.empty() && kOperators.find(tidied.back()) == std::string_view::npos;
      continue;
    }
    if (std::exchange(after_space, false) &&
        kOperators.find(static_cast<char>(c)) == std::string_view::npos) {
      tidied += ' ';
    }
    tidied += static_cast<char>(std::tolower(c));
  }
  return tidied;
}

Argument parse_argument(const std::string& word, int line) {
  const std::vector<std::string> parts = split(word, '=');
  if (parts.size() == 1) {
    return {.text = word};
  }
  if (parts.size() > 2 || parts[0].empty() || parts[1].empty()) {
    throw Mistake(line, quote(word) + " is no argument. Write VALUE or NAME=VALUE.");
  }
  return {.name = parts[0], .text = parts[1]};
}

bool opens_group(std::string_view word) {
  return word == "block" || word == "repeat" || word == "add" || word == "concat";
}

}  // namespace

Statement parse_line(std::string_view text, int line) {
  constexpr size_t kMostWords = 32;
  std::vector<std::string> words = split(tidy(text), ' ');
  if (words.size() > kMostWords) {
    throw Mistake(line,
                  formatted("a line may have {} words. Put each layer on a line of its own.", kMostWords));
  }
  Statement statement{.line = line, .word = words.front()};
  if (const size_t equals = statement.word.find('='); equals != std::string::npos && equals > 0) {
    words.insert(words.begin() + 1, statement.word.substr(equals + 1));  // as in "batch_size = 64"
    statement.word.resize(equals);
  }
  for (size_t index = 1; index < words.size(); ++index) {
    statement.arguments.push_back(parse_argument(words[index], line));
  }
  return statement;
}

std::vector<Statement> parse_statements(std::span<const std::string> lines) {
  std::vector<Statement> open(1);  // the file, then each group that has not ended
  int line = 0;
  for (const std::string& text : lines) {
    Statement statement = parse_line(text, ++line);
    if (statement.word == "end") {
      if (open.size() == 1) {
        throw Mistake(line,
                      "this 'end' has no add, concat, repeat or block to close. Check the lines above.");
      }
      if (!statement.arguments.empty()) {
        throw Mistake(line, "'end' stands alone on its line.");
      }
      statement = std::move(open.back());
      open.pop_back();
      open.back().body.push_back(std::move(statement));
    } else if (opens_group(statement.word)) {
      if (std::ssize(open) > kDeepestNesting) {
        throw Mistake(line, formatted("groups may lie {} deep. Is an 'end' missing above?", kDeepestNesting));
      }
      open.push_back(std::move(statement));
    } else if (!statement.word.empty()) {
      open.back().body.push_back(std::move(statement));
    }
  }
  if (open.size() > 1) {
    throw Mistake(open.back().line,
                  formatted("this '{}', or a group inside it, lacks its 'end'.", open.back().word));
  }
  return std::move(open.front().body);
}

std::string quote(std::string_view text) {
  constexpr size_t kLongest = 40;
  std::string shown(text.substr(0, kLongest));
  std::ranges::replace_if(shown, [](unsigned char c) { return c < ' ' || c > '~'; }, '?');
  return "'" + shown + (text.size() > kLongest ? "...'" : "'");
}

}  // namespace cnnbench
