#include "training/logit_scores.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <string_view>

namespace cnnbench {

void LogitScores::add(const LogitScores& more) {
  top_1_hits += more.top_1_hits;
  top_5_hits += more.top_5_hits;
  finite = finite && more.finite;
  lowest_hash = std::min(lowest_hash, more.lowest_hash);
  highest_hash = std::max(highest_hash, more.highest_hash);
}

LogitScores score_logits(std::span<const float> logits, std::span<const int32_t> labels) {
  const size_t classes = labels.empty() ? 0 : logits.size() / labels.size();
  LogitScores scores{.constant = true};
  for (size_t example = 0; example < labels.size(); ++example) {
    const std::span<const float> row = logits.subspan(example * classes, classes);
    const float own = row[labels[example]];
    size_t above = 0;
    size_t equal = 0;
    size_t finite = 0;
    for (const float logit : row) {  // counting, unlike searching, vectorizes
      above += logit > own ? 1 : 0;
      equal += logit == own ? 1 : 0;
      finite += std::abs(logit) <= std::numeric_limits<float>::max() ? 1 : 0;
    }
    const bool usable = finite == classes;
    const bool constant = usable && equal == classes;
    const size_t rank = above + (equal > 1 ? std::ranges::count(row.first(labels[example]), own) : 0);
    const uint64_t hash =
        std::hash<std::string_view>()({reinterpret_cast<const char*>(row.data()), row.size_bytes()});
    scores.add({.top_1_hits = usable && !constant && rank < 1 ? 1 : 0,
                .top_5_hits = usable && !constant && rank < 5 ? 1 : 0,
                .finite = usable,
                .lowest_hash = hash,
                .highest_hash = hash});
    scores.constant = scores.constant && constant;
  }
  return scores;
}

}  // namespace cnnbench
