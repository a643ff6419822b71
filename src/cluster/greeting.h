#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cluster/join.h"

namespace cnnbench {

// Two members of a list of hosts share a stream for each channel, and a last one for notices. The one with
// the higher rank calls the other, and opens each stream with a greeting.
inline constexpr int kLanesPerPeer = 4;

// A line of ASCII with the version of the protocol, a digest of the members, the two ranks and 128 random
// bits. Only the two ever see it, so it serves as the caller's password once the caller's address has
// confirmed it.
std::string new_greeting(const std::vector<Member>& members, int caller, int callee);

struct GreetingCheck {
  std::optional<int> caller;  // the other member that it claims to come from
  // Empty if that member would be welcome. Both read on after "because ".
  std::string fault;
  std::string explanation;  // only for a caller that has proven its address
};

GreetingCheck check_greeting(std::string_view text, const std::vector<Member>& members, int own_rank);

}  // namespace cnnbench
