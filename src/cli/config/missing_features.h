#pragma once

#include <span>
#include <string_view>

#include "cli/flag_values.h"

namespace cnnbench {

// Something that a flag can ask for, but that this version cannot do.
struct MissingFeature {
  std::string_view what;  // reads on after "this version lacks "
  std::string_view flag;  // which asks for it with any value but the default
  std::string_view remedy;
};

std::span<const MissingFeature> missing_features();

// Throws a UsageError if the flags ask for one, in a dry run too.
void refuse_missing_features(const FlagValues& flags);

}  // namespace cnnbench
