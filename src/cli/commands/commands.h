#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/commands/table.h"
#include "flags/configure.h"
#include "report/text_table.h"
#include "results/analysis/comparison.h"
#include "results/analysis/outliers.h"

namespace cnnbench::cli {

Command models_command();  // models.cpp
Command layers_command();
Command convnet_command();     // convnet.cpp
Command suite_command();       // suite.cpp
Command best_batch_command();  // trials.cpp
Command interleave_command();
Command engines_command();
Command each_command();                   // each.cpp
std::vector<Command> result_commands();   // results.cpp
std::vector<Command> scaling_commands();  // scale.cpp
std::vector<Command> link_commands();     // mpirun.cpp
std::vector<Command> data_commands();     // data.cpp
Command doctor_command();                 // doctor.cpp
Command completion_command();             // completion.cpp

// What several commands share.

inline ExitStatus success_if(bool passed) { return passed ? ExitStatus::kSuccess : ExitStatus::kFailedRun; }

inline void print_notes(std::span<const std::string> notes, const report::Console& console) {
  for (const std::string& note : notes) {
    console.note(note);
  }
}

results::Margins chosen_margins(const flags::FlagValues& flags);  // --tolerance and --run_noise

// Each prints to standard output, ends with the verdict, and returns the exit status for it.
ExitStatus print_comparison(const results::Comparison& comparison, const report::Console& console);
ExitStatus print_outliers(const std::vector<results::Fleet>& fleets, const report::Console& console);

// Five columns that sum up the trials of one case, of which the first is its name.
report::TableRow speed_heading(const std::string& name);
report::TableRow speed_cells(const std::string& name, const results::StoredResults& trials);

// A figure that is not known is a dash.
std::string figure_cell(double value, int decimals = 2);
std::string interval_cell(const results::Interval& speed);

}  // namespace cnnbench::cli
