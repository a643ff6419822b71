#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cnnbench {

using TableRow = std::vector<std::string>;

// Lines up the columns, two spaces apart. `alignments` has an 'l' or an 'r' for each. Ends without a line
// break.
std::string format_table(const std::vector<TableRow>& rows, std::string_view alignments);

}  // namespace cnnbench
