#include "report/shell_command.h"

#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/files.h"
#include "base/mapped.h"
#include "base/text.h"
#include "report/json_text.h"
#include "report/secrets.h"

namespace cnnbench::report {
namespace {

constexpr std::string_view kShellLiterals =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";

std::string shell_word(const std::string& word) {
  // zsh expands a leading '='.
  if (!word.empty() && word[0] != '=' && word.find_first_not_of(kShellLiterals) == std::string::npos) {
    return word;
  }
  if (json_string(word).find("\uFFFD") == std::string::npos) {
    return "'" + join(split(word, '\''), "'\\''") + "'";
  }
  std::string escaped = "$'";
  for (const char byte : word) {
    const bool literal = kShellLiterals.find(byte) != std::string_view::npos;
    escaped += literal ? std::string(1, byte) : formatted("\\{:03o}", static_cast<unsigned char>(byte));
  }
  return escaped + "'";
}

bool is_one_of(char c, std::string_view characters) { return characters.find(c) != std::string_view::npos; }

}  // namespace

std::string shell_command(std::span<const std::string> words) { return join(mapped(words, shell_word), " "); }

std::string benchmark_command(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "cnnbench");
  return shell_command(arguments);
}

std::vector<std::string> split_command(std::string_view command) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (size_t i = 0; i < command.size(); ++i) {
    const char c = command[i];
    const char next = i + 1 < command.size() ? command[i + 1] : '\0';
    if (c == '\\' && next == '\n' && quote != '\'') {
      ++i;
      continue;
    }
    if (quote == 0 && is_one_of(c, " \t\r\n")) {
      in_word = false;
      continue;
    }
    if (!std::exchange(in_word, true)) {
      words.emplace_back();
    }
    if (c == '\\' && next != '\0' && (quote == 0 || (quote == '"' && is_one_of(next, "\"\\$`")))) {
      words.back() += command[++i];
    } else if (quote == 0 ? is_one_of(c, "'\"") : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (quote == 0 && is_one_of(c, "|&;<>`$")) {
      throw UsageError(
          formatted("no shell reads '{}', so its {} would do nothing. Put it in quotes if it is text, or "
                    "else use a script.",
                    command_without_secrets(command), c));
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) {
    throw UsageError(formatted("a {} is not closed in: {}", quote, command_without_secrets(command)));
  }
  for (std::string& word : words) {
    word = expand_home(word);
  }
  return words;
}

}  // namespace cnnbench::report
