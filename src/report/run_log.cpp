#include "report/run_log.h"

#include <cmath>
#include <string_view>
#include <vector>

#include "base/text.h"
#include "report/text_table.h"
#include "report/version.h"

namespace cnnbench::report {
namespace {

std::string_view dataset_suffix(input::InputKind input) {
  switch (input) {
    case input::InputKind::kSynthetic:
      return " (synthetic)";
    case input::InputKind::kReplayed:
      return " (replayed)";
    case input::InputKind::kFiles:
      break;
  }
  return "";
}

// Python prints every NaN without a sign.
std::string format_loss(float loss) { return std::isnan(loss) ? "nan" : formatted("{:.3f}", loss); }

}  // namespace

std::string_view python_boolean(bool value) { return value ? "True" : "False"; }

std::string python_list(const std::vector<std::string>& words) {
  return words.empty() ? "[]" : "['" + join(words, "', '") + "']";
}

std::string_view mode_title(measure::Mode mode) {
  switch (mode) {
    case measure::Mode::kForwardOnly:
      return "forward only";
    case measure::Mode::kEvaluation:
      return "evaluation";
    case measure::Mode::kTrainingAndEvaluation:
      return "training + evaluation";
    case measure::Mode::kTraining:
      break;
  }
  return "training";
}

std::string dataset_title(const measure::RunSetup& setup) {
  return formatted("{}{}", setup.dataset, dataset_suffix(setup.input));
}

std::string format_header(const measure::RunSetup& setup) {
  TitledLines lines;
  lines.add("cnnbench:", version());
  lines.add(setup.framework + ":", major_and_minor(setup.framework_version));
  lines.add("Model:", setup.model);
  lines.add("Dataset:", dataset_title(setup));
  lines.add("Mode:", mode_title(setup.mode));
  lines.add("SingleSess:", python_boolean(setup.single_session));
  lines.add("Batch size:", formatted("{} global", setup.global_batch_size));
  lines.add("", formatted("{} per device", setup.batch_size));
  if (setup.batches_per_step > 1) {
    lines.add("", formatted("{} batches accumulated per step", setup.batches_per_step));
  }
  if (setup.batches_per_group) {
    lines.add("", formatted("{} batches per prepocessing group", *setup.batches_per_group));
  }
  lines.add("Num batches:", std::to_string(setup.timed_steps));
  lines.add("Num epochs:", formatted("{:.2f}", setup.epochs));
  lines.add("Devices:", python_list(setup.devices));
  lines.add("NUMA bind:", python_boolean(setup.numa_bind));
  lines.add("Data format:", setup.data_format);
  lines.add("Precision:", setup.precision == "fp32" ? "" : setup.precision);
  lines.add("RewriterConfig:", setup.rewriter_config);
  lines.add("Optimizer:", setup.optimizer);
  lines.add("Variables:", setup.variable_update);
  lines.add("AllReduce:", setup.all_reduce);
  lines.add("Sync:", setup.synchronous ? python_boolean(*setup.synchronous) : "");
  lines.add("Staged vars:", setup.staged_variables ? python_boolean(true) : "");
  lines.add("Horovod on:", setup.horovod_device);
  return lines.text() + "\n==========";
}

std::string format_step_heading(const StepColumns& columns) {
  std::string heading = "Step\tImg/sec\t" + columns.loss_name;
  for (const training::MetricName& metric : columns.metrics) {
    heading += formatted("\t{}", metric.column);
  }
  return heading;
}

std::string format_step_line(const StepColumns& columns, const measure::TimedStep& step,
                             const measure::Speed& speed) {
  std::string line = formatted("{}\timages/sec: {:.1f} +/- {:.1f} (jitter = {:.1f})\t{}", step.number,
                               speed.mean, speed.standard_error, speed.jitter, format_loss(step.result.loss));
  for (const training::NamedMetric& metric : step.result.scores.means(columns.metrics)) {
    line += formatted("\t{:.3f}", metric.value);
  }
  return line;
}

std::string format_evaluation_step(int64_t number, double examples_per_second) {
  return formatted("{}\t{:.1f} examples/sec", number, examples_per_second);
}

std::string format_accuracy(const measure::Evaluation& evaluation) {
  std::string line;
  for (const training::NamedMetric& metric : evaluation.metrics) {
    line += formatted("{} = {:.4f} ", metric.name.title, metric.value);
  }
  return line + formatted("[{} examples]", evaluation.examples);
}

std::string format_total(const measure::Result& result) {
  const std::string rule(64, '-');
  return formatted("{0}\ntotal images/sec: {1:.2f}\n{0}", rule, result.images_per_second());
}

}  // namespace cnnbench::report
