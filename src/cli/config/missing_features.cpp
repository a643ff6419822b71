#include "cli/config/missing_features.h"

#include "base/text.h"

namespace cnnbench {
namespace {

// Whoever builds one of these deletes its row. Flags that act only together with a listed one need no entry.
constexpr MissingFeature kMissingFeatures[] = {
    {.what = "TensorRT",
     .flags = "trt_mode",
     .remedy = "A later version brings it. Leave the flag out to time inference on the native engine.",
     .passes_dry_run = false},
};

// `entry` is an item of MissingFeature::flags. Returns the argument that asks for it, or nothing.
std::string request_for(const std::string& entry, const FlagValues& flags) {
  const std::vector<std::string> parts = split(entry, '=');
  const std::string& name = parts.front();
  const bool chosen = parts.size() > 1 ? flags.is(name, parts.back()) : flags.changed(name);
  return chosen && flags.acts(*find_flag(name)) ? flags.argument(name) : "";
}

}  // namespace

std::span<const MissingFeature> missing_features() { return kMissingFeatures; }

std::vector<std::string> refuse_missing_features(const FlagValues& flags) {
  std::vector<std::string> notes;
  std::vector<std::string> refusals;
  for (const MissingFeature& feature : kMissingFeatures) {
    for (const std::string& entry : split(feature.flags, ' ')) {
      const std::string argument = request_for(entry, flags);
      if (argument.empty()) {
        continue;
      }
      const std::string lack = argument + ": this version lacks " + std::string(feature.what);
      if (feature.passes_dry_run && flags.boolean("dry_run")) {
        notes.push_back(lack + ", so only a dry run accepts it.");
      } else {
        refusals.push_back(lack + ". " + std::string(feature.remedy));
      }
    }
  }
  if (!refusals.empty()) {
    throw UsageError(join(refusals, "\n       "));  // lined up after "error: "
  }
  return notes;
}

}  // namespace cnnbench
