#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace cnnbench::cli {

struct Word {
  std::string text;
  std::string place;  // "run.flags:3: ", to put before a message; empty on the command line
};

// The words of a command line, into which flag files are spliced as they are met.
class WordStream {
 public:
  explicit WordStream(std::span<const std::string> arguments);

  std::optional<Word> next();
  const Word* peek() const;  // null at the end

  // Makes the file's words the next ones, and returns how many there are; docs/flags.md gives the rules.
  // Throws a FlagSyntaxError if it cannot be read as text, or if it is among the files that led here.
  size_t include(const std::filesystem::path& path);

 private:
  struct Source {
    std::filesystem::path file;  // empty for the command line
    std::vector<Word> words;
    size_t taken = 0;
  };

  std::vector<Source> sources_;  // each includes the next
  int files_read_ = 0;
};

}  // namespace cnnbench::cli
