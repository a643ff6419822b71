#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "base/thread_pool.h"
#include "engines/engine.h"
#include "graph/graph.h"
#include "training/weights_record.h"

namespace cnnbench::training {

// Those that carry anything from one step to the next, and so belong in a file.
std::vector<graph::Variable> lasting_variables(const graph::Graph& graph);

// The room that it takes to handle the variables one at a time.
int64_t largest_variable_bytes(const graph::Graph& graph);

// What save_variables() was given for that file. Throws a RunError if it is no safetensors file.
std::optional<WeightsRecord> weights_file_record(const std::filesystem::path& file);

// A source that calls `read` for each variable, and holds one at a time.
engines::WeightSource weights_from(std::function<HostTensor(const graph::Variable&)> read);

// These three translate between the graph and weight files or checkpoints, by Variable::file_layout.
Shape shape_in_file(const graph::Graph& graph, const graph::Variable& variable);
HostTensor from_file(const graph::Graph& graph, const graph::Variable& variable, HostTensor in_file);
void read_for_file(const graph::Graph& graph, engines::Program& program, const graph::Variable& variable,
                   std::span<std::byte> in_file);

// The value that a variable without a deviation starts with, such as an optimizer's slot.
HostTensor constant_value(const graph::Graph& graph, const graph::Variable& variable);

// Unless the model gives them, a variable's values depend only on the seed and its name, not on the thread
// count or its neighbours. `graph` and `pool` must outlive the source.
engines::WeightSource drawn_weights(const graph::Graph& graph, uint64_t seed, ThreadPool& pool);

// From a safetensors file. A missing, unknown or misshapen tensor is a RunError that names it. Optimizer
// slots may be missing, and those of another optimizer are passed over, so that trained weights serve any
// later run. Tensors named in `spare` need be no variables. `graph` must outlive the source.
engines::WeightSource loaded_weights(const graph::Graph& graph, const std::filesystem::path& file,
                                     const std::set<std::string>& spare = {});

void write_scalar(engines::Program& program, graph::Value value, float number);
float read_scalar(engines::Program& program, graph::Value value);
bool is_finite(const HostTensor& tensor);  // of floats

// In each of these, `program` was compiled from `graph`.

HostTensor read_tensor(const graph::Graph& graph, engines::Program& program, graph::Value value);

// The name of the first variable in that role that holds an infinity or a NaN.
std::optional<std::string> find_non_finite(const graph::Graph& graph, engines::Program& program,
                                           graph::Variable::Role role);

void write_variables(const graph::Graph& graph, engines::Program& program,
                     const engines::WeightSource& weights);
void initialize_variables(const graph::Graph& graph, engines::Program& program, uint64_t seed,
                          ThreadPool& pool);
// Gives the optimizer's slots the values that they have before the first step.
void reset_slots(const graph::Graph& graph, engines::Program& program);

// Every lasting variable, as safetensors.
void save_variables(const graph::Graph& graph, engines::Program& program, const std::filesystem::path& file,
                    const std::optional<WeightsRecord>& record = {});

}  // namespace cnnbench::training
