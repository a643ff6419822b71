#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "training/rotation.h"

namespace cnnbench {

// A checkpoint is known by the prefix of its files, as in "train/model.ckpt-110".

// `path` is a training folder, or names one checkpoint by its prefix or by one of its files. Nothing if there
// is no checkpoint yet. A `checkpoint` file that is damaged, or whose newest entry is gone, is a RunError.
// So is a V1 checkpoint.
std::optional<std::filesystem::path> find_checkpoint(const std::filesystem::path& path);

// The furthest checkpoint in a folder that has no `checkpoint` file, as after a copy of only the others.
std::optional<std::filesystem::path> find_unlisted_checkpoint(const std::filesystem::path& folder);

// The 110 of "model.ckpt-110".
std::optional<int64_t> step_in_name(const std::filesystem::path& prefix);

// The folder of a run that writes checkpoints. While this lives, no other run can take the folder.
class TrainFolder {
 public:
  // `checkpoint` is rewritten at every save, so it lists at most this many, the newest.
  static constexpr int64_t kMostListed = 1000;

  // Creates it if need be. Throws a RunError if it cannot be written, or is taken.
  TrainFolder(std::filesystem::path folder, Retention retention);
  ~TrainFolder();
  TrainFolder(const TrainFolder&) = delete;
  TrainFolder& operator=(const TrainFolder&) = delete;

  Rotation& rotation() { return *rotation_; }
  // Those of the listed checkpoints that this run leaves alone, whatever its limit.
  int64_t spared() const { return spared_; }

  // Has `write` make the bundle, and lists it as the newest. So whenever the process dies or a write fails,
  // the list names a whole checkpoint. Returns the prefix, which is "model-2.ckpt-110" or the like if
  // "model.ckpt-110" exists: nothing is overwritten.
  std::filesystem::path add(int64_t global_step, bool sound,
                            const std::function<void(const std::filesystem::path& prefix)>& write);

  void delete_surplus();

 private:
  void write_list(std::deque<std::string> names);

  std::filesystem::path folder_;
  std::deque<std::string> listed_;  // file names, oldest first
  std::optional<Rotation> rotation_;
  int64_t spared_ = 0;
  int descriptor_ = -1;
};

}  // namespace cnnbench
