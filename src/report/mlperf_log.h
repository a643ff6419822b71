#pragma once

#include <source_location>
#include <string>
#include <string_view>

#include "graph/data_format.h"
#include "graph/graph.h"
#include "report/console.h"

namespace cnnbench::report {

// Prints the compliance lines of MLPerf 0.5 for ResNet.
class MlPerfLog {
 public:
  explicit MlPerfLog(const Console& console) : console_(console) {}

  // `value` is JSON, or empty for a bare tag.
  void print(std::string_view tag, std::string_view value = "",
             std::source_location place = std::source_location::current()) const;

  // The model_hp_* lines, read off the forward pass that will run.
  void print_layers(const graph::Graph& graph, graph::DataFormat format) const;

 private:
  const Console& console_;
};

}  // namespace cnnbench::report
