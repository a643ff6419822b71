#pragma once

#include <vector>

#include "cli/command.h"
#include "cli/flag_values.h"
#include "results/analysis/comparison.h"
#include "results/analysis/history.h"
#include "results/analysis/outliers.h"
#include "results/export/survey.h"

namespace cnnbench {

Margins chosen_margins(const FlagValues& flags);  // --tolerance and --run_noise

// Each prints to standard output, ends with the verdict, and returns the exit status for it.
ExitStatus print_comparison(const Comparison& comparison, const Console& console);
ExitStatus print_outliers(const std::vector<Fleet>& fleets, const Console& console);
ExitStatus print_survey(const Survey& survey,
                        const Console& console);  // only a fleet has a verdict, or fails

void print_histories(const std::vector<History>& histories, const Console& console);

}  // namespace cnnbench
