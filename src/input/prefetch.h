#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include "input/batch.h"
#include "input/record_stream.h"

namespace cnnbench {

// One is on loan to the step. Two more let threads start on a batch while the last images of the one
// before are still being decoded.
inline constexpr int64_t kPrefetchBuffers = 3;

// Fills `image` from the record, and returns the label. `index` counts the examples since the start of the
// run. Several threads call it at once.
using PrepareExample = std::function<int32_t(const Record& record, int64_t index, std::span<float> image)>;

// Builds batches ahead of need, across the ends of epochs, on threads that sleep while all buffers are full.
// Example i is always made from record i, whichever thread takes it. An exception from `records` or
// `prepare` is thrown by the next() that would have returned that example, and by every later one.
std::unique_ptr<BatchSource> prefetch_batches(const BatchShape& shape, std::unique_ptr<RecordStream> records,
                                              PrepareExample prepare, int threads);

}  // namespace cnnbench
