#include "suite/interleave.h"

#include <unistd.h>

#include "base/error.h"
#include "base/format.h"
#include "base/wall_time.h"
#include "suite/trial_runner.h"

namespace cnnbench {

std::array<StoredResults, 2> run_interleaved(const std::array<ChildRun, 2>& sides, int64_t pairs,
                                             const std::filesystem::path& folder, const Console& console) {
  constexpr std::array<std::string_view, 2> kSideNames = {"baseline", "candidate"};
  const std::string pairing = formatted("{} {}", utc_timestamp(), getpid());
  TrialRunner runner(folder, 2 * pairs, console);
  std::array<StoredResults, 2> results;
  for (int64_t number = 1; number <= pairs; ++number) {
    for (const int64_t side : {1 - number % 2, number % 2}) {
      const std::string_view name = kSideNames.at(side);
      const TrialRecord record = runner.run(
          {.trial = {.number = number, .pairing = pairing}, .run = sides.at(side)},
          formatted("{}, trial {}", name, number), std::filesystem::path(name) / trial_folder_name(number));
      if (!record.passed()) {
        const std::string message =
            formatted("the {} failed, so there is nothing to compare: {}", name, record.result.trial.reason);
        if (record.outcome.end == RunEnd::kRefused) {
          throw UsageError(message);
        }
        throw RunError(message);
      }
      results.at(side).push_back(record.result);
    }
  }
  runner.warn_of_disturbed_trials();
  return results;
}

}  // namespace cnnbench
