#include "report/result_json.h"

#include <nlohmann/json.hpp>

#include "report/cluster_report.h"
#include "report/explanation_json.h"
#include "report/gpu_report.h"
#include "report/json_values.h"
#include "report/surroundings_json.h"
#include "report/version.h"

namespace cnnbench {

NLOHMANN_JSON_SERIALIZE_ENUM(Mode, {{Mode::kTraining, "training"},
                                    {Mode::kForwardOnly, "forward_only"},
                                    {Mode::kEvaluation, "evaluation"},
                                    {Mode::kTrainingAndEvaluation, "training_and_evaluation"}})

NLOHMANN_JSON_SERIALIZE_ENUM(InputKind, {{InputKind::kSynthetic, "synthetic"},
                                         {InputKind::kFiles, "files"},
                                         {InputKind::kReplayed, "replayed"}})

NLOHMANN_JSON_SERIALIZE_ENUM(StopReason, {{StopReason::kSteps, "steps"},
                                          {StopReason::kSeconds, "seconds"},
                                          {StopReason::kInterval, "interval"},
                                          {StopReason::kTarget, "target"},
                                          {StopReason::kSignal, "signal"},
                                          {StopReason::kChecksum, "checksum"},
                                          {StopReason::kPeer, "peer"}})

namespace {

using Json = nlohmann::ordered_json;

Json config_json(const RunSetup& setup) {
  Json json;
  json["model"] = setup.model;
  json["network_digest"] = setup.network_digest;
  json["dataset"] = setup.dataset;
  json["input"] = setup.input;
  json["mode"] = setup.mode;
  json["batch_size"] = setup.batch_size;
  json["batches_per_step"] = setup.batches_per_step;
  json["global_batch_size"] = setup.global_batch_size;
  json["num_warmup_batches"] = setup.warmup_steps;
  json["num_batches"] = setup.timed_steps;
  json["devices"] = setup.devices;
  json["data_format"] = setup.data_format;
  json["precision"] = setup.precision;
  json["optimizer"] = setup.optimizer;
  json["loss_type"] = setup.loss_type;
  json["variable_update"] = setup.variable_update;
  json["seed"] = setup.seed;
  json["arguments"] = setup.arguments;
  return json;
}

Json engine_json(const Result& result) {
  Json json;
  json["name"] = result.setup.engine;
  json["description"] = result.engine.description;
  if (!result.setup.framework.empty()) {
    json["framework"] = result.setup.framework;
    json["framework_version"] = result.setup.framework_version;
  }
  json["passes"] = result.engine.passes;
  json["threads"] = result.engine.threads;
  json["kernel_choice"] = result.engine.measures_kernels ? "measured" : "fixed";
  json["kernels"] = Json::array();
  for (const KernelChoice& choice : result.engine.kernels) {
    Json& entry = json["kernels"].emplace_back();
    entry["layer"] = choice.layer;
    entry["kernel"] = choice.kernel;
    entry["measured"] = choice.measured;
  }
  return json;
}

Json self_check_json(const std::optional<SelfCheck>& check) {
  Json json;
  if (check) {
    json["worst_error"] = check->worst_error;
    json["tolerance"] = check->tolerance;
  }
  return json;
}

Json evaluation_json(const Evaluation& evaluation) {
  Json json;
  json["top_1"] = evaluation.top_1();
  json["top_5"] = evaluation.top_5();
  json["examples"] = evaluation.examples;
  return json;
}

Json time_to_accuracy_json(const Result& result) {
  Json json;
  json["target_top_1"] = *result.setup.target_top_1;
  json["reached"] = result.reached_target();
  for (const char* key : {"seconds", "global_step", "epochs"}) {
    json[key] = nullptr;
  }
  if (result.reached_target()) {
    const Evaluation& last = result.evaluations.back();
    json["seconds"] = last.elapsed_seconds;
    json["global_step"] = last.global_step;
    json["epochs"] = result.setup.epochs_in(last.global_step);
  }
  return json;
}

void add_evaluations(const Result& result, Json& json) {
  if (!result.evaluations.empty()) {
    json["accuracy"] = evaluation_json(result.evaluations.back());
  }
  if (result.setup.target_top_1) {
    json["time_to_accuracy"] = time_to_accuracy_json(result);
  }
  for (const Evaluation& evaluation : result.evaluations) {
    Json& entry = json["evaluations"].emplace_back(evaluation_json(evaluation));
    entry["global_step"] = evaluation.global_step;
    entry["seconds"] = evaluation.seconds;
    entry["elapsed_seconds"] = evaluation.elapsed_seconds;
  }
}

Json checkpoints_json(const CheckpointFacts& checkpoints) {
  Json json;
  json["loaded"] = known_or_null(checkpoints.loaded);
  json["saved"] = known_or_null(checkpoints.saved);
  json["saving_seconds"] = checkpoints.saving_seconds;
  return json;
}

}  // namespace

std::string format_result_json(const Result& result) {
  Json json;
  json["schema_version"] = kResultSchemaVersion;
  json["cnnbench_version"] = version();
  json["images_per_sec"] = result.images_per_second();
  json["gflops_per_sec"] = result.gigaflops_per_second();
  json["flops_counted_as"] = "direct convolution";
  json["peak_memory_bytes"] = result.peak_memory_bytes;
  json["timed_seconds"] = result.timings.seconds;
  json["input_wait_seconds"] = result.timings.input_wait_seconds;
  json["partial"] = result.partial;
  json["stopped_by"] = result.stopped_by;
  json["warnings"] = warnings_json(result.warnings);
  add_explanation(result, json);
  add_evaluations(result, json);
  json["initial_global_step"] = result.initial_global_step;
  json["final_global_step"] = result.final_global_step;
  json["checkpoints"] = checkpoints_json(result.checkpoints);
  json["config"] = config_json(result.setup);
  json["engine"] = engine_json(result);
  add_surroundings(result, json);
  if (result.cluster) {
    json["cluster"] = cluster_json(result);
  }
  if (result.gpu) {
    json["gpu"] = gpu_json(result);
  }
  json["self_check"] = self_check_json(result.self_check);
  if (result.profile) {
    json["profile"] = profile_json(*result.profile);
  }
  json["steps"]["seconds"] = result.timings.step_seconds;
  json["steps"]["loss"] = result.timings.losses;
  return json_file_text(json);
}

}  // namespace cnnbench
