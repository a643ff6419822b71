#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "results/stored/echoed_command.h"
#include "results/stored/run_records.h"

namespace cnnbench {

// What was printed of one run by one process, or by several whose lines nothing tells apart.
struct LoggedRun {
  Facts header;         // by title
  int64_t devices = 0;  // that the header lists
  std::shared_ptr<const EchoedCommands> commands;
  std::string host;
  std::string gpu;
  double unix_seconds = kNoFigure;
  JobShare share;  // its tasks, and its place in the log

  int64_t headers = 0;                       // how many processes printed one
  int64_t servers = 0;                       // how many of those print no speed
  int64_t first_steps = 0;                   // how many printed the first step line
  std::vector<std::array<double, 4>> steps;  // the numbers of each step line
  std::vector<double> totals;
  bool saw_non_finite_loss = false;
  bool training_ended = false;
  bool mixed = false;  // some of its lines may be those of a different run
  double top_1 = kNoFigure;
  double top_5 = kNoFigure;
  std::vector<Warning> warnings;

  void set_header(std::string_view title, std::string_view value);
  // Those that should print a total.
  int64_t processes() const;
  // In its job, or 0 if there may be several and nothing says how many.
  int64_t workers() const;
};

// One record for each job or lone process. It has a fault if its log is cut off. Whether it diverged is left
// to find_fault().
RunRecords interpret_logged_run(const LoggedRun& run);

}  // namespace cnnbench
