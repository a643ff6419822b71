#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engines/cases.h"
#include "engines/registry.h"
#include "models/model.h"

// The cuda engine against the reference engine. The tests run these on the stand-in, and gpu_check on a GPU.

namespace cnnbench::engines::cuda {

using NewEngine = std::function<std::unique_ptr<Engine>(const EngineConfig&, ThreadPool&)>;
using Faults = std::vector<std::string>;

// fp32 without TF32 first, then with it, fp16 and bf16.
std::vector<EngineConfig> each_arithmetic();
// The same, and each of those again without the kernels that the fixed rule prefers.
std::vector<EngineConfig> each_arithmetic_and_library();
// In TF32 and fp16, one for each number of a library's algorithm, since measurement may pick any.
std::vector<EngineConfig> each_algorithm();

Faults check_case(const Case& source, const std::vector<EngineConfig>& configs, const NewEngine& new_engine);

// The model's distinct convolutions, on one example.
std::vector<Case> convolutions_of(const models::Model& model);
// The logits, the loss and all gradients of a batch of 2.
Faults check_model(const models::Model& model, const std::vector<EngineConfig>& configs,
                   const NewEngine& new_engine);

// Runs `body` on a thread for each replica. They may broadcast once.
void with_replicas(int size, const std::function<void(const ReplicaGroup&)>& body,
                   const std::function<void()>& check);
// Gradients summed over a replica on each of that many GPUs.
Faults check_link(int gpus, const NewEngine& new_engine);

}  // namespace cnnbench::engines::cuda
