#include "engines/autotuner.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <system_error>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/floats.h"
#include "base/text.h"

namespace cnnbench::engines {
namespace {

// Held while a file of the cache is rewritten. It is a folder, since mkdir is atomic on every shared file
// system, where flock may be missing, or hold for one host only. A writer that cannot get it goes on without:
// the file is still replaced whole, and at worst somebody measures a layer again.
class WriterLock {
 public:
  explicit WriterLock(std::filesystem::path lock) : lock_(std::move(lock)) {
    // A lock's age is how long we have seen it, as the clocks of hosts differ, and a pid means nothing on
    // another host.
    constexpr double kAbandonedSeconds = 3;
    constexpr double kMostWaitSeconds = 30;
    std::optional<Holder> seen;
    Stopwatch since_seen;
    for (const Stopwatch waited; waited.seconds() < kMostWaitSeconds;) {
      held_ = mkdir(lock_.c_str(), 0777) == 0;
      if (held_ || errno != EEXIST) {
        return;
      }
      if (const std::optional<Holder> now = holder(); !now || now != seen) {
        seen = now;
        since_seen = {};
      } else if (since_seen.seconds() > kAbandonedSeconds && rmdir(lock_.c_str()) != 0 && errno != ENOENT) {
        return;
      }
      // Ever longer, so that a thousand nodes do not swamp the file server.
      std::this_thread::sleep_for(std::chrono::duration<double>(0.01 + waited.seconds() / 20));
    }
  }
  ~WriterLock() {
    if (held_) {
      rmdir(lock_.c_str());
    }
  }
  WriterLock(const WriterLock&) = delete;
  WriterLock& operator=(const WriterLock&) = delete;

 private:
  using Holder = std::tuple<ino_t, time_t, long>;

  std::optional<Holder> holder() const {
    struct stat facts{};
    if (lstat(lock_.c_str(), &facts) != 0) {
      return std::nullopt;
    }
    return Holder(facts.st_ino, facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec);
  }

  std::filesystem::path lock_;
  bool held_ = false;
};

bool is_printable(std::string_view text) {
  return !text.empty() && std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

// A choice is kept for good, and a busy machine can slow any one run. So the two run in turns, and the rival
// must win nearly every round. Returns its best time over the incumbent's if it does.
std::optional<double> race(KernelTrial& incumbent, KernelTrial& rival, double least_gain) {
  constexpr int kRounds = 6;
  constexpr int kForgivenLosses = 1;
  double incumbents_best = INFINITY;
  double rivals_best = INFINITY;
  for (int round = 0, losses = 0; round < kRounds; ++round) {
    const double to_beat = incumbent.run();
    const double seconds = rival.run();
    if (seconds > (1 - least_gain) * to_beat && ++losses > kForgivenLosses) {
      return std::nullopt;
    }
    incumbents_best = std::min(incumbents_best, to_beat);
    rivals_best = std::min(rivals_best, seconds);
  }
  return rivals_best / incumbents_best;
}

// Rounding and a few flipped ReLUs stay well below the limit. A misplaced or missing part does not.
bool give_the_same(KernelTrial& rival, KernelTrial& incumbent) {
  constexpr double kMostDifference = 0.03;
  return std::ranges::equal(
      rival.fingerprints(), incumbent.fingerprints(),
      [](const auto& got, const auto& expected) { return relative_error(got, expected) <= kMostDifference; });
}

}  // namespace

KernelChoices read_kernel_cache(const std::filesystem::path& file) {
  constexpr uintmax_t kLargestFile = 16 << 20;
  KernelChoices choices;
  if (std::error_code error; std::filesystem::file_size(file, error) > kLargestFile || error) {
    return choices;
  }
  std::vector<std::string> lines = split(read_file_if_present(file).value_or(""), '\n');
  // On NFS a read ends early if another host replaces the file, and half a name may be another kernel's.
  lines.pop_back();
  for (const std::string& line : lines) {
    if (const std::vector<std::string> fields = split(line, '\t');
        fields.size() == 2 && is_printable(fields[0]) && is_printable(trim(fields[1]))) {
      choices[fields[0]] = trim(fields[1]);
    }
  }
  return choices;
}

void add_to_kernel_cache(const std::filesystem::path& file, const KernelChoices& choices) {
  // The nodes of a job all finish at once, and most of them have nothing new.
  if (std::ranges::includes(read_kernel_cache(file), choices)) {
    return;
  }
  std::error_code ignored;  // writing then fails, and says why
  std::filesystem::create_directories(file.parent_path(), ignored);
  const WriterLock lock(file.string() + ".lock");
  const KernelChoices stored = read_kernel_cache(file);
  KernelChoices all = choices;
  all.insert(stored.begin(), stored.end());
  if (all == stored) {
    return;
  }
  std::string text;
  for (const auto& [layer, kernel] : all) {
    text += formatted("{}\t{}\n", layer, kernel);
  }
  write_file(file, text);
}

Autotuner::Autotuner(std::filesystem::path file, Rules rules)
    : file_(std::move(file)), rules_(rules), known_(read_kernel_cache(file_)) {}

std::optional<size_t> Autotuner::measured_kernel(const TunableLayer& layer) const {
  const auto entry = known_.find(layer.key);
  const auto named =
      entry == known_.end() ? layer.kernels.end() : std::ranges::find(layer.kernels, entry->second);
  return named == layer.kernels.end() ? std::nullopt : std::optional<size_t>(named - layer.kernels.begin());
}

std::vector<KernelChoice> Autotuner::choices(std::span<const TunableLayer> layers) const {
  std::vector<KernelChoice> all;
  for (const TunableLayer& layer : layers) {
    const std::optional<size_t> measured = measured_kernel(layer);
    all.push_back({.layer = layer.name,
                   .kernel = layer.kernels[measured.value_or(0)],
                   .measured = measured.has_value()});
  }
  return all;
}

Tuning Autotuner::tune(std::span<const TunableLayer> layers) {
  Tuning tuning{.file = file_};
  const Stopwatch stopwatch;
  for (const TunableLayer& layer : layers) {
    if (file_.empty() || measured_kernel(layer)) {
      continue;
    }
    if (seconds_spent_ + stopwatch.seconds() > rules_.budget_seconds) {
      tuning.trouble =
          "the time for that ran out, so the heuristic chose the other layers' kernels. The next run "
          "measures "
          "more.";
      break;
    }
    try {
      tune_layer(layer, tuning);
    } catch (const RunError& error) {
      tuning.trouble = error.what();
    }
  }
  tuning.seconds = stopwatch.seconds();
  seconds_spent_ += tuning.seconds;
  return tuning;
}

// The first kernel that runs is the incumbent. Each other one races it, so only two trials hold memory at
// once.
void Autotuner::tune_layer(const TunableLayer& layer, Tuning& tuning) {
  std::unique_ptr<KernelTrial> incumbent;
  std::string fastest;
  double least_ratio = 1;
  std::vector<std::string> wrong;
  for (size_t kernel = 0; kernel < layer.kernels.size(); ++kernel) {
    std::unique_ptr<KernelTrial> trial = layer.make_trial(kernel);
    if (!trial) {
      continue;
    }
    if (!incumbent) {
      incumbent = std::move(trial);
      fastest = layer.kernels[kernel];
    } else if (const double ratio = race(*incumbent, *trial, rules_.least_gain).value_or(1);
               ratio < least_ratio) {
      if (give_the_same(*trial, *incumbent)) {
        least_ratio = ratio;
        fastest = layer.kernels[kernel];
      } else {
        wrong.push_back(layer.kernels[kernel]);
      }
    }
  }
  if (!incumbent) {
    tuning.trouble = formatted("no kernel ran in the trial of {}.", layer.name);
    return;
  }
  known_[layer.key] = fastest;
  if (wrong.empty()) {
    tuning.measured[layer.key] = fastest;
  } else {  // not stored, so that every run says so
    tuning.trouble = formatted(
        "passed over {}, which gave other results than {} for {}. The device or a library may be faulty.",
        join(wrong, " and "), fastest, layer.name);
  }
}

}  // namespace cnnbench::engines
