#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace cnnbench::report {

// The lines and files of convnet-benchmarks' scripts.

enum class ConvnetPhase : uint8_t { kForward, kForwardBackward };

struct PhaseTiming {
  ConvnetPhase phase = ConvnetPhase::kForward;
  std::string timestamp;
  int64_t steps = 0;
  double mean_seconds = 0;
  double deviation_seconds = 0;  // of the population
};

// "2017-04-04 12:28:17.663471"
std::string local_timestamp();

// Of one or more steps, stamped with the present time.
PhaseTiming summarize_phase(ConvnetPhase phase, std::span<const double> step_seconds);

std::string format_convnet_step(std::string_view timestamp, int64_t step, double seconds);
std::string format_phase(const PhaseTiming& timing);
std::string format_phases_csv(std::span<const PhaseTiming> timings);
// In the form of Collective Knowledge's tmp-ck-timer.json.
std::string format_phases_json(std::span<const PhaseTiming> timings);

}  // namespace cnnbench::report
