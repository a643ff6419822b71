#include "cli/commands/text_table.h"

#include <algorithm>

#include "base/text.h"

namespace cnnbench {

std::string format_table(const std::vector<TableRow>& rows, std::string_view alignments) {
  std::vector<size_t> widths(alignments.size());
  for (const TableRow& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), row[column].size());
    }
  }
  std::vector<std::string> lines;
  for (TableRow row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      std::string& cell = row[column];
      cell.insert(alignments[column] == 'r' ? 0 : cell.size(), widths[column] - cell.size(), ' ');
    }
    std::string& line = lines.emplace_back(join(row, "  "));
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return join(lines, "\n");
}

}  // namespace cnnbench
