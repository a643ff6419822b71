#pragma once

#include <cstdint>
#include <span>

namespace cnnbench {

struct LogitScores {
  // A hit has fewer than k logits strictly above its label's, so ties are hits. A row with a non-finite
  // logit is a miss.
  int64_t top_1_hits = 0;
  int64_t top_5_hits = 0;
  bool finite = true;
  // Every example has one value for all its classes. The network is dead, though it scores every hit.
  bool constant = false;
};

// `logits` is [labels.size(), classes].
LogitScores score_logits(std::span<const float> logits, std::span<const int32_t> labels);

}  // namespace cnnbench
