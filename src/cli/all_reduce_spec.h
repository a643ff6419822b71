#pragma once

#include <string>
#include <vector>

namespace cnnbench {

// Checks ALGORITHM[#SHARDS]{:LIMIT:ALGORITHM[#SHARDS]}, and returns the algorithm of each range; none for
// empty text. Throws a UsageError.
std::vector<std::string> all_reduce_algorithms(const std::string& spec);

}  // namespace cnnbench
