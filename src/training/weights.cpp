#include "training/weights.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "formats/safetensors.h"
#include "formats/tensor_bundle.h"

namespace cnnbench {
namespace {

constexpr const char* kRecordKey = "cnnbench_record";  // in a safetensors file's metadata

void write_initial_value(const Graph& graph, Program& program, const Variable& variable, uint64_t seed,
                         ThreadPool& pool) {
  constexpr int64_t kValuesPerTask = 1 << 16;  // part of what a seed means
  HostTensor tensor(graph.type(variable.value));
  const std::span<float> values = tensor.values<float>();
  const auto [mean, deviation] = variable.initializer;
  if (deviation == 0) {
    std::ranges::fill(values, mean);
  } else {
    const Random random = Random(seed).fork(variable.name);
    pool.run_ranges(std::ssize(values), kValuesPerTask, [&](Range part) {
      random.fork(part.begin).fill_truncated_normal(values.subspan(part.begin, part.size()), mean, deviation);
    });
  }
  program.write(variable.value, tensor.bytes());
}

void refuse_unknown_tensors(const Graph& graph, const SafetensorsReader& reader,
                            const std::filesystem::path& file) {
  std::set<std::string> known = {kAdamBeta1Power, kAdamBeta2Power};
  for (const Variable& variable : graph.variables()) {
    known.insert(variable.name);
    if (variable.role == Variable::Role::kTrainable) {
      for (const OptimizerKind kind : kOptimizerKinds) {
        for (const Slot& slot : slots_of(kind)) {
          known.insert(formatted("{}/{}", variable.name, slot.name));
        }
      }
    }
  }
  for (const std::string& name : reader.names()) {
    if (!known.contains(name)) {
      throw RunError(formatted(
          "'{}' holds the tensor '{}', which this model does not have. Check --model, or else rename or "
          "remove the tensor: names look like '{}', without a tower prefix such as 'v/cg/'.",
          file.string(), name, graph.variables().front().name));
    }
  }
}

bool is_finite(const HostTensor& tensor) {
  return std::ranges::all_of(tensor.values<float>(), [](float value) { return std::isfinite(value); });
}

}  // namespace

std::optional<WeightsRecord> weights_file_record(const std::filesystem::path& file) {
  refuse_v1_checkpoint(file);
  if (std::error_code ignored; exists(bundle_index_path(file), ignored) || file.extension() == ".index") {
    throw RunError(
        formatted("'{}' is a TensorFlow checkpoint, but --load_weights takes a safetensors file. Give it as "
                  "--pretrain_dir, or with --eval as --train_dir.",
                  file.string()));
  }
  const std::optional<std::string> text = SafetensorsReader(file).metadata(kRecordKey);
  return text ? std::optional(parse_weights_record(*text, file)) : std::nullopt;
}

std::vector<Variable> lasting_variables(const Graph& graph) {
  std::vector<Variable> variables = graph.variables();
  std::erase_if(variables, [](const Variable& variable) { return variable.role == Variable::Role::kSum; });
  return variables;
}

int64_t largest_variable_bytes(const Graph& graph) {
  int64_t largest = 0;
  for (const Variable& variable : graph.variables()) {
    largest = std::max(largest, graph.type(variable.value).bytes());
  }
  return largest;
}

HostTensor read_tensor(const Graph& graph, Program& program, Value value) {
  HostTensor tensor(graph.type(value));
  program.read(value, tensor.bytes());
  return tensor;
}

std::optional<std::string> find_non_finite(const Graph& graph, Program& program, Variable::Role role) {
  for (const Variable& variable : graph.variables()) {
    if (variable.role == role && !is_finite(read_tensor(graph, program, variable.value))) {
      return variable.name;
    }
  }
  return std::nullopt;
}

void initialize_variables(const Graph& graph, Program& program, uint64_t seed, ThreadPool& pool) {
  for (const Variable& variable : graph.variables()) {
    write_initial_value(graph, program, variable, seed, pool);
  }
}

void reset_slot(const Graph& graph, Program& program, const Variable& slot) {
  HostTensor fresh(graph.type(slot.value));
  std::ranges::fill(fresh.values<float>(), slot.initializer.mean);
  program.write(slot.value, fresh.bytes());
}

void load_variables(const Graph& graph, Program& program, const std::filesystem::path& file) {
  SafetensorsReader reader(file);
  refuse_unknown_tensors(graph, reader, file);
  for (const Variable& variable : lasting_variables(graph)) {
    const TensorType& type = graph.type(variable.value);
    if (variable.role == Variable::Role::kSlot && !reader.contains(variable.name)) {
      reset_slot(graph, program, variable);
    } else {
      program.write(variable.value, reader.read(variable.name, type).bytes());
    }
  }
}

void save_variables(const Graph& graph, Program& program, const std::filesystem::path& file,
                    const std::optional<WeightsRecord>& record) {
  const std::vector<Variable> variables = lasting_variables(graph);
  std::vector<TensorDeclaration> tensors;
  tensors.reserve(variables.size());
  for (const Variable& variable : variables) {
    tensors.push_back({.name = variable.name, .type = graph.type(variable.value)});
  }
  SafetensorsMetadata metadata;
  if (record) {
    metadata[kRecordKey] = format_weights_record(*record);
  }
  write_safetensors(
      file, tensors,
      [&](size_t index, std::span<std::byte> bytes) { program.read(variables[index].value, bytes); },
      metadata);
}

}  // namespace cnnbench
