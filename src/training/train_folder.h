#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"

namespace cnnbench::training {

// A checkpoint is known by the prefix of its files, as in "train/model.ckpt-110".

// `path` is a training folder, or names one checkpoint by its prefix or by one of its files. Nothing if there
// is no checkpoint yet. A `checkpoint` file that is damaged, or whose newest entry is gone, is a RunError.
// So is a V1 checkpoint.
std::optional<std::filesystem::path> find_checkpoint(const std::filesystem::path& path);

// The furthest checkpoint in a folder that has no `checkpoint` file, as after a copy of only the others.
std::optional<std::filesystem::path> find_unlisted_checkpoint(const std::filesystem::path& folder);

// The 110 of "model.ckpt-110".
std::optional<int64_t> step_in_name(const std::filesystem::path& prefix);

// How many checkpoints a run keeps.
struct Retention {
  int64_t most_kept = 0;  // 0: all
  bool asked = false;     // the user gave the limit, so it also holds for what a larger one has kept
};

// Knows which checkpoints cnnbench has saved in a folder, the only ones that it ever deletes. Later runs
// learn that from a hidden file there, which has a line for each save.
class Rotation {
 public:
  // Of the checkpoints that earlier runs saved, those for which `is_released` holds are never deleted.
  Rotation(const std::filesystem::path& folder, Retention retention,
           const std::function<bool(const std::string& name)>& is_released);

  // The checkpoints that count towards the limit.
  int64_t size() const { return std::ssize(rotating_); }

  // A checkpoint is unsound if its network was dead or diverging. It never takes the place of a sound one.
  void add(const std::string& name, bool sound);
  void mark_newest_unsound();

  // Deletes those that the limit has no room for, and returns their names.
  std::vector<std::string> delete_surplus();

 private:
  struct Save {
    std::string name;
    std::string fingerprint;  // tells it from a checkpoint that has been copied over it
    int64_t most_kept = 0;    // of the run that saved it
    bool sound = true;

    std::string line() const;
  };

  std::vector<Save> read_saves() const;
  void append(const Save& save);
  void rewrite();

  std::filesystem::path folder_;
  int64_t most_kept_;
  std::vector<Save> kept_;     // under a larger limit than this run's
  std::deque<Save> rotating_;  // oldest first
  int64_t lines_ = 0;          // that this run has left in the file
};

// The folder of a run that writes checkpoints. While this lives, no other run can take the folder.
class TrainFolder {
 public:
  // `checkpoint` is rewritten at every save, so it lists at most this many, the newest.
  static constexpr int64_t kMostListed = 1000;

  // Creates it if need be. Throws a RunError if it cannot be written, or is taken.
  TrainFolder(std::filesystem::path folder, Retention retention);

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
  std::optional<FileLock> lock_;
};

}  // namespace cnnbench::training
