#include "suite/command_words.h"

#include <algorithm>
#include <cctype>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/text_file.h"
#include "report/secrets.h"

namespace cnnbench {
namespace {

bool is_one_of(char c, std::string_view characters) { return characters.find(c) != std::string_view::npos; }

bool sets_variable(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && equals > 0 &&
         std::ranges::all_of(word.substr(0, equals),
                             [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; });
}

}  // namespace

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

ChildRun parse_child_command(std::string_view command) {
  const std::vector<std::string> words = split_command(command);
  ChildRun run;
  auto word = words.begin();
  for (; word != words.end() && sets_variable(*word); ++word) {
    const size_t equals = word->find('=');
    run.process.environment.emplace_back(word->substr(0, equals), word->substr(equals + 1));
  }
  const bool names_us = word != words.end() && *word == "cnnbench";
  const bool is_ours = names_us || word == words.end() || word->starts_with('-');
  (is_ours ? run.arguments : run.program).assign(word + (names_us ? 1 : 0), words.end());
  return run;
}

}  // namespace cnnbench
