#include "cli/flags/groups.h"
#include "suite/suite.h"

namespace cnnbench {
namespace {

constexpr Condition kInSuiteCommand{"in cnnbench suite", never_in_a_run};
constexpr Condition kInRepeatingCommands{"in the commands that start several runs", never_in_a_run};
constexpr Condition kInBatchSearch{"in a search for the largest batch", never_in_a_run};

constexpr Flag kOnSeveralRuns[] = {
    {.name = "trials",
     .type = FlagType::kInteger,
     .minimum = 1,
     .maximum = kMostTrials,
     .acts = &kInRepeatingCommands,
     .help = "Runs of each case, each in a fresh process. Unset: the suite's or the command's own number."},
    {.name = "time_limit",
     .type = FlagType::kReal,
     .acts = &kInRepeatingCommands,
     .help = "Stop a run after this many seconds, and record it as timed out. 0: no limit."},
    {.name = "output_dir",
     .type = FlagType::kText,
     .path = PathUse::kFolder,
     .acts = &kInRepeatingCommands,
     .help = "Keep each run's result and log below this folder."},
    {.name = "filter",
     .type = FlagType::kText,
     .is_list = true,
     .acts = &kInSuiteCommand,
     .help = "Run only these cases: whole names, parts of names, or regular expressions."},
    {.name = "list_cases",
     .type = FlagType::kBoolean,
     .acts = &kInSuiteCommand,
     .help = "Check the cases, print their names and flags, and run nothing."},
    {.name = "baseline",
     .type = FlagType::kText,
     .path = PathUse::kInput,
     .acts = &kInSuiteCommand,
     .help =
         "Fail a trial that is more than --tolerance slower than its case in this result, log or folder."},
    {.name = "resume",
     .type = FlagType::kBoolean,
     .acts = &kInSuiteCommand,
     .help =
         "Keep the folder's measurements even if its run was finished, and run what is missing or failed."},
    {.name = "restart",
     .type = FlagType::kBoolean,
     .acts = &kInSuiteCommand,
     .help = "Set the folder's results aside, and measure everything again."},
    {.name = "root_data_dir",
     .type = FlagType::kText,
     .path = PathUse::kInput,
     .default_text = "/data",
     .acts = &kInSuiteCommand,
     .help = "What {root_data_dir} stands for in a suite. PerfZero's benchmarks read its folder imagenet."},
    {.name = "max_batch_size",
     .type = FlagType::kInteger,
     .default_text = "65536",
     .minimum = 1,
     .maximum = kLargestBatch,
     .acts = &kInBatchSearch,
     .help = "Try no larger batch."},
};

}  // namespace

constexpr FlagGroup kSuiteFlags{.title = "Suites and repeated runs", .flags = kOnSeveralRuns};

}  // namespace cnnbench
