#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "formats/checkpoint_list.h"

namespace cnnbench {

// A checkpoint is known by the prefix of its files, as in "train/model.ckpt-110".

// `path` is a training folder, or names one checkpoint by its prefix or by one of its files. Nothing if there
// is no checkpoint yet. A `checkpoint` file that is damaged, or whose newest entry is gone, is a RunError.
std::optional<std::filesystem::path> find_checkpoint(const std::filesystem::path& path);

// The furthest checkpoint in a folder that has no `checkpoint` file, as after a copy of only the others.
std::optional<std::filesystem::path> find_unlisted_checkpoint(const std::filesystem::path& folder);

// The 110 of "model.ckpt-110".
std::optional<int64_t> step_in_name(const std::filesystem::path& prefix);

// The folder of a run that writes checkpoints. While this lives, no other run can take the folder.
class TrainFolder {
 public:
  // Creates it if need be. Throws a RunError if it cannot be written, or is taken. `most_kept` 0 keeps all.
  TrainFolder(std::filesystem::path folder, int64_t most_kept);
  ~TrainFolder();
  TrainFolder(const TrainFolder&) = delete;
  TrainFolder& operator=(const TrainFolder&) = delete;

  // Has `write` make the bundle, lists it as the newest, and only then deletes the oldest. So whenever the
  // process dies or a write fails, the list names a whole checkpoint. Returns the prefix.
  std::filesystem::path add(int64_t global_step,
                            const std::function<void(const std::filesystem::path& prefix)>& write);

 private:
  void write_list(const CheckpointList& list);

  std::filesystem::path folder_;
  int64_t most_kept_;
  std::vector<std::string> listed_;  // file names, oldest first
  int descriptor_ = -1;
};

}  // namespace cnnbench
