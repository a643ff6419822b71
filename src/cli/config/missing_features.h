#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cli/flag_values.h"

namespace cnnbench {

// Something that the flags can ask for, but that this version cannot do.
struct MissingFeature {
  std::string_view what;  // reads on after "this version lacks "
  // Between spaces: NAME for any value but the default, or NAME=VALUE. A flag asks only if it acts.
  std::string_view flags;
  std::string_view remedy;
  bool passes_dry_run = true;  // whether the header can be worked out without it
};

std::span<const MissingFeature> missing_features();

// Throws a UsageError that lists all that the flags ask for in vain. Under --dry_run, returns notes instead
// for whatever passes one.
std::vector<std::string> refuse_missing_features(const FlagValues& flags);

}  // namespace cnnbench
