#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "suite/trial.h"

namespace cnnbench {

// What a case's work depends on beyond its words.
struct CaseInputs {
  std::vector<std::string> facts;  // such as the digest of its network, and its GPUs
  // Files and folders that it reads, but for those that a case of the same suite writes.
  std::vector<std::filesystem::path> paths;
  std::vector<std::filesystem::path> checkpoint_folders;  // of which only the checkpoints count
};

// Gives a case a text that changes with whatever could change a trial's figures or its status. It reads each
// input once, however many cases name it.
class Fingerprinter {
 public:
  Fingerprinter();

  std::string fingerprint_of(const TrialPlan& plan, const CaseInputs& inputs);

 private:
  const std::string& digest_of(const std::filesystem::path& path, bool only_checkpoints = false);

  std::string surroundings_;  // this program, its CPUs and its environment
  std::map<std::pair<std::filesystem::path, bool>, std::string> digests_;
  std::map<std::filesystem::path, uint64_t> baselines_;  // the hash of each one's speeds
};

}  // namespace cnnbench
