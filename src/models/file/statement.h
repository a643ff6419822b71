#pragma once

#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

// Something wrong in a model file.
class Mistake : public std::runtime_error {
 public:
  Mistake(int line, const std::string& message) : std::runtime_error(message), line_(line) {}
  int line() const { return line_; }

 private:
  int line_;
};

struct Argument {
  std::string name;  // empty if it goes by its position
  std::string text;
};

// One line, in lower case. If it opens a group, `body` holds the lines up to its `end`.
struct Statement {
  int line = 0;
  std::string word;
  std::vector<Argument> arguments;
  std::vector<Statement> body;
};

// How deep groups, and blocks that use blocks, may go.
inline constexpr int kDeepestNesting = 64;

// Both throw a Mistake. A line without a statement gives an empty `word`.
Statement parse_line(std::string_view text, int line);
std::vector<Statement> parse_statements(std::span<const std::string> lines);

// For a message: in quotes, cut short, and without control characters.
std::string quote(std::string_view text);

}  // namespace cnnbench
