#pragma once

#include <optional>

#include "formats/record.h"

namespace cnnbench {

// A data set's records, epoch after epoch. One thread at a time may use it.
class RecordStream {
 public:
  virtual ~RecordStream() = default;

  // Nothing at the end of an epoch; the next call starts another. No epoch is empty: a data set without
  // records is a RunError, like damage.
  virtual std::optional<Record> next() = 0;
};

}  // namespace cnnbench
