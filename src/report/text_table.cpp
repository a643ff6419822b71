#include "report/text_table.h"

#include <algorithm>

#include "base/text.h"

namespace cnnbench::report {
namespace {

// What a terminal gives it: two for a Chinese character, none for a combining accent. The formatter knows
// those rules, and tells them only by how much it pads.
size_t columns_in(std::string_view utf8) {
  const size_t room = 2 * utf8.size() + 1;
  return room - (formatted("{:<{}}", utf8, room).size() - utf8.size());
}

}  // namespace

std::string TextTable::text() const {
  std::vector<size_t> widths(alignments.size());
  for (const TableRow& row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      widths.at(column) = std::max(widths.at(column), columns_in(row[column]));
    }
  }
  std::vector<std::string> lines;
  for (TableRow row : rows) {
    for (size_t column = 0; column < row.size(); ++column) {
      std::string& cell = row[column];
      cell.insert(alignments[column] == 'r' ? 0 : cell.size(), widths[column] - columns_in(cell), ' ');
    }
    std::string& line = lines.emplace_back(join(row, "  "));
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return join(lines, "\n");
}

}  // namespace cnnbench::report
