#include "base/text_file.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <string_view>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

std::string read_bytes(const fs::path& file, size_t most_bytes) {
  std::ifstream stream(file, std::ios::binary);
  std::string bytes(most_bytes + 1, '\0');
  if (!stream || stream.read(bytes.data(), std::ssize(bytes)).bad()) {
    throw UsageError(describe_errno(errno) + ". Check the path, which starts from the working directory.");
  }
  bytes.resize(stream.gcount());
  if (bytes.size() > most_bytes) {
    throw UsageError("it is larger than " + format_bytes(most_bytes) + ". Give a text file.");
  }
  return bytes;
}

// What PowerShell's > writes. `bytes` starts with the byte-order mark.
std::string utf8_from_utf16(std::string_view bytes) {
  const size_t high = bytes.starts_with('\xFF') ? 1 : 0;
  std::u16string units;
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    units += static_cast<char16_t>(static_cast<uint8_t>(bytes[i + high]) << 8 |
                                   static_cast<uint8_t>(bytes[i + 1 - high]));
  }
  try {
    return fs::path(units).string();  // the standard library's only converter that is not deprecated
  } catch (const fs::filesystem_error&) {
    throw UsageError("it is not valid UTF-16. Save it as UTF-8.");
  }
}

std::string read_text(const fs::path& file, size_t most_bytes) {
  std::string text = read_bytes(file, most_bytes);
  if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
    text = utf8_from_utf16(text);
  }
  if (text.find('\0') != std::string::npos) {
    throw UsageError("it is not UTF-8 text. Give a text file.");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) {
    text.erase(0, kByteOrderMark.size());
  }
  return text;
}

// Empty if it is unknown. An empty `user` is this process's.
std::string home_folder(const std::string& user) {
  if (const char* home = std::getenv("HOME"); user.empty() && home != nullptr && *home != '\0') {
    return home;
  }
  const passwd* entry = user.empty() ? getpwuid(getuid()) : getpwnam(user.c_str());
  return entry != nullptr ? entry->pw_dir : "";
}

}  // namespace

std::vector<std::string> read_typed_lines(const fs::path& file, size_t most_bytes) {
  const std::string text = read_text(file, most_bytes);
  std::vector<std::string> lines;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find_first_of("\r\n", start), text.size());
    lines.push_back(text.substr(start, end - start));
    start = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
  }
  return lines;
}

fs::path expand_home(const std::string& file) {
  if (!file.starts_with('~')) {
    return file;
  }
  const size_t slash = std::min(file.find('/'), file.size());
  const std::string home = home_folder(file.substr(1, slash - 1));
  return home.empty() ? file : home + file.substr(slash);
}

}  // namespace cnnbench
