#include "cli/commands/links.h"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "cli/commands/table.h"
#include "cli/config/all_reduce_flags.h"
#include "cluster/join.h"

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

ExitStatus become_mpirun(std::span<const std::string> arguments, const Console& console) {
  std::vector<std::string> words = {matching_mpirun()};
  if (arguments.empty()) {
    console.print(words.front());
    return ExitStatus::kSuccess;
  }
  // Horovod's published command lines give these one dash, which Open MPI 5 no longer understands.
  for (const std::string& word : arguments) {
    words.push_back(word == "-bind-to" || word == "-map-by" || word == "-rank-by" ? "-" + word : word);
  }
  // Kubeflow's MPI Operator sets only the old name, and Open MPI 5 would start every rank on the launcher.
  if (const char* hosts = std::getenv("OMPI_MCA_orte_default_hostfile")) {
    setenv("PRTE_MCA_prte_default_hostfile", hosts, 0);
  }
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) {
    pointers.push_back(word.data());
  }
  pointers.push_back(nullptr);
  std::signal(SIGPIPE, SIG_DFL);
  std::signal(SIGXFSZ, SIG_DFL);
  execv(pointers.front(), pointers.data());
  throw RunError(formatted("cannot start {}: {}. Set CNNBENCH_MPI to the folder of an MPI that is installed.",
                           words.front(), describe_errno(errno)));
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
          {.name = "mpirun",
           .usage = "[ARGUMENTS]",
           .summary = "Run the mpirun that belongs to cnnbench's MPI, or without arguments print its path.",
           .run = become_mpirun}};
}

}  // namespace cnnbench
