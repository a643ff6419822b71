#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace cnnbench {

// A key of a TOML file with what it holds. It keeps the library's header out of the files that give it
// meaning.
struct TomlEntry {
  enum class Kind : uint8_t { kValue, kList, kTable, kTableList };

  std::string key;    // as typed
  std::string place;  // "nightly.toml:3: "
  Kind kind = Kind::kValue;
  std::vector<std::string> values;  // as text; one for a kValue
  std::vector<TomlEntry> entries;   // in the file's order: a table's keys, or a list's tables
};

// The whole file as a table. Beyond TOML, it takes True and FALSE, and the no-break spaces of web pages.
// Throws a UsageError that starts with the place.
TomlEntry parse_toml(std::span<const std::string> lines, const std::string& file);

}  // namespace cnnbench
