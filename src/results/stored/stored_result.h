#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <limits>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "measure/facts.h"

namespace cnnbench::results {

// A figure that a file does not give.
inline constexpr double kNoFigure = std::numeric_limits<double>::quiet_NaN();

// Values by name, both as people read them: {"batch_size", "32"}, {"--xla", "true"}. What a file does not say
// has no entry.
using Facts = std::map<std::string, std::string>;

struct StoredThreshold {
  std::string metric;
  double value = kNoFigure;
  double minimum = kNoFigure;
  double maximum = kNoFigure;
  bool met = true;

  std::string describe() const;  // "images_per_sec is 8.2, and must be at least 10"
};

// What a suite adds to a result. All is empty for a run that was started by hand.
struct StoredTrial {
  std::string suite;
  std::string case_name;
  int64_t number = 0;   // from 1
  std::string pairing;  // trials that share this and their number ran back to back
  std::string unit;     // the GPU, NUMA node or host that it was confined to
  std::string status;
  std::string reason;
  double wall_seconds = kNoFigure;
  int64_t largest_batch = 0;  // if the trial was a search for that
  std::vector<StoredThreshold> thresholds;
};

// A layer or a kind of op, in one step.
struct StoredWork {
  std::string name;
  double seconds = 0;
  double flops = 0;
  double bytes = 0;
};

struct StoredFinding {
  std::string evidence;
  std::string advice;
};

// Why a run was no faster.
struct StoredExplanation {
  std::string limit;  // empty if the run has no verdict
  std::string summary;
  std::vector<StoredFinding> findings;
  double peak_flops_per_second = kNoFigure;
  double peak_bytes_per_second = kNoFigure;
  std::vector<StoredWork> layers;
  std::vector<StoredWork> kinds;
};

// One run, as a result file or a log tells it.
struct StoredResult {
  std::filesystem::path file;
  std::string source;  // the file, and which of its runs if it has several
  std::string host;
  std::string label;
  double unix_seconds = kNoFigure;
  bool dated_by_file = false;      // it gives no time, so that is when its file was last changed
  bool imported = false;           // from a log, which gives less than a result file
  bool may_be_one_worker = false;  // so other results may be of the same run of its job

  Facts configuration;  // what makes it one case and not another
  Facts procedure;      // what may differ between trials of a case: length, seed, placement
  Facts hardware;
  Facts software;
  std::vector<std::string> arguments;
  int64_t batch_size = 0;  // of one replica. It and the next two are 0 if unknown.
  int64_t global_batch_size = 0;
  int64_t replicas = 0;             // on all workers
  double memory_bytes = kNoFigure;  // of the machine
  double gpu_memory_bytes = kNoFigure;
  std::string checksum;           // of a burn-in's fixed step
  bool checksum_repeats = false;  // nothing in the run is left to chance, so a like run must get the same

  double images_per_second = kNoFigure;
  std::string fault;  // why that speed must not be used; empty for a usable run
  std::vector<measure::Warning> warnings;
  bool held_by_quota = false;  // its only disturbance was a quota of a fractional number of CPUs
  double gigaflops_per_second = kNoFigure;
  double peak_memory_bytes = kNoFigure;
  double top_1 = kNoFigure;
  double top_5 = kNoFigure;
  // A log shows only some steps. Each time is then the mean of all steps up to that one.
  std::vector<double> step_seconds;
  std::vector<double> losses;
  std::vector<double> step_numbers;  // empty: 1, 2, 3 and so on

  StoredTrial trial;
  StoredExplanation explanation;

  std::string fact(const std::string& name) const;  // of any kind; empty if unknown
  double figure(const std::string& name) const;     // a fact as a number, or kNoFigure
  std::string processor() const;                    // the GPU if it ran on one, else the CPU
  std::string node() const;                         // its host and unit; empty if it names neither
  bool usable() const { return fault.empty(); }
  bool has_warning(std::string_view code) const;
  bool disturbed() const;  // something slowed it down that its platform does not show
  // Why it counts as a failure: its fault, or the thresholds that it missed. Empty if it passed.
  std::string failure() const;
  // `fraction` 0.5 gives the median. kNoFigure unless every step's time is known.
  double step_percentile(double fraction) const;
  double last_loss() const { return losses.empty() ? kNoFigure : losses.back(); }
};

using StoredResults = std::vector<StoredResult>;

// Runs that belong together. They point into a StoredResults, which must outlive them.
using Trials = std::vector<const StoredResult*>;

Trials as_trials(const StoredResults& results);
Trials trials_where(const Trials& trials, const std::function<bool(const StoredResult&)>& holds);
bool all_usable(const Trials& trials);
Trials usable_trials(const Trials& trials);
Trials undisturbed_trials(const Trials& trials);

// What result files and logs have in common, so that both yield the same facts.

// An empty value is unknown, and makes no fact.
void set_fact(Facts& facts, const char* name, const std::string& value);

// Keeps the command line, and makes a fact of each flag that no other fact covers.
void adopt_arguments(std::vector<std::string> arguments, StoredResult& result);

// Sizes that are not positive are unknown.
void adopt_batch(int64_t batch_size, int64_t global_batch_size, int64_t batches_per_step,
                 StoredResult& result);

// "gpu" or "cpu", from a name such as "/job:worker/replica:0/task:1/gpu:0".
std::string device_kind(std::string_view device);

// Gives the result a fault if it has none yet, and its warnings or figures call for one.
void find_fault(StoredResult& result, bool keep_diverged);

// What the names of one series share, such as "cn007" and "cn012".
std::string without_digits(std::string name);

// The first date in the text, as in "2018-11-09 17:04:05", "2018-11-09" or "20181109", taken as UTC. Else
// kNoFigure.
double unix_seconds_in(std::string_view text);

}  // namespace cnnbench::results
