#pragma once

#include <cstdint>
#include <memory>
#include <optional>

#include "base/random.h"
#include "input/record_stream.h"

namespace cnnbench {

// Keeps the first epoch of `source` in memory, and serves all later ones from there: with `shuffling` in a
// new order each time.
std::unique_ptr<RecordStream> cache_records(std::unique_ptr<RecordStream> source,
                                            const std::optional<Random>& shuffling);

// Epochs of `epoch_size` copies of the first record of `source`.
std::unique_ptr<RecordStream> repeat_first_record(std::unique_ptr<RecordStream> source, int64_t epoch_size);

}  // namespace cnnbench
