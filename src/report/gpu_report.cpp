#include "report/gpu_report.h"

#include <nlohmann/json.hpp>

#include "base/format.h"
#include "base/text.h"
#include "report/json_values.h"
#include "report/titled_lines.h"

namespace cnnbench {
namespace {

nlohmann::ordered_json gpu_value(const GpuReading& reading) {
  if (reading.samples == 0) {
    return {};
  }
  return {{"mean", reading.mean()}, {"min", reading.least}, {"max", reading.most}};
}

nlohmann::ordered_json gpu_value(const GpuRecord& device) {
  return {{"index", device.index},
          {"name", device.name},
          {"bus_id", device.bus_id},
          {"compute_capability", formatted("{}.{}", device.generation / 10, device.generation % 10)},
          {"memory_bytes", device.memory_bytes},
          {"power_limit_watts", value_or_null(device.power_limit_watts)},
          {"max_clock_mhz", value_or_null(device.top_clock_mhz)},
          {"clock_mhz", gpu_value(device.clock_mhz)},
          {"memory_clock_mhz", gpu_value(device.memory_clock_mhz)},
          {"temperature_celsius", gpu_value(device.celsius)},
          {"used_memory_bytes", gpu_value(device.used_memory_bytes)},
          {"power_watts", value_or_null(device.watts)},
          {"throttled", known_or_null(device.throttled)}};
}

std::string gpu_line(const GpuRecord& device) {
  std::vector<std::string> parts = {device.name, format_bytes(device.memory_bytes)};
  if (device.clock_mhz.samples > 0) {
    parts.push_back(formatted("{:.0f} MHz", device.clock_mhz.mean()) +
                    (device.top_clock_mhz ? formatted(" of {:.0f}", *device.top_clock_mhz) : ""));
  }
  if (device.watts) {
    parts.push_back(formatted("{:.0f} W", *device.watts) +
                    (device.power_limit_watts ? formatted(" of {:.0f}", *device.power_limit_watts) : ""));
  }
  if (device.celsius.samples > 0) {
    parts.push_back(formatted("up to {:.0f} C", device.celsius.most));
  }
  for (const auto& [cause, share] : device.throttled) {
    if (share > 0) {
      parts.push_back(formatted("throttled by {} {:.0f}% of the time", cause, 100 * share));
    }
  }
  return join(parts, ", ");
}

}  // namespace

nlohmann::ordered_json gpu_json(const Result& result) {
  const GpuFacts& facts = result.gpu.value();
  nlohmann::ordered_json json;
  for (const GpuRecord& device : facts.devices) {
    json["devices"].push_back(gpu_value(device));
  }
  for (const auto& [name, version] : facts.versions) {
    json[name + "_version"] = known_or_null(version);
  }
  json["tf32"] = value_or_null(facts.tf32);
  json["images_per_joule"] = value_or_null(facts.images_per_joule);
  return json;
}

std::string format_gpu_summary(const Result& result) {
  const GpuFacts& facts = result.gpu.value();
  TitledLines lines;
  for (const GpuRecord& device : facts.devices) {
    lines.add(formatted("GPU {}:", device.index), gpu_line(device));
  }
  lines.add("GPU driver:", facts.has_nvml
                               ? facts.versions.at("driver")
                               : "its libnvidia-ml.so.1 did not start, so clocks and power are unknown");
  if (facts.images_per_joule) {
    lines.add("Energy:", formatted("{:.2f} images per joule, of the GPUs alone", *facts.images_per_joule));
  }
  return lines.text();
}

}  // namespace cnnbench
