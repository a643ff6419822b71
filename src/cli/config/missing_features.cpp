#include "cli/config/missing_features.h"

#include "base/format.h"

namespace cnnbench {
namespace {

// Whoever builds one of these deletes its row. Flags that act only together with a listed one need no entry.
constexpr MissingFeature kMissingFeatures[] = {
    {.what = "TensorRT",
     .flag = "trt_mode",
     .remedy = "A later version brings it. Leave the flag out to time inference on the native engine."},
};

}  // namespace

std::span<const MissingFeature> missing_features() { return kMissingFeatures; }

void refuse_missing_features(const FlagValues& flags) {
  for (const MissingFeature& feature : kMissingFeatures) {
    if (flags.changed(feature.flag)) {
      throw UsageError(formatted("{}: this version lacks {}. {}", flags.argument(feature.flag), feature.what,
                                 feature.remedy));
    }
  }
}

}  // namespace cnnbench
