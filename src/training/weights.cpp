#include "training/weights.h"

#include <algorithm>
#include <array>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "formats/safetensors.h"

namespace cnnbench {
namespace {

// Of all the optimizers of tf_cnn_benchmarks, whose weights people bring along.
constexpr std::array<std::string_view, 5> kAnySlotName = {"Momentum", "RMSProp", "RMSProp_1", "Adam",
                                                          "Adam_1"};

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
  std::set<std::string> known;
  for (const Variable& variable : graph.variables()) {
    known.insert(variable.name);
    if (variable.role == Variable::Role::kTrainable) {
      for (const std::string_view slot : kAnySlotName) {
        known.insert(formatted("{}/{}", variable.name, slot));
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

}  // namespace

void initialize_variables(const Graph& graph, Program& program, uint64_t seed, ThreadPool& pool) {
  for (const Variable& variable : graph.variables()) {
    write_initial_value(graph, program, variable, seed, pool);
  }
}

void load_variables(const Graph& graph, Program& program, const std::filesystem::path& file) {
  SafetensorsReader reader(file);
  refuse_unknown_tensors(graph, reader, file);
  for (const Variable& variable : graph.variables()) {
    const TensorType& type = graph.type(variable.value);
    if (variable.role == Variable::Role::kSlot && !reader.contains(variable.name)) {
      HostTensor fresh(type);
      std::ranges::fill(fresh.values<float>(), variable.initializer.mean);
      program.write(variable.value, fresh.bytes());
    } else {
      program.write(variable.value, reader.read(variable.name, type).bytes());
    }
  }
}

void save_variables(const Graph& graph, Program& program, const std::filesystem::path& file) {
  std::vector<TensorDeclaration> tensors;
  for (const Variable& variable : graph.variables()) {
    tensors.push_back({.name = variable.name, .type = graph.type(variable.value)});
  }
  write_safetensors(file, tensors, [&](size_t index, std::span<std::byte> bytes) {
    program.read(graph.variables()[index].value, bytes);
  });
}

}  // namespace cnnbench
