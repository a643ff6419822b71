#include "cli/config/flag_settings.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using SettingValue = decltype(FlagSetting::value);

bool describes_a_run(const FlagGroup& group) {
  const auto is_it = [&](const FlagGroup* other) { return other->title == group.title; };
  return !group.renamed &&
         std::ranges::none_of(std::initializer_list<const FlagGroup*>{&kProgramFlags, &kConvnetFlags,
                                                                      &kSuiteFlags, &kResultFlags},
                              is_it);
}

SettingValue typed_value(const FlagValues& flags, const Flag& flag) {
  if (!flags.has(flag.name)) {
    return {};
  }
  if (flag.is_list) {
    return flags.list(flag.name);
  }
  if (flag.type == FlagType::kBoolean) {
    return flags.boolean(flag.name);
  }
  if (flag.type == FlagType::kInteger) {
    return flags.integer(flag.name);
  }
  if (flag.type == FlagType::kReal && std::isfinite(flags.real(flag.name))) {  // JSON has no infinity
    return flags.real(flag.name);
  }
  return flags.text(flag.name);
}

}  // namespace

std::vector<FlagSetting> flag_settings(const FlagValues& flags, const RunSetup& setup) {
  const bool on_gpu = std::ranges::any_of(
      setup.devices, [](const std::string& device) { return device.find("/gpu:") != std::string::npos; });
  const std::vector<FlagSetting> chosen = {{"batch_size", setup.batch_size},
                                           {"num_batches", setup.timed_steps},
                                           {"num_warmup_batches", setup.warmup_steps},
                                           {"data_name", setup.dataset},
                                           {"precision", setup.precision},
                                           {"device", std::string(on_gpu ? "gpu" : "cpu")}};
  std::vector<FlagSetting> settings;
  for (const FlagGroup& group : flag_groups()) {
    for (const Flag& flag : describes_a_run(group) ? group.flags : std::span<const Flag>()) {
      const auto choice = std::ranges::find(chosen, flag.name, &FlagSetting::name);
      settings.push_back({.name = std::string(flag.name),
                          .value = choice != chosen.end() ? choice->value : typed_value(flags, flag)});
    }
  }
  return settings;
}

}  // namespace cnnbench
