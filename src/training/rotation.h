#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace cnnbench {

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

}  // namespace cnnbench
