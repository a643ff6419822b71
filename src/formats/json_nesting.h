#pragma once

#include <cstdint>
#include <string_view>

namespace cnnbench::formats {

// A result file is five levels deep.
inline constexpr int kMostJsonLevels = 32;

struct JsonCounts {
  int64_t values = 0;
  int64_t containers = 0;  // lists and objects
  int64_t most_keys = 0;   // in one object
};

// Call it on all JSON text before the library parses that: it copies, compares and prints a tree by
// recursion, which a deep one would crash. Throws a FormatError for more than kMostJsonLevels. Leaves the
// syntax to the parser, and returns what tells the caller how much memory the tree will take.
JsonCounts require_shallow_json(std::string_view text);

}  // namespace cnnbench::formats
