#pragma once

#include <cstdint>
#include <memory>

#include "input/batch.h"

namespace cnnbench {

// One batch of noise in [7, 247], drawn once and not normalized. The labels are drawn again for every
// step, from all classes but the last.
std::unique_ptr<BatchSource> make_synthetic_source(const BatchShape& shape, uint64_t seed);

// The memory that such a source takes.
int64_t synthetic_source_bytes(const BatchShape& shape);

}  // namespace cnnbench
