#include "cli/word_stream.h"

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <ranges>
#include <string_view>
#include <utility>

#include "base/files.h"
#include "base/text.h"
#include "flags/flag.h"
#include "report/shell_command.h"

namespace cnnbench::cli {
namespace {

namespace fs = std::filesystem;

// Far beyond real use. It stops files that multiply by including each other.
constexpr int kMostFiles = 100;

[[noreturn]] void fail(const fs::path& file, const std::string& reason) {
  throw flags::FlagSyntaxError("cannot read the flag file '" + file.string() + "': " + reason);
}

constexpr std::string_view kBlanks = " \t";

// Web pages put no-break spaces between words.
std::string with_plain_spaces(std::string_view line) {
  std::string plain;
  for (const char c : line) {
    if (c == '\xA0' && plain.ends_with('\xC2')) {
      plain.back() = ' ';
    } else {
      plain += c;
    }
  }
  return plain;
}

// Within a line, "#3" and "//host/share" are text.
bool starts_comment(std::string_view rest) {
  const auto then_one_of = [&](size_t length, std::string_view letters) {
    return rest.size() > length && letters.find(rest[length]) != std::string_view::npos;
  };
  return rest.starts_with('#') ? !then_one_of(1, "0123456789")
                               : rest.starts_with("//") && (rest.size() == 2 || then_one_of(2, kBlanks));
}

std::string_view without_comment(std::string_view line) {
  if (line.starts_with('#') || line.starts_with("//")) {
    return {};
  }
  for (size_t at = 0; at < line.size(); ++at) {
    const bool follows_blank = at > 0 && kBlanks.find(line[at - 1]) != std::string_view::npos;
    if (follows_blank && starts_comment(line.substr(at))) {
      return trim(line.substr(0, at));
    }
    // An apostrophe within a word opens no quotation.
    if ((line[at] == '"' || line[at] == '\'') && (at == 0 || follows_blank || line[at - 1] == '=')) {
      const size_t end = line.find(line[at], at + 1);
      at = end == std::string_view::npos ? at : end;
    }
  }
  return line;
}

// The flag of "--name" or "-name=value". Null for any other word.
const flags::Flag* flag_in(std::string_view word) {
  const size_t start = word.find_first_not_of('-');
  if (start == 0 || start == std::string_view::npos) {
    return nullptr;
  }
  const std::string_view name = word.substr(start, word.find('=') - start);
  const flags::Flag* flag = flags::find_flag(name);
  return flag == nullptr && name.starts_with("no") ? flags::find_flag(name.substr(2)) : flag;
}

// Whether a word that follows a space in `owner`'s value is no part of that value.
bool ends_value(std::string_view word, const flags::Flag* owner) {
  if (flag_in(word) != nullptr) {
    return true;
  }
  if (owner != nullptr && owner->is(flags::kHoldsCommand)) {
    return false;
  }
  const auto starts_with_any = [&](std::initializer_list<std::string_view> starts) {
    return std::ranges::any_of(starts, [&](std::string_view start) { return word.starts_with(start); });
  };
  const bool has_name = std::ranges::any_of(word, [](unsigned char c) { return std::isalpha(c) != 0; });
  return (has_name && starts_with_any({"--", "\u2013", "\u2014"})) ||
         (owner != nullptr && owner->path != flags::PathUse::kNone &&
          starts_with_any({">", "2>", "&>", "|"}));
}

// absl takes each line for one word, so a value may hold spaces. `awaiting` is a flag whose value comes next.
bool is_shell_text(std::string_view line, const flags::Flag* awaiting) {
  const flags::Flag* owner = awaiting;
  std::string_view value = line;
  if (line.starts_with('-')) {
    const size_t equals = line.find('=');
    if (line.find_first_of(kBlanks) < equals) {
      return true;
    }
    owner = flag_in(line);
    value = equals == std::string_view::npos ? "" : line.substr(equals + 1);
  }
  if (owner != nullptr && (trim(value).starts_with('"') || trim(value).starts_with('\''))) {
    return true;
  }
  for (size_t at = value.find_first_of(kBlanks); at != std::string_view::npos;) {
    const size_t end = value.find_first_of(kBlanks, at + 1);
    if (ends_value(value.substr(at + 1, end - at - 1), owner)) {
      return true;
    }
    at = end;
  }
  return false;
}

// Takes "cnnbench" or "python3 -u tf_cnn_benchmarks.py" off the start of a pasted command.
void drop_program(std::vector<std::string>& words) {
  const auto name = [](const std::string& word) { return fs::path(word).filename().string(); };
  const auto program = std::ranges::find_if_not(
      words, [&](const std::string& word) { return name(word).starts_with("python") || word == "-u"; });
  if (program != words.end() && !program->starts_with('-') &&
      (name(*program) == "cnnbench" || name(*program) == "tf_cnn_benchmarks.py")) {
    words.erase(words.begin(), program + 1);
  }
}

// The flag whose value is still to come after these words, if any.
const flags::Flag* awaiting_value(const std::vector<Word>& words) {
  const bool is_bare = !words.empty() && words.back().text.find('=') == std::string::npos;
  const flags::Flag* flag = is_bare ? flag_in(words.back().text) : nullptr;
  return flag != nullptr && flag->type != flags::FlagType::kBoolean ? flag : nullptr;
}

std::vector<std::string> words_of_line(std::string_view line, bool continued, const flags::Flag* awaiting) {
  if (line.empty()) {
    return {};
  }
  std::vector<std::string> words = {std::string(line)};
  if (continued || is_shell_text(line, awaiting)) {
    words = report::split_command(line);
  } else if (const size_t equals = line.find('=');
             line.starts_with('-') && equals != std::string_view::npos) {
    words.front().replace(equals + 1, std::string::npos, trim(line.substr(equals + 1)));
  }
  if (awaiting == nullptr) {
    drop_program(words);
  }
  return words;
}

std::vector<Word> read_words(const fs::path& file) {
  std::vector<std::string> lines;
  try {
    lines = read_typed_lines(file);
  } catch (const UsageError& error) {
    fail(file, error.what());
  }
  std::vector<Word> words;
  bool continues = false;  // whether a backslash ends the line
  for (size_t index = 0; index < lines.size(); ++index) {
    const std::string place = file.string() + ":" + std::to_string(index + 1) + ": ";
    const std::string text = with_plain_spaces(lines[index]);
    std::string_view line = without_comment(trim(text));
    const bool follows_backslash = std::exchange(continues, line.ends_with('\\'));
    line = trim(line.substr(0, line.size() - (continues ? 1 : 0)));
    try {
      for (std::string& word : words_of_line(line, follows_backslash || continues, awaiting_value(words))) {
        words.push_back({.text = std::move(word), .place = place});
      }
    } catch (const UsageError& error) {
      throw flags::FlagSyntaxError(place + error.what());
    }
  }
  return words;
}

}  // namespace

WordStream::WordStream(std::span<const std::string> arguments) : sources_(1) {
  for (const std::string& argument : arguments) {
    sources_.front().words.push_back({.text = argument});
  }
}

std::optional<Word> WordStream::next() {
  // A file stays until the word after its last is wanted, so that a cycle through that last word is seen.
  while (!sources_.empty()) {
    Source& source = sources_.back();
    if (source.taken < source.words.size()) {
      return source.words[source.taken++];
    }
    sources_.pop_back();
  }
  return std::nullopt;
}

const Word* WordStream::peek() const {
  for (const Source& source : sources_ | std::views::reverse) {
    if (source.taken < source.words.size()) {
      return &source.words[source.taken];
    }
  }
  return nullptr;
}

size_t WordStream::include(const fs::path& path) {
  for (const Source& source : sources_) {
    if (std::error_code ignored; fs::equivalent(source.file, path, ignored)) {
      fail(path, "it includes itself. Remove this line.");
    }
  }
  if (++files_read_ > kMostFiles) {
    fail(path, std::to_string(kMostFiles) + " flag files have been read already. Include fewer.");
  }
  sources_.push_back({.file = path, .words = read_words(path)});
  return sources_.back().words.size();
}

}  // namespace cnnbench::cli
