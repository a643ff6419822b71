#pragma once

#include <cstdint>
#include <limits>
#include <span>

namespace cnnbench {

struct LogitScores {
  // A hit has its label among the first k classes by falling logit. Of equal logits the lower class comes
  // first, as with argmax. A row with a non-finite logit, or with one value for all classes, is a miss.
  int64_t top_1_hits = 0;
  int64_t top_5_hits = 0;
  bool finite = true;
  // Every example has one value for all its classes: the network is dead.
  bool constant = false;
  // The range of the hashes of the examples' logits.
  uint64_t lowest_hash = std::numeric_limits<uint64_t>::max();
  uint64_t highest_hash = 0;

  // A network that is dead but for its last biases gives every example the same logits.
  bool all_rows_equal() const { return lowest_hash == highest_hash; }
  // Takes in the scores of more examples. `constant` is left as it is.
  void add(const LogitScores& more);
};

// `logits` is [labels.size(), classes].
LogitScores score_logits(std::span<const float> logits, std::span<const int32_t> labels);

}  // namespace cnnbench
