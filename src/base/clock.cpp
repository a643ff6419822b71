#include "base/clock.h"

#include <array>
#include <ctime>

#include "base/text.h"

namespace cnnbench::inline base {
namespace {

std::timespec calendar_time() {
  std::timespec time{};
  std::timespec_get(&time, TIME_UTC);
  return time;
}

}  // namespace

double unix_seconds() {
  const std::timespec time = calendar_time();
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

std::string utc_timestamp() {
  const std::timespec time = calendar_time();
  std::tm fields{};
  std::array<char, 32> text{};
  std::strftime(text.data(), text.size(), "%Y-%m-%dT%H:%M:%S", gmtime_r(&time.tv_sec, &fields));
  return formatted("{}.{:06}Z", text.data(), time.tv_nsec / 1000);
}

}  // namespace cnnbench::inline base
