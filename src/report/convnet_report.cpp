#include "report/convnet_report.h"

#include <array>
#include <chrono>
#include <cmath>
#include <ctime>
#include <numeric>
#include <vector>

#include "base/text.h"

namespace cnnbench::report {
namespace {

std::string_view name_of(ConvnetPhase phase) {
  return phase == ConvnetPhase::kForward ? "Forward" : "Forward-backward";
}

}  // namespace

std::string local_timestamp() {
  const auto now = std::chrono::system_clock::now();
  const auto second = std::chrono::floor<std::chrono::seconds>(now);
  const std::time_t time = std::chrono::system_clock::to_time_t(second);
  std::tm local{};
  localtime_r(&time, &local);
  std::array<char, 32> text{};
  const size_t length = std::strftime(text.data(), text.size(), "%Y-%m-%d %H:%M:%S", &local);
  return formatted("{}.{:06}", std::string_view(text.data(), length),
                   (now - second) / std::chrono::microseconds(1));
}

PhaseTiming summarize_phase(ConvnetPhase phase, std::span<const double> step_seconds) {
  const auto count = static_cast<double>(step_seconds.size());
  const double mean = std::accumulate(step_seconds.begin(), step_seconds.end(), 0.0) / count;
  double squares = 0;
  for (const double seconds : step_seconds) {
    squares += (seconds - mean) * (seconds - mean);
  }
  return {.phase = phase,
          .timestamp = local_timestamp(),
          .steps = std::ssize(step_seconds),
          .mean_seconds = mean,
          .deviation_seconds = std::sqrt(squares / count)};
}

std::string format_convnet_step(std::string_view timestamp, int64_t step, double seconds) {
  return formatted("{}: step {}, duration = {:.3f}", timestamp, step, seconds);
}

std::string format_phase(const PhaseTiming& timing) {
  return formatted("{}: {} across {} steps, {:.3f} +/- {:.3f} sec / batch", timing.timestamp,
                   name_of(timing.phase), timing.steps, timing.mean_seconds, timing.deviation_seconds);
}

std::string format_phases_csv(std::span<const PhaseTiming> timings) {
  std::string text;
  for (const PhaseTiming& timing : timings) {  // rows end as those of Python's csv module do
    text += formatted("{},{},{},{},{}\r\n", name_of(timing.phase), timing.timestamp, timing.steps,
                      timing.mean_seconds, timing.deviation_seconds);
  }
  return text;
}

std::string format_phases_json(std::span<const PhaseTiming> timings) {
  std::vector<std::string> members;
  for (const PhaseTiming& timing : timings) {
    const auto add = [&](std::string_view key) {
      members.push_back(formatted("  \"{}\": {}", key, timing.mean_seconds));
    };
    if (timing.phase == ConvnetPhase::kForward) {
      add("time_fw_norm");
    } else {
      add("time_fwbw_norm");
      add("execution_time");
    }
  }
  return "{\n" + join(members, ",\n") + "\n}\n";
}

}  // namespace cnnbench::report
