#include <algorithm>
#include <exception>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "base/resources.h"
#include "base/text.h"
#include "report/result_json.h"
#include "report/run_log.h"
#include "report/summary.h"
#include "run/interruption.h"
#include "run/record_files.h"
#include "run/run.h"
#include "run/saved_weights.h"
#include "training/weights.h"

namespace cnnbench::run {
namespace {

bool has_diverged(Run& run) {
  // New weights may have a huge loss from their first step on, and have lost nothing.
  const bool had_worked = run.health.weights_have_worked() || run.result.initial_global_step > 0;
  training::Replica& first = run.main().replica();
  return (had_worked && !run.health.weights_work()) ||
         training::find_non_finite(first.step_graph().graph, first.program(),
                                   graph::Variable::Role::kTrainable);
}

// Any other file is taken to be worth keeping.
bool holds_diverged_weights(const std::filesystem::path& file) {
  const std::optional<training::WeightsRecord> record = peek_at_record({}, file);
  return record && record->diverged;
}

void write_onnx_file(Run& run) {
  const std::filesystem::path& file = run.config.outputs.onnx;
  if (has_diverged(run) && would_replace_contents(file)) {
    throw RunError(
        formatted("the network diverged or died, so '{}' is left as it was. Try a lower "
                  "--init_learning_rate, or --gradient_clip.",
                  file.string()));
  }
  const graph::Graph& graph = run.main().step_graph().graph;
  const auto weights = [&](const std::string& name) {
    const graph::Variable& variable = *std::ranges::find(graph.variables(), name, &graph::Variable::name);
    std::vector<float> values(graph.shape(variable.value).elements());
    training::read_for_file(graph, run.main().replica().program(), variable,
                            std::as_writable_bytes(std::span(values)));
    return values;
  };
  onnx_export(run.config).save(weights, file);
}

bool write_outputs(Run& run) {
  bool written = true;
  // A file that cannot be written must not cost the user the measurement, or the other files.
  const auto save = [&](const std::filesystem::path& path, const std::function<void()>& write) {
    try {
      if (!path.empty()) {
        write();
      }
    } catch (const std::exception& error) {
      run.console.error(error.what());
      written = false;
    }
  };
  const OutputFiles& outputs = run.config.outputs;
  // Whether `path` stays as an earlier run wrote it, because this one has nothing to put in its place.
  const auto keeps = [&](const std::filesystem::path& path, bool lacks_contents) {
    const bool kept = lacks_contents && would_replace_contents(path);
    if (kept) {
      run.console.note(formatted("this run measured nothing, so '{}' stays as it was.", path.string()));
    }
    return kept;
  };
  const bool idle = !has_measurement(run.result);
  if (!keeps(outputs.weights, idle && run.result.partial)) {
    save(outputs.weights, [&] { write_weights_file(run); });
  }
  if (!keeps(outputs.onnx, idle && run.result.partial)) {
    save(outputs.onnx, [&] { write_onnx_file(run); });
  }
  if (!keeps(outputs.batch, idle)) {
    save(outputs.batch, [&] { training::Replica::save_batch(run.main().replicas(), outputs.batch); });
  }
  run.result.peak_memory_bytes = peak_resident_bytes();
  run.result.peak_virtual_bytes = peak_virtual_bytes();
  run.watchers.tell(&Watcher::network_is_spare, run.result);  // the profile's memory is not the run's
  if (!keeps(outputs.result, idle)) {
    save(outputs.result,
         [&] { write_result_file(outputs.result, report::format_result_json(run.result), run.console); });
  }
  return written;
}

}  // namespace

void write_weights_file(Run& run) {
  const std::filesystem::path& file = run.config.outputs.weights;
  const graph::Graph& graph = run.main().step_graph().graph;
  engines::Program& program = run.main().replica().program();
  const bool diverged = has_diverged(run);
  std::optional<training::WeightsRecord> record = run.main().record;
  if (record) {
    record->diverged = diverged;
  }
  if (!diverged || !would_replace_contents(file) || holds_diverged_weights(file)) {
    training::save_variables(graph, program, file, record);
    return;
  }
  const std::string beside = file.string() + ".diverged";
  training::save_variables(graph, program, beside, record);
  throw RunError(
      formatted("the network diverged or died, so '{}' is left as it was, and this run's weights are in "
                "'{}'. Try a lower "
                "--init_learning_rate, or --gradient_clip.",
                file.string(), beside));
}

models::OnnxExport onnx_export(const RunConfig& config) {
  return {config.model, config.step.classes, config.step.data_format};
}

bool has_measurement(const measure::Result& result) {
  return result.setup.mode == measure::Mode::kEvaluation ? !result.evaluations.empty() : result.has_steps();
}

bool conclude(Run& run) {
  measure::Result& result = run.result;
  run.main().close_input();  // makes room for the copies that saving takes
  if (result.partial) {
    run.warn({.code = "interrupted",
              .message = formatted("{} interrupted the run after {} timed steps, so its result is partial.",
                                   Interruption::signal_name(), result.timings.step_seconds.size())});
  }
  run.watchers.tell(&Watcher::run_ends, result);
  const bool written = write_outputs(run);
  const bool sound = run.health.healthy() || !run.config.strict;
  if (!sound) {
    run.console.error(
        "the network diverged or died (see the warning above), and --strict makes that a failure.");
  }
  // The total comes last on both streams, because scripts read the last lines.
  if (result.profile) {
    run.console.remark(report::format_profile(*result.profile));
  }
  if (result.cluster) {
    run.console.remark(report::format_cluster_summary(result));
  }
  if (result.gpu) {
    run.console.remark(report::format_gpu_summary(result));
  }
  run.console.remark(report::format_summary(result));
  if (result.has_steps()) {
    run.console.remark(report::format_explanation(result));
  }
  if (result.has_steps() && result.setup.mode != measure::Mode::kTrainingAndEvaluation) {
    run.console.print(report::format_total(result));
  }
  return written && sound && !result.partial && !run.failed;
}

}  // namespace cnnbench::run
