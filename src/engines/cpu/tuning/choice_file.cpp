#include "engines/cpu/tuning/choice_file.h"

#include <system_error>
#include <vector>

#include "base/files.h"
#include "base/format.h"
#include "base/text.h"

namespace cnnbench::cpu {

Choices read_choices(const std::filesystem::path& file) {
  constexpr uintmax_t kLargestFile = 16 << 20;
  Choices choices;
  if (std::error_code error; std::filesystem::file_size(file, error) > kLargestFile || error) {
    return choices;
  }
  for (const std::string& line : split(read_file_if_present(file).value_or(""), '\n')) {
    if (const std::vector<std::string> fields = split(line, '\t'); fields.size() == 2) {
      choices[fields[0]] = trim(fields[1]);
    }
  }
  return choices;
}

void add_choices(const std::filesystem::path& file, const Choices& choices) {
  Choices all = choices;
  all.merge(read_choices(file));
  std::string text;
  for (const auto& [layer, algorithm] : all) {
    text += formatted("{}\t{}\n", layer, algorithm);
  }
  std::error_code ignored;  // writing then fails, and says why
  std::filesystem::create_directories(file.parent_path(), ignored);
  write_file(file, text);
}

}  // namespace cnnbench::cpu
