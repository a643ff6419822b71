#include "cli/flags/groups.h"

namespace cnnbench {
namespace {

using enum FlagType;

constexpr Condition kOnStoredResults{.text = "in the commands that compare or report results",
                                     .holds = never_in_a_run};

constexpr Flag kOnResults[] = {
    {.name = "tolerance",
     .type = kReal,
     .default_text = "5",
     .maximum = 90,
     .acts = &kOnStoredResults,
     .help = "The change in speed that does not matter, in percent."},
    {.name = "run_noise",
     .type = kReal,
     .default_text = "5",
     .maximum = 100,
     .acts = &kOnStoredResults,
     .help = "The standard deviation between equal runs, in percent, to assume where a case ran only once."},
    {.name = "keep_diverged",
     .type = kBoolean,
     .acts = &kOnStoredResults,
     .help = "Use the speed of a stored run even if its loss was not finite or its network dead."},
    {.name = "output",
     .type = kText,
     .path = PathUse::kOutput,
     .is_list = true,
     .acts = &kOnStoredResults,
     .help = "Write these files, each in the format of its ending: .html, .csv, .md, or .xml for JUnit."},
    {.name = "title", .type = kText, .acts = &kOnStoredResults, .help = "The heading of an HTML report."},
};

}  // namespace

constexpr FlagGroup kResultFlags{.title = "Commands on results", .flags = kOnResults};

}  // namespace cnnbench
