#include "training/weights.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "formats/tensor_bundle.h"

namespace cnnbench::training {
namespace {

constexpr const char* kRecordKey = "cnnbench_record";  // in a safetensors file's metadata

void refuse_unknown_tensors(const graph::Graph& graph, const formats::SafetensorsReader& reader,
                            const std::filesystem::path& file, const std::set<std::string>& spare) {
  std::set<std::string> known = {graph::kAdamBeta1Power, graph::kAdamBeta2Power};
  const auto add_with_slots = [&](const std::string& name) {
    known.insert(name);
    for (const graph::OptimizerKind kind : graph::kOptimizerKinds) {
      for (const graph::Slot& slot : graph::slots_of(kind)) {
        known.insert(formatted("{}/{}", name, slot.name));
      }
    }
  };
  std::ranges::for_each(spare, add_with_slots);
  for (const graph::Variable& variable : graph.variables()) {
    known.insert(variable.name);
    if (variable.role == graph::Variable::Role::kTrainable) {
      add_with_slots(variable.name);
    }
  }
  for (const std::string& name : reader.names()) {
    if (!known.contains(name)) {
      throw RunError(formatted(
          "'{}' holds the tensor '{}', which this model does not have. Check --model, or else rename or "
          "remove the tensor: names look like '{}', without a tower prefix such as 'v/cg/'.",
          file.string(), name, graph.variables().empty() ? "conv.weight" : graph.variables().front().name));
    }
  }
}

}  // namespace

bool is_finite(const HostTensor& tensor) {
  return std::ranges::all_of(tensor.values<float>(), [](float value) { return std::isfinite(value); });
}

std::optional<WeightsRecord> weights_file_record(const std::filesystem::path& file) {
  formats::refuse_v1_checkpoint(file);
  if (std::error_code ignored;
      exists(formats::bundle_index_path(file), ignored) || file.extension() == ".index") {
    throw RunError(
        formatted("'{}' is a TensorFlow checkpoint, but --load_weights takes a safetensors file. Give it as "
                  "--pretrain_dir, or with --eval as --train_dir.",
                  file.string()));
  }
  const std::optional<std::string> text = formats::SafetensorsReader(file).metadata(kRecordKey);
  return text ? std::optional(parse_weights_record(*text, file)) : std::nullopt;
}

std::vector<graph::Variable> lasting_variables(const graph::Graph& graph) {
  std::vector<graph::Variable> variables = graph.variables();
  std::erase_if(variables,
                [](const graph::Variable& variable) { return variable.role == graph::Variable::Role::kSum; });
  return variables;
}

int64_t largest_variable_bytes(const graph::Graph& graph) {
  int64_t largest = 0;
  for (const graph::Variable& variable : graph.variables()) {
    largest = std::max(largest, graph.type(variable.value).bytes());
  }
  return largest;
}

HostTensor read_tensor(const graph::Graph& graph, engines::Program& program, graph::Value value) {
  HostTensor tensor(graph.type(value));
  program.read(value, tensor.bytes());
  return tensor;
}

std::optional<std::string> find_non_finite(const graph::Graph& graph, engines::Program& program,
                                           graph::Variable::Role role) {
  for (const graph::Variable& variable : graph.variables()) {
    if (variable.role == role && !is_finite(read_tensor(graph, program, variable.value))) {
      return variable.name;
    }
  }
  return std::nullopt;
}

engines::WeightSource weights_from(std::function<HostTensor(const graph::Variable&)> read) {
  return [read = std::move(read), held = std::make_shared<std::optional<HostTensor>>()](
             const graph::Variable& variable) -> std::span<const std::byte> {
    held->reset();
    return held->emplace(read(variable)).bytes();
  };
}

Shape shape_in_file(const graph::Graph& graph, const graph::Variable& variable) {
  return variable.file_layout ? variable.file_layout->shape : graph.shape(variable.value);
}

HostTensor from_file(const graph::Graph& graph, const graph::Variable& variable, HostTensor in_file) {
  if (!variable.file_layout) {
    return in_file;
  }
  HostTensor tensor(graph.type(variable.value));
  variable.file_layout->from_file(in_file.values<float>(), tensor.values<float>());
  return tensor;
}

void read_for_file(const graph::Graph& graph, engines::Program& program, const graph::Variable& variable,
                   std::span<std::byte> in_file) {
  if (!variable.file_layout) {
    program.read(variable.value, in_file);
    return;
  }
  const HostTensor tensor = read_tensor(graph, program, variable.value);
  variable.file_layout->to_file(tensor.values<float>(),
                                {reinterpret_cast<float*>(in_file.data()), in_file.size() / sizeof(float)});
}

HostTensor constant_value(const graph::Graph& graph, const graph::Variable& variable) {
  HostTensor tensor(graph.type(variable.value));
  std::ranges::fill(tensor.values<float>(), variable.initializer.mean);
  return tensor;
}

engines::WeightSource drawn_weights(const graph::Graph& graph, uint64_t seed, ThreadPool& pool) {
  return weights_from([&graph, seed, &pool](const graph::Variable& variable) {
    constexpr int64_t kValuesPerTask = 1 << 16;  // changing it changes the weights that a seed gives
    const graph::Initializer& initial = variable.initializer;
    if (initial.deviation == 0 && !variable.given) {
      return constant_value(graph, variable);
    }
    HostTensor tensor(graph.type(variable.value));
    const std::span<float> values = tensor.values<float>();
    if (variable.given) {
      variable.given(values);
      return tensor;
    }
    const Random random = Random(seed).fork(variable.name);
    pool.run_ranges(std::ssize(values), kValuesPerTask, [&](Range part) {
      random.fork(part.begin)
          .fill_truncated_normal(values.subspan(part.begin, part.size()), initial.mean, initial.deviation);
    });
    return tensor;
  });
}

engines::WeightSource loaded_weights(const graph::Graph& graph, const std::filesystem::path& file,
                                     const std::set<std::string>& spare) {
  const auto reader = std::make_shared<const formats::SafetensorsReader>(file);
  refuse_unknown_tensors(graph, *reader, file, spare);
  return weights_from([&graph, reader](const graph::Variable& variable) {
    const bool is_fresh = variable.role == graph::Variable::Role::kSum ||
                          (variable.role == graph::Variable::Role::kSlot && !reader->contains(variable.name));
    return is_fresh
               ? constant_value(graph, variable)
               : from_file(graph, variable, reader->read(variable.name, {shape_in_file(graph, variable)}));
  });
}

void write_scalar(engines::Program& program, graph::Value value, float number) {
  program.write(value, std::as_bytes(std::span(&number, 1)));
}

float read_scalar(engines::Program& program, graph::Value value) {
  float number = 0;
  program.read(value, std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

void write_variables(const graph::Graph& graph, engines::Program& program,
                     const engines::WeightSource& weights) {
  for (const graph::Variable& variable : graph.variables()) {
    program.write(variable.value, weights(variable));
  }
}

void initialize_variables(const graph::Graph& graph, engines::Program& program, uint64_t seed,
                          ThreadPool& pool) {
  write_variables(graph, program, drawn_weights(graph, seed, pool));
}

void reset_slots(const graph::Graph& graph, engines::Program& program) {
  for (const graph::Variable& variable : graph.variables()) {
    if (variable.role == graph::Variable::Role::kSlot) {
      program.write(variable.value, constant_value(graph, variable).bytes());
    }
  }
}

void save_variables(const graph::Graph& graph, engines::Program& program, const std::filesystem::path& file,
                    const std::optional<WeightsRecord>& record) {
  const std::vector<graph::Variable> variables = lasting_variables(graph);
  std::vector<formats::TensorDeclaration> tensors;
  tensors.reserve(variables.size());
  for (const graph::Variable& variable : variables) {
    tensors.push_back({.name = variable.name, .type = {shape_in_file(graph, variable)}});
  }
  formats::SafetensorsMetadata metadata;
  if (record) {
    metadata[kRecordKey] = format_weights_record(*record);
  }
  formats::write_safetensors(
      file, tensors,
      [&](size_t index, std::span<std::byte> bytes) {
        read_for_file(graph, program, variables[index], bytes);
      },
      metadata);
}

}  // namespace cnnbench::training
