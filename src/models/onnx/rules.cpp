#include "models/onnx/rules.h"

#include <algorithm>

#include "base/text.h"

namespace cnnbench::models::onnx {
namespace {

const formats::OnnxAttribute* find_attribute(const Call& call, std::string_view name) {
  const auto found = call.node.attributes.find(name);
  return found != call.node.attributes.end() ? &found->second : nullptr;
}

template <typename Number>
Number only_number(const std::vector<Number>& numbers, std::string_view name) {
  if (numbers.size() != 1) {
    throw Refusal(formatted("its attribute '{}' is not one number of the right type", name));
  }
  return numbers[0];
}

}  // namespace

Ref Call::input(size_t index) const {
  if (!has(index)) {
    throw Refusal(formatted("it lacks input {}", index));
  }
  return inputs[index];
}

int64_t Call::integer(std::string_view name, std::optional<int64_t> otherwise) const {
  if (!has(name) && !otherwise) {
    throw Refusal(formatted("it lacks the attribute '{}'", name));
  }
  return has(name) ? only_number(integers(name), name) : *otherwise;
}

float Call::real(std::string_view name, float otherwise) const {
  return has(name) ? only_number(find_attribute(*this, name)->floats, name) : otherwise;
}

std::string Call::text(std::string_view name, std::string_view otherwise) const {
  return has(name) ? find_attribute(*this, name)->text : std::string(otherwise);
}

std::vector<int64_t> Call::integers(std::string_view name, std::vector<int64_t> otherwise) const {
  if (!has(name)) {
    return otherwise;
  }
  std::vector<int64_t> values = find_attribute(*this, name)->integers;
  for (int64_t& value : values) {
    value = to_integer(static_cast<double>(value));
  }
  return values;
}

std::vector<int64_t> Call::integers(size_t index, std::string_view name) const {
  return has(index) ? tensors.integers(inputs[index]) : integers(name);
}

const Rule* find_rule(std::string_view op) {
  for (const std::span<const Rule> rules :
       {arithmetic_rules(), layer_rules(), shape_rules(), window_rules()}) {
    if (const auto found = std::ranges::find(rules, op, &Rule::op); found != rules.end()) {
      return &*found;
    }
  }
  return nullptr;
}

Refs run_rule(const Call& call) {
  const Rule& rule = *find_rule(call.node.op);
  for (const auto& [name, attribute] : call.node.attributes) {
    if (std::ranges::count(split(rule.attributes, ' '), name) == 0) {
      throw Refusal(formatted("cnnbench does not know its attribute '{}'", name));
    }
  }
  const Ref fused = fused_pattern(call);
  return fused != nullptr ? Refs{fused} : rule.run(call);
}

int axis_of(int64_t axis, int rank) {
  if (axis < -rank || axis >= rank) {
    throw Refusal(formatted("it names axis {} of a tensor that has {}", axis, rank));
  }
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

Axes axes_of(std::span<const int64_t> axes, int rank) {
  Axes found;
  for (const int64_t axis : axes) {
    found.push_back(axis_of(axis, rank));
    if (std::ranges::count(found, found.back()) > 1) {
      throw Refusal(formatted("it names axis {} twice", found.back()));
    }
  }
  return found;
}

}  // namespace cnnbench::models::onnx
