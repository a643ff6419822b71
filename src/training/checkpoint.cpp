#include "training/checkpoint.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "training/train_folder.h"
#include "training/weights.h"

namespace cnnbench::training {
namespace {

constexpr const char* kGlobalStep = "global_step";
constexpr const char* kLossScale = "loss_scale";
constexpr const char* kCleanSteps = "loss_scale_normal_steps";
// JSON in a uint8 vector. TensorFlow restores only the tensors that its graph has, and so passes over it.
constexpr const char* kRecordTensor = "cnnbench/record";
constexpr int64_t kLargestStep = 1'000'000'000'000'000;  // leaves room to go on counting

bool is_adam_power(const std::string& variable) {
  return variable == graph::kAdamBeta1Power || variable == graph::kAdamBeta2Power;
}

// Where TensorFlow puts one of Adam's powers when the loss scale is automatic.
std::string inside_overflow_test(std::string power) {
  return power.insert(power.find('/') + 1, "cond_if_grad_has_inf_nan/");
}

// The name that a tensor of the first tower has in another.
std::string in_tower(std::string name, int tower) {
  if (tower == 0) {
    return name;
  }
  return name.starts_with("v0/") ? name.replace(1, 1, std::to_string(tower))
                                 : name.insert(name.find('/'), "_" + std::to_string(tower));
}

// What stands before the names of the network's variables. Also knows the forms of older releases.
std::string find_scope(const formats::BundleReader& checkpoint, const std::string& variable) {
  for (const char* scope : {"v/cg/", "v0/cg/", "ps_var/v0/cg/", "v/", "v0/", "ps_var/v0/", "cg/", ""}) {
    if (checkpoint.contains(scope + variable)) {
      return scope;
    }
  }
  throw RunError(formatted(
      "the checkpoint '{}' has no tensor '{}', nor one with another prefix. Give the --model and --data_name "
      "that it was trained with.",
      checkpoint.prefix().string(), checkpoint_name(variable, "parameter_server")));
}

std::string find_name(const formats::BundleReader& checkpoint, const std::string& scope,
                      const std::string& variable, int tower) {
  if (!is_adam_power(variable)) {
    return scope + variable;
  }
  const std::string bare = variable.substr(variable.find('/') + 1);  // as older releases have it
  for (const std::string& name :
       {in_tower(inside_overflow_test(variable), tower), in_tower(variable, tower), bare}) {
    if (checkpoint.contains(name)) {
      return name;
    }
  }
  return variable;
}

// The weights under `scope` that are neither one of the variables nor any optimizer's slot for one. Scalars
// are counters, and an auxiliary head, which tf_cnn_benchmarks gives NASNet, has no part in the logits.
std::vector<std::string> foreign_tensors(const formats::BundleReader& checkpoint, const std::string& scope,
                                         const StepGraph& step) {
  std::set<std::string> known = {kRecordTensor};
  for (const graph::Variable& variable : step.graph.variables()) {
    known.insert(scope + variable.name);
  }
  if (step.imported) {
    for (const std::string& name : step.imported->names) {
      known.insert(scope + name);
    }
  }
  std::vector<std::string> names = checkpoint.names();
  std::erase_if(names, [&](const std::string& name) {
    return !name.starts_with(scope) || known.contains(name) || checkpoint.shape(name).rank() == 0 ||
           name.find("/aux_") != std::string::npos || known.contains(name.substr(0, name.rfind('/')));
  });
  return names;
}

LossScaler restored_scaler(const formats::BundleReader& checkpoint, LossScaler scaler) {
  if (checkpoint.contains(kLossScale)) {
    // TensorFlow's scale has no bounds, and may have run down to 0.
    const float scale = checkpoint.read_floats(kLossScale, {}).values<float>()[0];
    scaler.scale = std::isnormal(scale) && scale > 0 ? scale : scaler.scale;
  }
  if (checkpoint.contains(kCleanSteps)) {
    scaler.clean_steps = std::clamp<int64_t>(checkpoint.read_integer(kCleanSteps), 0, kLargestStep);
  }
  return scaler;
}

template <typename Number>
formats::BundleTensor scalar(const char* name, formats::BundleType type, Number value) {
  return {.name = name, .type = type, .fill = [value](std::span<std::byte> bytes) {
            std::ranges::copy(std::as_bytes(std::span(&value, 1)), bytes.begin());
          }};
}

}  // namespace

std::string checkpoint_name(const std::string& variable, std::string_view variable_update) {
  if (is_adam_power(variable)) {
    return variable;
  }
  // The official ResNets bypass the layer builder whose scope "cg" is.
  return formatted("{}/{}{}", variable_update == "parameter_server" ? "v" : "v0",
                   variable.starts_with("resnet_model/") ? "" : "cg/", variable);
}

void save_checkpoint(const std::vector<Replica*>& towers, const std::filesystem::path& prefix,
                     std::string_view variable_update, const std::optional<WeightsRecord>& record) {
  Replica& first = *towers.front();
  const graph::Graph& graph = first.step_graph().graph;
  const bool automatic = first.step_graph().config.loss_scaling.automatic;
  std::vector<formats::BundleTensor> tensors = {
      scalar(kGlobalStep, formats::BundleType::kInt64, first.global_step())};
  for (int tower = 0; tower < std::ssize(towers); ++tower) {
    for (const graph::Variable& variable : lasting_variables(graph)) {
      const std::string name = automatic && is_adam_power(variable.name)
                                   ? inside_overflow_test(variable.name)
                                   : checkpoint_name(variable.name, variable_update);
      tensors.push_back(
          {.name = in_tower(name, tower),
           .shape = shape_in_file(graph, variable),
           .fill = [&graph, &program = towers[tower]->program(), variable](std::span<std::byte> bytes) {
             read_for_file(graph, program, variable, bytes);
           }});
    }
  }
  const LossScaler& scaler = first.loss_scaler();
  if (automatic || scaler.scale != 1) {
    tensors.push_back(scalar(kLossScale, formats::BundleType::kFloat32, scaler.scale));
  }
  if (automatic) {
    const int64_t steps = std::min<int64_t>(scaler.clean_steps, std::numeric_limits<int32_t>::max());
    tensors.push_back(scalar(kCleanSteps, formats::BundleType::kInt32, static_cast<int32_t>(steps)));
  }
  if (record) {
    const std::string text = format_weights_record(*record);
    tensors.push_back({.name = kRecordTensor,
                       .type = formats::BundleType::kUint8,
                       .shape = {std::ssize(text)},
                       .fill = [text](std::span<std::byte> bytes) {
                         std::ranges::copy(std::as_bytes(std::span(text)), bytes.begin());
                       }});
  }
  formats::write_bundle(prefix, std::move(tensors));
}

std::optional<WeightsRecord> checkpoint_record(const formats::BundleReader& checkpoint) {
  if (!checkpoint.contains(kRecordTensor)) {
    return std::nullopt;
  }
  return parse_weights_record(checkpoint.read_text(kRecordTensor), checkpoint.prefix());
}

int64_t checkpoint_step(const formats::BundleReader& checkpoint) {
  const int64_t step = checkpoint.contains(kGlobalStep) ? checkpoint.read_integer(kGlobalStep)
                                                        : step_in_name(checkpoint.prefix()).value_or(0);
  if (step < 0 || step > kLargestStep) {
    throw RunError(formatted("the checkpoint '{}' has the impossible global_step {}. Use another.",
                             checkpoint.prefix().string(), step));
  }
  return step;
}

RestoredState restore_checkpoint(const StepGraph& step, const formats::BundleReader& checkpoint, int tower) {
  const graph::Graph& graph = step.graph;
  const std::string first_name = graph.variables().empty() ? "" : graph.variables().front().name;
  std::string scope = first_name.empty() ? "" : find_scope(checkpoint, first_name);
  if (!scope.starts_with("v0/") || !checkpoint.contains(in_tower(scope, tower) + first_name)) {
    tower = 0;
  }
  scope = in_tower(scope, tower);
  const auto read = [&graph, &checkpoint, scope, tower](const graph::Variable& variable) {
    const std::string name = find_name(checkpoint, scope, variable.name, tower);
    const bool is_fresh = variable.role == graph::Variable::Role::kSum ||
                          (variable.role == graph::Variable::Role::kSlot && !checkpoint.contains(name));
    return is_fresh
               ? constant_value(graph, variable)
               : from_file(graph, variable, checkpoint.read_floats(name, shape_in_file(graph, variable)));
  };
  RestoredState state{.weights = weights_from(read), .scaler = {.scale = step.config.loss_scaling.scale}};
  for (const graph::Variable& variable : lasting_variables(graph)) {
    const std::string name = find_name(checkpoint, scope, variable.name, tower);
    if (variable.role == graph::Variable::Role::kSlot && !checkpoint.contains(name)) {
      state.note = state.note.value_or(
          formatted("'{}' lacks this optimizer's state, such as '{}', so that starts afresh.",
                    checkpoint.prefix().string(), name));
    } else if (!checkpoint.contains(name) || checkpoint.shape(name) != shape_in_file(graph, variable)) {
      read(variable);  // throws the reader's own error now, before anything is compiled
    }
  }
  if (const std::vector<std::string> foreign = foreign_tensors(checkpoint, scope, step); !foreign.empty()) {
    throw RunError(
        formatted("the checkpoint '{}' is of another network: this model has no use for {} of its tensors, "
                  "such as '{}'. "
                  "Give the --model that it was trained with, or another --train_dir.",
                  checkpoint.prefix().string(), foreign.size(), foreign.front()));
  }
  if (step.config.loss_scaling.automatic) {  // a fixed scale is the flag's to choose
    state.scaler = restored_scaler(checkpoint, state.scaler);
  }
  return state;
}

}  // namespace cnnbench::training
