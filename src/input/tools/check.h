#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "input/data_files.h"
#include "input/image.h"

namespace cnnbench::input {

inline constexpr int64_t kMostFaultsKept = 100;

struct DataReport {
  int64_t examples = 0;                          // sound ones, like all below
  int64_t bytes = 0;                             // of their encoded images
  std::map<int32_t, int64_t> examples_by_label;  // a mask counts for each class in it
  ImageSize smallest;                            // by area
  ImageSize largest;
  int64_t fault_count = 0;
  std::vector<std::string> faults;  // the messages of the first kMostFaultsKept
};

// Reads every record and decodes every image whole, going on past damage. A fault in a file's framing hides
// the rest of that file. Shows a progress bar.
DataReport check_data(const DataFiles& data, Split split, const Labelling& labelling, ThreadPool& pool);

}  // namespace cnnbench::input
