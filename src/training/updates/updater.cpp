#include "training/updates/updater.h"

#include <algorithm>

#include "base/clock.h"
#include "training/updates/team.h"

namespace cnnbench {

std::optional<int> first_survivor(const std::vector<int>& ranks, const std::vector<int>& survivors) {
  const auto first = std::ranges::find_first_of(ranks, survivors);
  return first == ranks.end() ? std::nullopt : std::optional(*first);
}

bool Updater::vote_on_overflow(Team team, bool overflowed) {
  const Stopwatch wait;
  const bool any = team_any(team, overflowed);
  times_.waiting_seconds += wait.seconds();
  return any;
}

}  // namespace cnnbench
