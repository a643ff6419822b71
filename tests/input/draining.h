#pragma once

#include <span>
#include <string>
#include <vector>

#include "input/batch.h"
#include "input/record_stream.h"

namespace cnnbench::input {

template <typename Value>
std::vector<Value> copy_of(std::span<const Value> values) {
  return {values.begin(), values.end()};
}

// The images and labels of the next batches, in one list.
inline std::vector<float> take(BatchSource& source, int batches) {
  std::vector<float> values;
  for (int i = 0; i < batches; ++i) {
    const Batch batch = source.next();
    values.insert(values.end(), batch.values<float>(kImagesFeed).begin(),
                  batch.values<float>(kImagesFeed).end());
    values.insert(values.end(), batch.values<int32_t>(kLabelsFeed).begin(),
                  batch.values<int32_t>(kLabelsFeed).end());
  }
  return values;
}

inline std::vector<std::string> take_epoch(RecordStream& stream) {
  std::vector<std::string> records;
  while (auto record = stream.next()) {
    records.push_back(record->bytes);
  }
  return records;
}

}  // namespace cnnbench::input
