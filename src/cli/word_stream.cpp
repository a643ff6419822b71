#include "cli/word_stream.h"

#include <algorithm>
#include <ranges>
#include <string_view>

#include "base/text.h"
#include "base/text_file.h"
#include "cli/flag_values.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

// Far beyond real use. It stops files that multiply by including each other.
constexpr int kMostFiles = 100;

[[noreturn]] void fail(const fs::path& file, const std::string& reason) {
  throw FlagSyntaxError("cannot read the flag file '" + file.string() + "': " + reason);
}

std::vector<Word> read_words(const fs::path& file) {
  std::vector<std::string> lines;
  try {
    lines = read_typed_lines(file);
  } catch (const UsageError& error) {
    fail(file, error.what());
  }
  std::vector<Word> words;
  for (size_t index = 0; index < lines.size(); ++index) {
    const std::string_view line = trim(lines[index]);
    if (!line.empty() && !line.starts_with('#') && !line.starts_with("//")) {
      words.push_back(
          {.text = std::string(line), .place = file.string() + ":" + std::to_string(index + 1) + ": "});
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

size_t WordStream::include(const std::string& file) {
  const fs::path path = expand_home(file);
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

}  // namespace cnnbench
