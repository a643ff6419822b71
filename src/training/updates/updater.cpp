#include "training/updates/updater.h"

#include "base/clock.h"
#include "training/updates/team.h"

namespace cnnbench {

bool Updater::vote_on_overflow(Team team, bool overflowed) {
  const Stopwatch wait;
  const bool any = team_any(team, overflowed);
  times_.waiting_seconds += wait.seconds();
  return any;
}

}  // namespace cnnbench
