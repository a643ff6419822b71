#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cnnbench::models {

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

// What a layer or a block takes. It is written like a statement's arguments: "channels kernel=1" has one
// parameter that must be given, and one with a default.
struct Parameter {
  std::string name;
  std::string default_text;  // may use the parameters before it
};

std::vector<Parameter> parameters_from(std::span<const Argument> arguments);
std::vector<Parameter> parameters_from(std::string_view signature);

// For each parameter, the text that the statement gives it, or null for its default. Throws a Mistake.
std::vector<const std::string*> match_arguments(const Statement& statement,
                                                std::span<const Parameter> parameters);

using Names = std::map<std::string, std::string, std::less<>>;

// A statement's values, with names replaced and products worked out. All that it throws are Mistakes.
class Arguments {
 public:
  // `names` are those in reach of the statement; `globals`, in reach of the defaults.
  Arguments(const Statement& statement, std::span<const Parameter> parameters, const Names& names,
            const Names& globals);

  const Names& values() const { return values_; }  // the globals too

  int64_t whole(std::string_view name, int64_t least, int64_t most) const;
  std::pair<int64_t, int64_t> sides(std::string_view name, int64_t most) const;  // "3" or "1x7"
  float real(std::string_view name, float least, float most) const;
  size_t choice(std::string_view name, const std::vector<std::string>& choices) const;
  bool boolean(std::string_view name) const { return choice(name, {"false", "true"}) == 1; }

  [[noreturn]] void refuse(const std::string& reason) const;

 private:
  const std::string& text(std::string_view name) const { return values_.find(name)->second; }
  std::string evaluate(const std::string& text, const Names& names) const;

  const Statement& statement_;
  Names values_;
};

}  // namespace cnnbench::models
