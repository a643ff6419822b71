#include "training/updates/server_client.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "base/format.h"
#include "cluster/collectives.h"
#include "training/weights.h"

namespace cnnbench {

ServerClient::ServerClient(Trainer& trainer, const Gradients& gradients, ServerGroup servers,
                           bool synchronous)
    : trainer_(trainer),
      gradients_(gradients),
      transport_(*servers.transport),
      synchronous_(synchronous),
      updated_step_(trainer.global_step()),
      slots_step_(trainer.global_step()) {
  for (ServerShare& share :
       deal_out_variables(trainer.step_graph(), gradients.trainables(), servers.ranks.size())) {
    share.synchronous = synchronous;
    share.global_step = trainer.global_step();
    int64_t largest = 0;
    for (const ServerBucket& bucket : share.buckets) {
      largest = std::max(largest, bucket.elements());
    }
    servers_.push_back({.rank = servers.ranks[servers_.size()],
                        .share = std::move(share),
                        .reply = {.global_step = trainer.global_step()},
                        .buffer = std::vector<float>(largest)});
  }
  if (has_handover(trainer.step_graph().config.optimizer.kind, servers.savers)) {
    transport_.set_handover([this, savers = std::move(servers.savers)](Survivors& survivors) {
      // Without an update there is nothing to save, and the servers may still be waiting for their state.
      if (first_survivor(savers, survivors.ranks()) == transport_.rank() && has_updated_) {
        take_over(survivors);
      }
    });
  }
}

std::vector<Value> ServerClient::state_of(const ServerBucket& bucket) const {
  const StepGraph& step = trainer_.step_graph();
  std::vector<Value> values;
  const auto add = [&](const std::string& name) {
    values.push_back(std::ranges::find(step.graph.variables(), name, &Variable::name)->value);
  };
  for (const ServerTensor& tensor : bucket.tensors) {
    values.push_back(gradients_.trainables()[tensor.index].variable.value);
  }
  for (const ServerTensor& tensor : bucket.tensors) {
    for (const Slot& slot : slots_of(step.config.optimizer.kind)) {
      add(formatted("{}/{}", gradients_.trainables()[tensor.index].variable.name, slot.name));
    }
  }
  if (step.config.optimizer.kind == OptimizerKind::kAdam) {
    add(kAdamBeta1Power);
    add(kAdamBeta2Power);
  }
  return values;
}

void ServerClient::send_state() {
  for (const Server& server : servers_) {
    send_text(transport_, server.rank, format_server_share(server.share));
    for (const ServerBucket& bucket : server.share.buckets) {
      std::vector<std::byte> state;
      for (const Value value : state_of(bucket)) {
        const size_t bytes = trainer_.step_graph().graph.type(value).bytes();
        state.resize(state.size() + bytes);
        trainer_.program().read(value, std::span(state).last(bytes));
      }
      transport_.send(server.rank, Channel::kGradients, state);
    }
  }
}

void ServerClient::fetch_state() {
  for (Server& server : servers_) {
    ask(server, {.kind = ServerRequest::Kind::kState});
    for (const ServerBucket& bucket : server.share.buckets) {
      std::vector<std::byte> state(bucket.state_elements(server.share.optimizer.kind) * sizeof(float));
      transport_.receive(server.rank, Channel::kWeights, state);
      write_state(bucket, state);
    }
    hear_reply(server);
  }
  slots_step_ = synchronous_ ? updated_step_.load() : slots_step_;
}

void ServerClient::write_state(const ServerBucket& bucket, std::span<const std::byte> state, size_t skipped) {
  const std::vector<Value> values = state_of(bucket);
  for (size_t index = 0; index < values.size(); ++index) {
    const size_t bytes = trainer_.step_graph().graph.type(values[index]).bytes();
    if (index >= skipped) {
      trainer_.program().write(values[index], state.first(bytes));
    }
    state = state.subspan(bytes);
  }
}

// On the transport's thread, while the trainer may be in the middle of a pass.
void ServerClient::take_over(Survivors& survivors) {
  const int64_t step = updated_step_;
  for (const Server& server : servers_) {
    survivors.send(server.rank, step_to_bytes(step));
  }
  for (Server& server : servers_) {
    for (const ServerBucket& bucket : server.share.buckets) {
      auto state =
          survivors.receive(server.rank, bucket.state_elements(server.share.optimizer.kind) * sizeof(float));
      if (!state) {
        break;
      }
      server.last_state.push_back(std::move(*state));
    }
    if (server.last_state.size() < server.share.buckets.size()) {
      continue;
    }
    if (const auto its_step = survivors.receive(server.rank, sizeof(int64_t))) {
      server.last_step = step_from_bytes(*its_step);
      survivors.send(server.rank, std::vector<std::byte>(1));
    }
  }
}

bool ServerClient::recover_state() {
  if (slots_step_ == updated_step_ || slots_of(trainer_.step_graph().config.optimizer.kind).empty()) {
    return true;
  }
  const Graph& graph = trainer_.step_graph().graph;
  for (const Variable& variable : lasting_variables(graph)) {
    if (variable.role == Variable::Role::kSlot) {
      reset_slot(graph, trainer_.program(), variable);
    }
  }
  // With a server missing, the weights must be the trainer's, and the slots those of the same step.
  const bool is_whole = std::ranges::all_of(servers_, [](const Server& server) {
    return server.last_step.has_value() || server.share.buckets.empty();
  });
  for (const Server& server : servers_) {
    if (!server.last_step || (!is_whole && synchronous_ && *server.last_step != updated_step_)) {
      continue;
    }
    for (size_t index = 0; index < server.last_state.size(); ++index) {
      const ServerBucket& bucket = server.share.buckets[index];
      write_state(bucket, server.last_state[index], is_whole ? 0 : bucket.tensors.size());
    }
    if (is_whole && *server.last_step != updated_step_) {
      trainer_.resume_at(*server.last_step, trainer_.loss_scaler());
    }
  }
  return is_whole;
}

std::vector<Chore> ServerClient::update(const ServerRequest& request, const Tensors& gradients,
                                        Progress& ready, const Tensors& weights, bool adds_decay) {
  std::vector<Chore> chores;
  chores.reserve(servers_.size());
  for (Server& server : servers_) {
    chores.emplace_back([&, this, adds_decay] {
      ask(server, request);
      for (const ServerBucket& bucket : server.share.buckets) {
        if (!ready.wait_for(bucket.tensors.back().index + 1)) {
          return;
        }
        const std::span values = std::span(server.buffer).first(bucket.elements());
        auto next = values.begin();
        for (const ServerTensor& tensor : bucket.tensors) {
          const float decay =
              adds_decay ? request.divisor * gradients_.trainables()[tensor.index].optimizer.weight_decay : 0;
          next = std::ranges::transform(
                     gradients[tensor.index], weights[tensor.index], next,
                     [decay](float gradient, float weight) { return gradient + decay * weight; })
                     .out;
        }
        transport_.send(server.rank, Channel::kGradients, std::as_bytes(values));
        transport_.receive(server.rank, Channel::kWeights, std::as_writable_bytes(values));
        next = values.begin();
        for (const ServerTensor& tensor : bucket.tensors) {
          next = std::ranges::copy_n(next, tensor.elements, weights[tensor.index].begin()).in;
        }
      }
      hear_reply(server);
    });
  }
  return chores;
}

void ServerClient::skip(bool wants_stop) {
  for (Server& server : servers_) {
    ask(server, {.kind = ServerRequest::Kind::kSkip, .wants_stop = static_cast<uint8_t>(wants_stop)});
    hear_reply(server);
  }
}

void ServerClient::leave() {
  for (const Server& server : servers_) {
    ask(server, {.kind = ServerRequest::Kind::kLeave, .wants_stop = 1});
  }
}

bool ServerClient::stop_requested() const {
  return std::ranges::any_of(servers_, [](const Server& server) { return server.reply.stop_requested != 0; });
}

void ServerClient::ask(const Server& server, const ServerRequest& request) {
  transport_.send(server.rank, Channel::kGradients, std::as_bytes(std::span(&request, 1)));
}

void ServerClient::hear_reply(Server& server) {
  transport_.receive(server.rank, Channel::kWeights, std::as_writable_bytes(std::span(&server.reply, 1)));
}

}  // namespace cnnbench
