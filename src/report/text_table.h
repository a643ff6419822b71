#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/text.h"

namespace cnnbench::report {

using TableRow = std::vector<std::string>;

// Every table that the program prints. results/ also renders it as Markdown and HTML.
struct TextTable {
  std::string alignments;      // an 'l' or an 'r' for each column
  std::vector<TableRow> rows;  // the headings first

  // With the columns lined up, two spaces apart, and without a final line break.
  std::string text() const;
};

// Lines of a title and a value, with the values aligned as in the header of tf_cnn_benchmarks.
class TitledLines {
 public:
  // An empty value has no line.
  void add(std::string_view title, std::string_view value) {
    if (!value.empty()) {
      lines_.push_back(formatted("{:<12} {}", title, value));
    }
  }
  std::string text() const { return join(lines_, "\n"); }

 private:
  std::vector<std::string> lines_;
};

}  // namespace cnnbench::report
