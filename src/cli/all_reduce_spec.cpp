#include "cli/all_reduce_spec.h"

#include <algorithm>
#include <string_view>

#include "base/error.h"
#include "base/suggestion.h"
#include "base/text.h"
#include "cli/flag_text.h"

namespace cnnbench {
namespace {

constexpr std::string_view kAlgorithms =
    "nccl xring pscpu psgpu nccl/xring nccl/rechd nccl/pscpu pscpu/pscpu collective";

bool is_count(std::string_view text) { return parse_integer(text).value_or(0) > 0; }

bool is_limit(std::string_view text) {
  const bool has_unit =
      !text.empty() && std::string_view("kKMGT").find(text.back()) != std::string_view::npos;
  return is_count(text.substr(0, text.size() - (has_unit ? 1 : 0)));
}

}  // namespace

std::vector<std::string> all_reduce_algorithms(const std::string& spec) {
  std::vector<std::string> algorithms;
  if (spec.empty()) {
    return algorithms;
  }
  const auto error = [&](const std::string& reason) {
    return UsageError("--all_reduce_spec=" + spec + ": " + reason);
  };
  const std::vector<std::string> known = split(kAlgorithms, ' ');
  const std::vector<std::string> fields = split(spec, ':');
  for (size_t i = 0; i < fields.size(); i += 2) {
    const std::vector<std::string> range = split(fields[i], '#');
    if (std::ranges::count(known, range.front()) == 0) {
      throw error("'" + range.front() + "' is no algorithm. " + did_you_mean(range.front(), known) +
                  "Choose from " + join(known, ", ") + ".");
    }
    if (range.size() > 2 || (range.size() == 2 && !is_count(range.back()))) {
      throw error("'#' takes a number of shards, as in xring#2.");
    }
    if (i + 1 < fields.size() && (!is_limit(fields[i + 1]) || i + 2 == fields.size())) {
      throw error("a limit in elements stands between two algorithms, as in pscpu:32k:xring.");
    }
    algorithms.push_back(range.front());
  }
  return algorithms;
}

}  // namespace cnnbench
