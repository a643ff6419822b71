#include "suite/case_identity.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <fstream>
#include <functional>
#include <limits>
#include <set>

#include "base/cpu_layout.h"
#include "base/format.h"
#include "base/random.h"
#include "base/resources.h"
#include "base/text.h"
#include "measure/provenance.h"
#include "results/stored/suite_manifest.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

// std::hash may differ between builds, but so does the rest of a fingerprint.
uint64_t hash_of_start(const fs::path& file, int64_t most_bytes) {
  std::ifstream stream(file, std::ios::binary);
  std::string block(std::min<int64_t>(most_bytes, 1 << 20), '\0');
  Random hash(0);
  for (int64_t done = 0; stream && done < most_bytes; done += stream.gcount()) {
    stream.read(block.data(), std::ssize(block));
    hash = hash.fork(std::hash<std::string_view>()({block.data(), static_cast<size_t>(stream.gcount())}));
  }
  return hash.bits();
}

// A data set is too large to read, and a copy of it has other dates. So this takes the names and sizes of the
// entries nearest to the top, and the start of the first files.
uint64_t hash_of_folder(const fs::path& top, bool only_checkpoints) {
  constexpr int64_t kMostEntries = 20'000;
  constexpr int64_t kMostOpened = 256;
  constexpr int64_t kBytesOfEach = 16384;
  Random hash(0);
  int64_t entries = 0;
  int64_t opened = 0;
  std::error_code ignored;
  for (std::deque<fs::path> waiting = {top}; !waiting.empty() && entries < kMostEntries;
       waiting.pop_front()) {
    std::set<std::string> names;
    for (fs::directory_iterator entry(waiting.front(), ignored); entry != fs::directory_iterator();
         entry.increment(ignored)) {
      names.insert(entry->path().filename());
    }
    for (const std::string& name : names) {
      const fs::path path = waiting.front() / name;
      const bool is_checkpoint = name == "checkpoint" || name.find(".ckpt") != std::string::npos;
      if (name.starts_with('.') || name == kDefaultResultsFolder || (only_checkpoints && !is_checkpoint) ||
          fs::exists(path / kSuiteManifestFile, ignored)) {
        continue;
      }
      hash = hash.fork(name);
      if (++entries > kMostEntries) {
        break;
      }
      if (fs::is_directory(path, ignored)) {
        waiting.push_back(path);
      } else if (fs::is_regular_file(path, ignored)) {
        hash = hash.fork(fs::file_size(path, ignored))
                   .fork(++opened <= kMostOpened ? hash_of_start(path, kBytesOfEach) : 0);
      }
    }
  }
  return hash.bits();
}

// Other files among a launcher's words may be its output, as in "perf stat -o FILE".
bool is_program_or_script(const std::string& word, const std::string& before) {
  std::error_code ignored;
  const std::string interpreter = fs::path(before).filename();
  return fs::is_regular_file(word, ignored) &&
         (access(word.c_str(), X_OK) == 0 || word.ends_with(".sh") || word.ends_with(".py") ||
          interpreter == "sh" || interpreter == "bash" || interpreter.starts_with("python"));
}

}  // namespace

Fingerprinter::Fingerprinter() {
  std::error_code ignored;
  const fs::path program = "/proc/self/exe";
  std::vector<std::string> parts = {
      formatted("{} {}", fs::file_size(program, ignored),
                fs::last_write_time(program, ignored).time_since_epoch().count()),
      cpu_identity(), format_cpus(allowed_cpus()), formatted("{}", cpu_quota().value_or(0))};
  for (const auto& [name, value] : recordable_environment()) {
    // A job that is queued again gets other numbers. The GPUs themselves are among a case's facts.
    if (!name.starts_with("SLURM_") && name != "CUDA_VISIBLE_DEVICES") {
      parts.push_back(name + "=" + value);
    }
  }
  if (const char* library = std::getenv("CNNBENCH_LIBTENSORFLOW")) {
    parts.push_back(library + digest_of(library));
  }
  surroundings_ = join(parts, "\n");
}

const std::string& Fingerprinter::digest_of(const fs::path& path, bool only_checkpoints) {
  const auto [entry, is_new] = digests_.try_emplace({path, only_checkpoints});
  if (std::error_code ignored; is_new && fs::is_directory(path, ignored)) {
    entry->second = std::to_string(hash_of_folder(path, only_checkpoints));
  } else if (is_new && fs::is_regular_file(path, ignored)) {
    entry->second = std::to_string(hash_of_start(path, std::numeric_limits<int64_t>::max()));
  }
  return entry->second;
}

std::string Fingerprinter::fingerprint_of(const TrialPlan& plan, const CaseInputs& inputs) {
  std::vector<std::string> parts = secrets_of(plan.run).identifying_words();
  parts.push_back(formatted("{} {} {}", surroundings_, plan.largest_batch_up_to, plan.run.keep_diverged));
  parts.insert(parts.end(), inputs.facts.begin(), inputs.facts.end());
  for (const fs::path& path : inputs.paths) {
    parts.push_back(digest_of(path));
  }
  for (const fs::path& path : inputs.checkpoint_folders) {
    parts.push_back(digest_of(path, /*only_checkpoints=*/true));
  }
  const std::vector<std::string>& launcher = plan.run.launcher;
  for (size_t i = 0; i < launcher.size(); ++i) {
    if (is_program_or_script(launcher[i], i > 0 ? launcher[i - 1] : "")) {
      parts.push_back(digest_of(launcher[i]));
    }
  }
  for (const StoredThreshold& threshold : plan.trial.thresholds) {
    parts.push_back(formatted("{} {} {}", threshold.metric, threshold.minimum, threshold.maximum));
  }
  if (plan.baseline) {
    const auto [entry, is_new] = baselines_.try_emplace(plan.baseline->path, 0);
    if (is_new) {
      for (const StoredResult& result : *plan.baseline->results) {
        entry->second = Random(entry->second).fork(formatted("{}", result.images_per_second)).bits();
      }
    }
    parts.push_back(formatted("{} {}", entry->second, plan.baseline->tolerance));
  }
  return formatted("{:016x}\n", Random(0).fork(join(parts, "\n")).bits());
}

}  // namespace cnnbench
