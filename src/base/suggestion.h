#pragma once

#include <span>
#include <string>
#include <string_view>

namespace cnnbench {

// "Did you mean <prefix><candidate>? " for the candidate that `word` is most likely a slip for, or the
// start or a part of. Empty if none comes close.
std::string did_you_mean(std::string_view word, std::span<const std::string> candidates,
                         std::string_view prefix = "");

}  // namespace cnnbench
