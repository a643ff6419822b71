#pragma once

#include <cstdint>

#include "input/data_files.h"

namespace cnnbench {

struct ExampleCount {
  int64_t examples = 0;
  bool estimated = false;
};

// Counts small splits, and estimates large ones from a few of their files. Shards that are laid out like a
// whole split of `standard_size` examples get exactly that. The same files always give the same answer, so
// that workers agree. Damage ends a file early here; reading it reports the damage.
ExampleCount count_examples(const DataFiles& data, int64_t standard_size);

}  // namespace cnnbench
