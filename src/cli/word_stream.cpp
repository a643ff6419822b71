#include "cli/word_stream.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <ranges>
#include <string_view>

#include "base/text.h"
#include "cli/flag_values.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

// Far beyond real use. They stop a data set given by mistake, and files that multiply by including each
// other.
constexpr size_t kLargestFileBytes = 1 << 20;
constexpr int kMostFiles = 100;

[[noreturn]] void fail(const fs::path& file, const std::string& reason) {
  throw FlagSyntaxError("cannot read the flag file '" + file.string() + "': " + reason);
}

// The shell leaves the tilde of --flagfile=~/x alone, and no shell sees the lines of a file.
fs::path expand_home(const std::string& file) {
  const char* home = std::getenv("HOME");
  return file.starts_with("~/") && home != nullptr ? home + file.substr(1) : file;
}

std::string read_bytes(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string bytes(kLargestFileBytes + 1, '\0');
  if (!stream || stream.read(bytes.data(), std::ssize(bytes)).bad()) {
    fail(file, describe_errno(errno) + ". Check the path, which starts from the working directory.");
  }
  bytes.resize(stream.gcount());
  if (bytes.size() > kLargestFileBytes) {
    fail(file, "it is larger than " + format_bytes(kLargestFileBytes) + ". Give a text file of flags.");
  }
  return bytes;
}

// What PowerShell's > writes. `bytes` starts with the byte-order mark.
std::string utf8_from_utf16(const fs::path& file, std::string_view bytes) {
  const size_t high = bytes.starts_with('\xFF') ? 1 : 0;
  std::u16string units;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[i + high]) << 8 |
                                   static_cast<uint8_t>(bytes[i + 1 - high]));
  }
  try {
    return fs::path(units).string();  // the standard library's only converter that is not deprecated
  } catch (const fs::filesystem_error&) {
    fail(file, "it is not valid UTF-16. Save it as UTF-8.");
  }
}

std::string read_text(const fs::path& file) {
  std::string text = read_bytes(file);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text = utf8_from_utf16(file, text);
  }
  if (text.find('\0') != std::string::npos) {
    fail(file, "it is not UTF-8 text. Give a text file with one flag a line.");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) {
    text.erase(0, kByteOrderMark.size());
  }
  return text;
}

std::vector<Word> read_words(const fs::path& file) {
  const std::string text = read_text(file);
  std::vector<Word> words;
  size_t start = 0;
  for (int number = 1; start < text.size(); ++number) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    const std::string_view line = trim(std::string_view(text).substr(start, end - start));
    if (!line.empty() && !line.starts_with('#') && !line.starts_with("//")) {
      words.push_back(
          {.text = std::string(line), .place = file.string() + ":" + std::to_string(number) + ": "});
    }
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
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
