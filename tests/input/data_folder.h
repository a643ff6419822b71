#pragma once

#include <gmock/gmock.h>

#include <string>
#include <vector>

#include "base/text.h"
#include "input/file_input.h"
#include "support/temporary_folder.h"

namespace cnnbench::input {

class DataFolder : public testing::Test {
 protected:
  void touch(const std::vector<std::string>& names, const std::string& contents = "") const {
    for (const std::string& name : names) {
      folder_.write(name, contents);
    }
  }

  // Paths within the folder, each with its label if it has one.
  std::vector<std::string> listed(Split split = Split::kTraining) const {
    const DataFiles data = find_data_files(folder_.path(), split);
    std::vector<std::string> names;
    names.reserve(data.files.size());
    for (const DataFile& file : data.files) {
      names.push_back(data.path(file).lexically_relative(folder_.path()).string() +
                      (file.label > 0 ? formatted("={}", file.label) : ""));
    }
    return names;
  }

  DataFiles found(Split split = Split::kTraining) const { return find_data_files(folder_.path(), split); }

  FileInput input(Split split = Split::kTraining, const PipelineOptions& options = {},
                  uint64_t seed = 1) const {
    return {folder_.path(), split, options, seed};
  }

  TemporaryFolder folder_;
};

}  // namespace cnnbench::input
