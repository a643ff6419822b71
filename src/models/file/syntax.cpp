#include "models/file/syntax.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <utility>

#include "base/text.h"

namespace cnnbench::models {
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

template <typename Number>
std::optional<Number> number_in(std::string_view text) {
  Number number{};
  const char* first = std::to_address(text.begin());
  const char* last = std::to_address(text.end());
  const auto [end, error] = std::from_chars(first, last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

std::string usage(const Statement& statement, std::span<const Parameter> parameters) {
  std::string text = "Its form is: " + statement.word;
  for (const auto& [name, default_text] : parameters) {
    text += default_text.empty() ? formatted(" {}=...", name) : formatted(" [{}={}]", name, default_text);
  }
  return text;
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

std::vector<Parameter> parameters_from(std::span<const Argument> arguments) {
  std::vector<Parameter> parameters;
  for (const auto& [name, text] : arguments) {
    parameters.push_back(name.empty() ? Parameter{.name = text}
                                      : Parameter{.name = name, .default_text = text});
  }
  return parameters;
}

std::vector<Parameter> parameters_from(std::string_view signature) {
  return parameters_from(parse_line(formatted("layer {}", signature), 0).arguments);
}

std::vector<const std::string*> match_arguments(const Statement& statement,
                                                std::span<const Parameter> parameters) {
  const auto mistake = [&](const std::string& reason) {
    return Mistake(statement.line,
                   formatted("{} {}{}", statement.word, reason, usage(statement, parameters)));
  };
  std::vector<std::string> names;
  for (const Parameter& parameter : parameters) {
    names.push_back(parameter.name);
  }
  std::vector<const std::string*> given(parameters.size());
  size_t position = 0;
  for (const auto& [name, text] : statement.arguments) {
    const size_t index = name.empty() ? position++ : std::ranges::find(names, name) - names.begin();
    if (index >= names.size()) {
      throw mistake(name.empty()
                        ? formatted("has no place for {}. ", quote(text))
                        : formatted("has no argument {}. {}", quote(name), did_you_mean(name, names)));
    }
    if (std::exchange(given[index], &text) != nullptr) {
      throw mistake(formatted("is given its {} twice. ", names[index]));
    }
  }
  for (size_t index = 0; index < parameters.size(); ++index) {
    if (given[index] == nullptr && parameters[index].default_text.empty()) {
      throw mistake(formatted("needs a value for {}. ", names[index]));
    }
  }
  return given;
}

Arguments::Arguments(const Statement& statement, std::span<const Parameter> parameters, const Names& names,
                     const Names& globals)
    : statement_(statement), values_(globals) {
  const std::vector<const std::string*> given = match_arguments(statement, parameters);
  for (size_t index = 0; index < parameters.size(); ++index) {
    const auto& [name, default_text] = parameters[index];
    std::string value =
        given[index] != nullptr ? evaluate(*given[index], names) : evaluate(default_text, values_);
    values_[name] = std::move(value);
  }
}

std::string Arguments::evaluate(const std::string& text, const Names& names) const {
  const auto look_up = [&](const std::string& word) {
    const auto found = names.find(word);
    return found != names.end() ? found->second : word;
  };
  if (text.find_first_of("*/") == std::string::npos) {
    return look_up(text);
  }
  constexpr int64_t kLargest = int64_t{1} << 31;
  int64_t result = 1;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find_first_of("*/", start), text.size());
    const std::string word = look_up(text.substr(start, end - start));
    const int64_t operand = number_in<int64_t>(word).value_or(0);
    const bool divides = start > 0 && text[start - 1] == '/';
    if (operand < 1 || operand > kLargest) {
      refuse(formatted("in {}, {} is neither a whole number from 1 up nor a name for one.", quote(text),
                       quote(word)));
    }
    if (divides && result % operand != 0) {
      refuse(formatted("in {}, {} does not divide by {}.", quote(text), result, operand));
    }
    result = divides ? result / operand : result * operand;
    if (result > kLargest) {
      refuse(formatted("{} is over {}.", quote(text), kLargest));
    }
    start = end + 1;
  }
  return std::to_string(result);
}

int64_t Arguments::whole(std::string_view name, int64_t least, int64_t most) const {
  const std::optional<int64_t> number = number_in<int64_t>(text(name));
  if (!number || *number < least || *number > most) {
    refuse(
        formatted("{} must be a whole number from {} to {}, not {}.", name, least, most, quote(text(name))));
  }
  return *number;
}

std::pair<int64_t, int64_t> Arguments::sides(std::string_view name, int64_t most) const {
  const std::vector<std::string> parts = split(text(name), 'x');
  const int64_t height = number_in<int64_t>(parts.front()).value_or(0);
  const int64_t width = number_in<int64_t>(parts.back()).value_or(0);
  if (parts.size() > 2 || std::min(height, width) < 1 || std::max(height, width) > most) {
    refuse(formatted("{} must be a whole number from 1 to {}, or two as in 1x7, not {}.", name, most,
                     quote(text(name))));
  }
  return {height, width};
}

float Arguments::real(std::string_view name, float least, float most) const {
  const std::optional<float> number = number_in<float>(text(name));
  if (number && *number >= least && *number <= most) {
    return *number;
  }
  refuse(formatted("{} must be a number from {} to {}, with a point for decimals, not {}.", name, least, most,
                   quote(text(name))));
}

size_t Arguments::choice(std::string_view name, const std::vector<std::string>& choices) const {
  const auto found = std::ranges::find(choices, text(name));
  if (found == choices.end()) {
    refuse(formatted("{} must be {}, not {}.", name, join(choices, " or "), quote(text(name))));
  }
  return found - choices.begin();
}

void Arguments::refuse(const std::string& reason) const {
  throw Mistake(statement_.line, statement_.word + ": " + reason);
}

}  // namespace cnnbench::models
