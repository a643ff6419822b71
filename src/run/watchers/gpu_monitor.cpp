#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "base/format.h"
#include "base/text.h"
#include "engines/gpu.h"
#include "measure/gpu_meter.h"
#include "run/watchers/watchers.h"

namespace cnnbench {
namespace {

std::vector<GpuRecord> gpus_of(const EngineConfig& engine) {
  std::vector<GpuRecord> devices;
  for (const int index : engine.gpu_options.all) {
    const gpu::Card& card = gpu::inventory().cards.at(index);
    devices.push_back({.index = index,
                       .name = card.name,
                       .bus_id = card.bus_id,
                       .generation = card.generation,
                       .memory_bytes = card.memory_bytes});
  }
  return devices;
}

// Of this process alone, since it reads only its own GPUs.
std::optional<double> images_per_joule(const Result& result, const std::vector<GpuRecord>& devices) {
  double watts = 0;
  for (const GpuRecord& device : devices) {
    if (!device.watts || !result.has_steps()) {
      return std::nullopt;
    }
    watts += *device.watts;
  }
  const RunSetup& setup = result.setup;
  const int64_t images = std::ssize(result.timings.step_seconds) * setup.batch_size * setup.batches_per_step *
                             std::ssize(devices) -
                         result.timings.padding;
  return static_cast<double>(images) / result.timings.seconds / watts;
}

// Samples on a thread of its own, because a call of NVML can take milliseconds.
class GpuMonitor final : public Watcher {
 public:
  explicit GpuMonitor(Run& run)
      : run_(run),
        meter_(gpus_of(run.config.engine)),
        sampler_([this](const std::stop_token& stop) { sample(stop); }) {}

  void step_starts(int64_t number) override { timing_ = number >= 1; }
  void evaluation_starts() override { pause(); }
  void evaluation_ends(const Evaluation& /*evaluation*/) override { pause(); }
  void training_ends() override { pause(); }

  void run_ends(Result& result) override {
    pause();
    const std::scoped_lock lock(mutex_);
    GpuFacts facts{.devices = meter_.records(), .has_nvml = meter_.works()};
    facts.images_per_joule = images_per_joule(result, facts.devices);
    add_software(facts);
    std::ranges::for_each(facts.devices, [&](const GpuRecord& device) { warn_of_throttling(device); });
    result.gpu = std::move(facts);
  }

 private:
  void pause() {
    timing_ = false;
    paused_ = true;
  }

  void sample(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    std::condition_variable_any alarm;
    while (!stop.stop_requested()) {
      if (paused_.exchange(false)) {
        meter_.pause();
      }
      if (timing_) {
        meter_.sample();
      }
      alarm.wait_for(lock, stop, std::chrono::milliseconds(100), [] { return false; });
    }
  }

  void add_software(GpuFacts& facts) const {
    const EngineConfig& engine = run_.config.engine;
    const int newest = gpu::inventory().cuda_version;
    facts.versions = {{"driver", meter_.driver_version()},
                      {"driver_cuda", formatted("{}.{}", newest / 1000, newest % 1000 / 10)}};
    if (!engine.record->takes<GpuOptions>()) {
      return;
    }
    for (const auto& [name, version] : engine_libraries(engine)) {
      facts.versions[lower_case(name)] = version;
    }
    facts.tf32 = engine.gpu_options.tf32 && engine.precision == Precision::kFp32 &&
                 facts.devices.front().generation >= gpu::kFirstWithBf16AndTf32;
  }

  // A busy GPU is meant to reach its power limit, so that is no fault.
  void warn_of_throttling(const GpuRecord& device) {
    for (const char* cause : {"temperature", "power_brake", "hardware"}) {
      if (device.throttled.contains(cause) && device.throttled.at(cause) > 0) {
        run_.warn(
            {.code = "gpu_throttled",
             .message = formatted("GPU {} lowered its clock in {:.0f}% of the samples (cause: {}), which "
                                  "slows the run down. Check its cooling and its power supply.",
                                  device.index, 100 * device.throttled.at(cause), cause)});
        return;
      }
    }
  }

  Run& run_;
  std::mutex mutex_;
  GpuMeter meter_;
  std::atomic<bool> timing_ = false;
  std::atomic<bool> paused_ = false;
  std::jthread sampler_;
};

}  // namespace

std::unique_ptr<Watcher> make_gpu_monitor(Run& run) { return std::make_unique<GpuMonitor>(run); }

}  // namespace cnnbench
