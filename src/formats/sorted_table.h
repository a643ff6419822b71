#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace cnnbench {

// LevelDB's table file without compression, which is what the index of a TensorFlow checkpoint is.
using SortedTable = std::map<std::string, std::string>;

// Bounds the file, and what its keys and values come to once unpacked.
inline constexpr int64_t kMaxTableBytes = int64_t{64} << 20;

// Verifies every block's checksum. Damage is a FormatError.
SortedTable parse_sorted_table(std::string_view bytes);

std::string serialize_sorted_table(const SortedTable& table);

}  // namespace cnnbench
