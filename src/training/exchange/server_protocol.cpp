#include "training/exchange/server_protocol.h"

#include <algorithm>
#include <bit>
#include <nlohmann/json.hpp>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "formats/json_nesting.h"

namespace cnnbench::training {
namespace {

// Large enough that a message's own cost is small, and small enough that little is left when the pass ends.
constexpr int64_t kServerBucketElements = 1 << 20;
constexpr int64_t kMostServedElements = int64_t{1} << 40;

// The library would cast any number, which is undefined for a real that is out of range.
template <typename Integer>
Integer whole_from(const nlohmann::json& number) {
  if (!number.is_number_unsigned() || !std::in_range<Integer>(number.get<uint64_t>())) {
    throw std::out_of_range("a number is not whole, or out of range");
  }
  return number.get<Integer>();
}

// Reals travel as their bits, since JSON has no infinity.
uint32_t bits_of(float number) { return std::bit_cast<uint32_t>(number); }
float real_from(const nlohmann::json& bits) { return std::bit_cast<float>(whole_from<uint32_t>(bits)); }

ServerShare share_from(const nlohmann::json& json) {
  ServerShare share{.optimizer = {.kind = graph::kOptimizerKinds.at(whole_from<size_t>(json.at("optimizer"))),
                                  .momentum = real_from(json.at("momentum")),
                                  .square_decay = real_from(json.at("square_decay")),
                                  .epsilon = real_from(json.at("epsilon"))},
                    .synchronous = json.at("synchronous").get<bool>(),
                    .global_step = whole_from<int64_t>(json.at("global_step"))};
  if (json.contains("clip")) {
    share.optimizer.clip = real_from(json.at("clip"));
  }
  int64_t room = kMostServedElements;
  for (const nlohmann::json& tensors : json.at("buckets")) {
    ServerBucket& bucket = share.buckets.emplace_back();
    for (const nlohmann::json& tensor : tensors) {
      const auto elements = whole_from<int64_t>(tensor.at(0));
      if (elements < 1 || elements > room) {
        throw std::out_of_range("a tensor has an impossible size");
      }
      room -= elements;
      bucket.tensors.push_back({.elements = elements,
                                .bf16_weights = tensor.at(1).get<bool>(),
                                .decoupled_decay = real_from(tensor.at(2))});
    }
    if (bucket.tensors.empty()) {
      throw std::out_of_range("a bucket is empty");
    }
  }
  if (share.global_step > int64_t{1} << 60) {
    throw std::out_of_range("the global step is impossible");
  }
  return share;
}

}  // namespace

int64_t ServerBucket::elements() const {
  return std::accumulate(tensors.begin(), tensors.end(), int64_t{0},
                         [](int64_t sum, const ServerTensor& tensor) { return sum + tensor.elements; });
}

int64_t ServerBucket::state_elements(graph::OptimizerKind optimizer) const {
  return elements() * (1 + std::ssize(graph::slots_of(optimizer))) + (graph::is_adam(optimizer) ? 2 : 0);
}

std::vector<ServerShare> deal_out_variables(const StepGraph& step,
                                            const std::vector<StepGraph::Trainable>& trainables,
                                            size_t servers) {
  std::vector<int64_t> loads(servers);
  std::vector<size_t> server_of(step.graph.value_count());
  for (const StepGraph::Trainable& trainable : step.training->trainables) {
    const auto lightest = std::ranges::min_element(loads);
    *lightest += step.graph.shape(trainable.variable.value).elements();
    server_of[trainable.variable.value.id] = lightest - loads.begin();
  }
  std::vector<ServerShare> shares(servers, {.optimizer = step.config.optimizer});
  for (size_t index = 0; index < trainables.size(); ++index) {
    const StepGraph::Trainable& trainable = trainables[index];
    std::vector<ServerBucket>& buckets = shares[server_of[trainable.variable.value.id]].buckets;
    if (buckets.empty() || buckets.back().elements() >= kServerBucketElements) {
      buckets.emplace_back();
    }
    buckets.back().tensors.push_back({.elements = step.graph.shape(trainable.variable.value).elements(),
                                      .bf16_weights = trainable.optimizer.bf16_weights,
                                      .decoupled_decay = trainable.optimizer.decoupled_decay,
                                      .index = index});
  }
  return shares;
}

std::string format_server_share(const ServerShare& share) {
  nlohmann::json json;
  json["optimizer"] =
      std::ranges::find(graph::kOptimizerKinds, share.optimizer.kind) - graph::kOptimizerKinds.begin();
  json["momentum"] = bits_of(share.optimizer.momentum);
  json["square_decay"] = bits_of(share.optimizer.square_decay);
  json["epsilon"] = bits_of(share.optimizer.epsilon);
  if (share.optimizer.clip) {
    json["clip"] = bits_of(*share.optimizer.clip);
  }
  json["synchronous"] = share.synchronous;
  json["global_step"] = share.global_step;
  json["buckets"] = nlohmann::json::array();
  for (const ServerBucket& bucket : share.buckets) {
    nlohmann::json& tensors = json["buckets"].emplace_back();
    for (const ServerTensor& tensor : bucket.tensors) {
      tensors.push_back({tensor.elements, tensor.bf16_weights, bits_of(tensor.decoupled_decay)});
    }
  }
  return json.dump();
}

ServerShare parse_server_share(std::string_view text, const std::string& sender) {
  try {
    formats::require_shallow_json(text);
    return share_from(nlohmann::json::parse(text));
  } catch (const std::exception& error) {
    throw RunError(
        formatted("{} sent variables that this server cannot take ({}). Run one version of cnnbench "
                  "everywhere.",
                  sender, error.what()));
  }
}

bool has_handover(graph::OptimizerKind optimizer, const std::vector<int>& savers) {
  return !savers.empty() && !graph::slots_of(optimizer).empty();
}

std::vector<std::byte> step_to_bytes(int64_t global_step) {
  const std::span bytes = std::as_bytes(std::span(&global_step, 1));
  return {bytes.begin(), bytes.end()};
}

int64_t step_from_bytes(const std::vector<std::byte>& bytes) {
  int64_t global_step = 0;
  std::ranges::copy_n(bytes.begin(), sizeof global_step,
                      std::as_writable_bytes(std::span(&global_step, 1)).begin());
  return global_step;
}

}  // namespace cnnbench::training
