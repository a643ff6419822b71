#include <algorithm>

#include "cli/commands/child_flags.h"
#include "cli/commands/findings.h"
#include "cli/commands/suites.h"
#include "cli/flag_parser.h"
#include "report/shell_command.h"
#include "suite/interleave.h"

namespace cnnbench {
namespace {

// A side's own flags win over the shared ones.
ChildRun side_of(const std::string& command, const ParentFlags& flags, const Console& console) {
  const ChildRun typed = parse_child_command(command);
  ChildRun run = flags.child_run();
  run.program = typed.program;
  run.process = typed.process;
  run.arguments.insert(run.arguments.end(), typed.arguments.begin(), typed.arguments.end());
  if (run.program.empty()) {
    const FlagValues values = parse_flags(run.arguments).values;
    require_repeatable(values);
    run.saves_work = saves_work(values);
    std::ranges::for_each(check_child_flags(values).notes,
                          [&](const std::string& note) { console.note(note); });
  }
  for (const std::string& word : run.program) {
    const std::string start = word.substr(0, word.find('='));
    if (start.starts_with("--")) {
      std::erase_if(run.arguments,
                    [&](const std::string& shared) { return shared.substr(0, shared.find('=')) == start; });
    }
  }
  return run;
}

ExitStatus run_interleave(std::span<const std::string> arguments, const Console& console) {
  const ParentFlags flags = parse_parent_flags("interleave", arguments, arguments.size(), console);
  if (flags.words.size() != 2) {
    throw UsageError(
        "give the shared flags, then --, then two commands, each in quotes, as in: cnnbench interleave "
        "--model=resnet50 -- '--precision=fp32' '--precision=bf16'");
  }
  const std::array sides = {side_of(flags.words[0], flags, console), side_of(flags.words[1], flags, console)};
  const Margins margins = chosen_margins(flags.own);
  const TrialsFolder folder(flags.own);
  const auto [baseline, candidate] =
      run_interleaved(sides, flags.trials_or(kDefaultTrials), folder.path(), console);
  return print_comparison(compare_results(baseline, candidate, margins), console);
}

}  // namespace

Command interleave_command() {
  return {.name = "interleave",
          .usage = "[FLAGS] -- 'BASELINE' 'CANDIDATE'",
          .summary =
              "Run two commands in turn, many times, and compare them. Each is flags for this program, or "
              "a whole "
              "command line. The benchmark's flags before -- go to both. Exits with 0 if the candidate is "
              "the same or "
              "faster, 1 if it is slower, 3 if the runs cannot tell.",
          .run = run_interleave,
          .flags = "model batch_size trials time_limit tolerance run_noise keep_diverged output_dir"};
}

}  // namespace cnnbench
