#include "cli/commands/links.h"

#include <utility>

#include "cli/commands/mpirun.h"
#include "cli/commands/table.h"
#include "cli/config/all_reduce_flags.h"

namespace cnnbench {
namespace {

// In the order of LinkTest.
std::vector<std::string> link_tests() { return {"model", "sweep", "pairs"}; }

ExitStatus time_links(std::span<const std::string> arguments, const Console& console) {
  ParsedFlags parsed = parse_flags(arguments, 1);
  const auto test =
      static_cast<LinkTest>(parsed.words.empty() ? 0 : chosen_subject("all_reduce_benchmark", parsed));
  const bool dry_run = parsed.values.boolean("dry_run");
  const AllReduceConfig config =
      configure_all_reduce(test, std::move(parsed), [&](const std::string& note) { console.note(note); });
  return dry_run || run_all_reduce_benchmark(config, console) ? ExitStatus::kSuccess : ExitStatus::kFailedRun;
}

}  // namespace

std::vector<Command> link_commands() {
  return {{.name = "all_reduce_benchmark",
           .usage = "[model|sweep|pairs] [FLAGS]",
           .summary =
               "Time communication alone: the sum of a model's gradients, sums of growing sizes, or the link "
               "between each pair of processes.",
           .run = time_links,
           .flags = kAllReduceFlags,
           .subjects = link_tests},
          mpirun_command()};
}

}  // namespace cnnbench
