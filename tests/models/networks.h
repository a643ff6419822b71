#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "engines/registry.h"
#include "models/model.h"
#include "training/step_graph.h"

namespace cnnbench::models {

// By a name such as "resnet50" or "cifar10/alexnet".
std::string full_name(const Model& model);
const Model& model_named(std::string_view name);

training::StepGraph step_of(const Model& model, training::StepConfig config = {.batch_size = 1});

struct Trained {
  std::vector<float> losses;        // of each step
  std::vector<float> logits;        // of the first step
  std::vector<float> first_change;  // of the network's first variable, over all steps
};

// Takes steps on one batch of noise, from weights of the model's initial sizes. With `forward_only`, only the
// logits are filled.
Trained train(const Model& model, const training::StepConfig& config, const engines::EngineRecord* engine,
              int steps, float rate);

// The norm of the difference, over that of `expected`.
double relative_error(const std::vector<float>& actual, const std::vector<float>& expected);

}  // namespace cnnbench::models
