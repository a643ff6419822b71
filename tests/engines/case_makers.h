#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "engines/cases.h"
#include "graph/builder.h"

// What the files of cases share.

namespace cnnbench::engines {

// Parts of op_cases().
std::vector<Case> generic_cases();
std::vector<Case> window_cases();

inline Value input(Graph& graph, const Shape& shape) { return graph.add_input({shape}); }

inline Value variable(Graph& graph, const std::string& name, const Shape& shape, float mean = 0) {
  return graph.add_variable({.name = name, .initializer = {.mean = mean}}, shape);
}

inline Case simple(const std::string& name, const Op& op, const std::vector<Shape>& shapes,
                   bool differentiable = true) {
  return {.name = name,
          .build =
              [=](Graph& graph) {
                std::vector<Value> inputs;
                inputs.reserve(shapes.size());
                for (const Shape& shape : shapes) {
                  inputs.push_back(input(graph, shape));
                }
                return graph.add(op, inputs);
              },
          .differentiable = differentiable};
}

inline Case layers(const std::string& name, const Shape& x, bool training,
                   const std::function<Value(Builder&, Value)>& build) {
  return {.name = name,
          .build =
              [=](Graph& graph) {
                Builder builder(graph, {.training = training});
                return build(builder, input(graph, x));
              },
          .differentiable = training};
}

inline Case known_answer(const std::string& name, const Op& op, const std::vector<Constant>& inputs,
                         std::vector<float> expected) {
  const auto build = [=](Graph& graph) {
    std::vector<Value> values(inputs.size());
    std::ranges::transform(inputs, values.begin(),
                           [&](const Constant& input) { return graph.add(input, {}); });
    return graph.add(op, values);
  };
  return {.name = name, .build = build, .differentiable = false, .expected = std::move(expected)};
}

inline Value layer_norm(Builder& b, Value x) {
  const Builder::Scope scope(b, "layernorm");
  const Shape channels{b.shape(x).channels()};
  const Value gamma = b.variable({.name = "gamma", .initializer = {.mean = 1}}, channels);
  return b.apply(LayerNorm{1e-5F}, {x, gamma, b.variable({.name = "beta"}, channels)});
}

// Quarters that repeat after `period`: an input that is easy to state in another program too.
inline Constant pattern(const Shape& shape, int64_t step, int64_t period) {
  std::vector<float> values(shape.elements());
  for (int64_t i = 0; i < shape.elements(); ++i) {
    const int64_t quarters = i * step % period - period / 2;
    values[i] = static_cast<float>(quarters) / 4;
  }
  return Constant::of(shape, std::move(values));
}

}  // namespace cnnbench::engines
