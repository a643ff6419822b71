#pragma once

#include <cmath>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engines/engine.h"

// Autotuning for any engine: which layers to time, how a winner is found, and the cache that keeps it. The
// engine says which kernels a layer has, and how to run one.

namespace cnnbench::engines {

// The fastest kernel by TunableLayer::key. A file of the kernel cache has a line for each, with a tab
// between.
using KernelChoices = std::map<std::string, std::string>;

// The file only saves time, so one that is missing or damaged gives fewer choices, and never an error.
KernelChoices read_kernel_cache(const std::filesystem::path& file);
// Adds to what the file holds by now, taking turns with other processes on any host. Throws a RunError.
void add_to_kernel_cache(const std::filesystem::path& file, const KernelChoices& choices);

// One layer alone with one of its kernels, already warmed up.
class KernelTrial {
 public:
  using Fingerprints = std::vector<std::vector<float>>;

  virtual ~KernelTrial() = default;

  // Runs the kernel once, and returns the seconds that it took.
  virtual double run() = 0;
  // A digest of each output. An engine gives these if its self-check cannot reach every kernel.
  virtual Fingerprints fingerprints() { return {}; }
};

struct TunableLayer {
  std::string name;                  // its op and shapes
  std::string key;                   // in the cache
  std::vector<std::string> kernels;  // the heuristic's choice comes first
  // Takes an index into `kernels`. Returns null if that kernel turns out to refuse the layer. A RunError, as
  // for lack of memory, leaves the layer to the heuristic for this run.
  std::function<std::unique_ptr<KernelTrial>(size_t kernel)> make_trial;
};

class Autotuner {
 public:
  struct Rules {
    double least_gain = 0;  // the share of the time that a rival of the heuristic's choice must save
    double budget_seconds = INFINITY;  // no trial begins after this, over all calls of tune()
  };

  // `file` must be for this kind of device and these settings. If it is empty, nothing is ever timed.
  Autotuner(std::filesystem::path file, Rules rules);

  const KernelChoices& known() const { return known_; }
  // An index into the layer's kernels. Empty if the cache names none of them.
  std::optional<size_t> measured_kernel(const TunableLayer& layer) const;

  // For Engine::kernel_choices() and Engine::tune(). The layers must be distinct.
  std::vector<KernelChoice> choices(std::span<const TunableLayer> layers) const;
  Tuning tune(std::span<const TunableLayer> layers);

 private:
  void tune_layer(const TunableLayer& layer, Tuning& tuning);

  std::filesystem::path file_;
  Rules rules_;
  KernelChoices known_;
  double seconds_spent_ = 0;
};

}  // namespace cnnbench::engines
