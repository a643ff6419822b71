#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "measure/result.h"
#include "measure/run_setup.h"
#include "measure/statistics.h"
#include "measure/timings.h"

namespace cnnbench::report {

// What a run prints on standard output, without the last line break. It is tf_cnn_benchmarks' text to the
// character, misspellings included, because people's scripts match it.

std::string format_header(const measure::RunSetup& setup);
// Values of the header that other files repeat.
std::string dataset_title(const measure::RunSetup& setup);
std::string_view mode_title(measure::Mode mode);
std::string_view python_boolean(bool value);
std::string python_list(const std::vector<std::string>& words);

struct StepColumns {
  std::string loss_name;
  std::vector<training::MetricName> metrics;  // the task's, or none
};

std::string format_step_heading(const StepColumns& columns);
std::string format_step_line(const StepColumns& columns, const measure::TimedStep& step,
                             const measure::Speed& speed);

std::string format_evaluation_step(int64_t number, double examples_per_second);
std::string format_accuracy(const measure::Evaluation& evaluation);

std::string format_total(const measure::Result& result);

}  // namespace cnnbench::report
