#include "training/exchange/parameter_server.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/text.h"
#include "training/exchange/exchange.h"
#include "training/exchange/team.h"
#include "training/weights.h"

namespace cnnbench::training {
namespace {

// A bucket's variables, and the program that updates them. Having one each lets the first buckets go back
// while the workers are still computing the last.
class ServedBucket {
 public:
  ServedBucket(const ServerBucket& bucket, graph::Optimizer optimizer, engines::Engine& engine,
               const std::string& prefix)
      : rate_(graph_.add_input({})), divisor_(graph_.add_input({})) {
    std::vector<StepGraph::Trainable> trainables;
    for (const ServerTensor& tensor : bucket.tensors) {
      optimizer.bf16_weights = tensor.bf16_weights;
      optimizer.decoupled_decay = tensor.decoupled_decay;
      weights_.push_back(
          graph_.add_variable({.name = prefix + std::to_string(weights_.size())}, {tensor.elements}));
      gradients_.push_back(graph_.add_input({Shape{tensor.elements}}));
      trainables.push_back(
          {.variable = graph_.variables().back(), .gradient = gradients_.back(), .optimizer = optimizer});
    }
    graph_.begin_phase(graph::Phase::kApply);
    const graph::Value rate = add_update_rate(graph_, rate_, optimizer, prefix);
    const auto powers = static_cast<ptrdiff_t>(graph_.variables().size() - weights_.size());
    for (const StepGraph::Trainable& trainable : trainables) {
      add_update(graph_, trainable, rate, divisor_);
    }
    for (const graph::Variable& variable : graph_.variables()) {
      state_.push_back(variable.value);
    }
    const auto first_power = state_.begin() + std::ssize(weights_);
    std::rotate(first_power, first_power + powers, state_.end());
    program_ = engine.compile(graph_);
  }

  void write_state(std::span<const float> values) { write(state_, values); }
  void read_state(std::span<float> values) { read(state_, values); }
  void read_weights(std::span<float> values) { read(weights_, values); }

  void apply(std::span<const float> gradients, const ServerRequest& request) {
    write(gradients_, gradients);
    write_scalar(*program_, rate_, request.rate);
    write_scalar(*program_, divisor_, request.divisor);
    program_->run_apply();
  }

 private:
  void write(const std::vector<graph::Value>& tensors, std::span<const float> values) {
    for (const graph::Value tensor : tensors) {
      const int64_t count = graph_.shape(tensor).elements();
      program_->write(tensor, std::as_bytes(values.first(count)));
      values = values.subspan(count);
    }
  }

  void read(const std::vector<graph::Value>& tensors, std::span<float> values) {
    for (const graph::Value tensor : tensors) {
      const int64_t count = graph_.shape(tensor).elements();
      program_->read(tensor, std::as_writable_bytes(values.first(count)));
      values = values.subspan(count);
    }
  }

  graph::Graph graph_;
  graph::Value rate_;
  graph::Value divisor_;
  std::vector<graph::Value> weights_;
  std::vector<graph::Value> gradients_;
  std::vector<graph::Value> state_;  // in the order of the protocol
  std::unique_ptr<engines::Program> program_;
};

// A thread for each worker receives and sends; one at a time uses the engine.
class ParameterServer {
 public:
  ParameterServer(const ServerShare& share, engines::Engine& engine, cluster::Transport& transport,
                  const std::vector<int>& workers, const std::vector<int>& savers,
                  const std::function<bool()>& wants_stop)
      : share_(share),
        transport_(transport),
        workers_(workers),
        savers_(savers),
        wants_stop_(wants_stop),
        updates_(share.buckets.size()),
        round_weights_(share.buckets.size()),
        histories_(share.buckets.size(), {.step = share.global_step}),
        global_step_(share.global_step) {
    for (const ServerBucket& bucket : share.buckets) {
      buckets_.emplace_back(bucket, share.optimizer, engine, formatted("bucket{}/", buckets_.size()));
      std::vector<float> state(bucket.state_elements(share.optimizer.kind));
      transport.receive(workers.front(), cluster::Channel::kGradients,
                        std::as_writable_bytes(std::span(state)));
      buckets_.back().write_state(state);
    }
    if (has_handover(share.optimizer.kind, savers)) {
      transport.set_handover([this](cluster::Survivors& survivors) { hand_over(survivors); });
    }
  }
  ~ParameterServer() { transport_.set_handover({}); }
  ParameterServer(const ParameterServer&) = delete;
  ParameterServer& operator=(const ParameterServer&) = delete;

  void serve() {
    ThreadGroup threads(static_cast<int>(workers_.size()));
    threads.run([this](int worker) { attend(worker); },
                [&](const std::string& reason) {
                  transport_.fail(reason);
                  const std::scoped_lock lock(mutex_);
                  abandoned_ = true;
                  updated_.notify_all();
                });
  }

 private:
  // A job can fail in the middle of a round, when some buckets have had its updates and others have not. So a
  // synchronous server keeps each bucket's state from before its latest round.
  struct History {
    int64_t step = 0;  // that the bucket is at, once its latest round is complete
    int64_t earlier_step = -1;
    std::vector<float> earlier_state;
  };

  void attend(int64_t worker) {
    using enum ServerRequest::Kind;
    const int rank = workers_[worker];
    std::vector<float> buffer;
    for (int64_t round = 0;;) {
      ServerRequest request;
      transport_.receive(rank, cluster::Channel::kGradients, std::as_writable_bytes(std::span(&request, 1)));
      if (request.wants_stop != 0) {
        stop_requested_ = true;
      }
      if (request.kind == kLeave) {
        return;
      }
      if (request.kind == kUpdate) {
        for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
          buffer.resize(std::max<size_t>(buffer.size(), share_.buckets[bucket].elements()));
          const std::span values = std::span(buffer).first(share_.buckets[bucket].elements());
          transport_.receive(rank, cluster::Channel::kGradients, std::as_writable_bytes(values));
          transport_.send(
              rank, cluster::Channel::kWeights,
              std::as_bytes(update(bucket, values, request, round * std::ssize(workers_) + worker)));
        }
        ++round;
      } else if (request.kind == kState) {
        send_state(rank);
      } else if (request.kind != kSkip) {
        throw RunError(formatted("{} sent an unknown request. Run one version of cnnbench everywhere.",
                                 transport_.name(rank)));
      }
      const ServerReply reply{.global_step = global_step_ += request.kind == kState ? 0 : 1,
                              .stop_requested = stop_requested_ || wants_stop_() ? 1 : 0};
      transport_.send(rank, cluster::Channel::kWeights, std::as_bytes(std::span(&reply, 1)));
    }
  }

  // Returns the weights that the worker goes on with, perhaps in place of its gradients. In a synchronous job
  // this is update number `turn` of the bucket, and they are those after the whole round.
  std::span<const float> update(size_t bucket, std::span<float> gradients, const ServerRequest& request,
                                int64_t turn) {
    std::unique_lock lock(mutex_);
    if (!share_.synchronous) {
      buckets_[bucket].apply(gradients, request);
      buckets_[bucket].read_weights(gradients);
      return gradients;
    }
    const int64_t end_of_round = round_up(turn + 1, std::ssize(workers_));
    wait_for_update(lock, bucket, turn);
    if (turn % std::ssize(workers_) == 0 && has_handover(share_.optimizer.kind, savers_)) {
      History& history = histories_[bucket];
      history.earlier_step = std::exchange(history.step, request.next_global_step);
      history.earlier_state.resize(share_.buckets[bucket].state_elements(share_.optimizer.kind));
      buckets_[bucket].read_state(history.earlier_state);
    }
    buckets_[bucket].apply(gradients, request);
    // The next round cannot end, and overwrite them, before every worker has had these.
    std::vector<float>& weights = round_weights_[bucket];
    if (++updates_[bucket] == end_of_round) {
      weights.resize(gradients.size());
      buckets_[bucket].read_weights(weights);
    }
    updated_.notify_all();
    wait_for_update(lock, bucket, end_of_round);
    return weights;
  }

  void wait_for_update(std::unique_lock<std::mutex>& lock, size_t bucket, int64_t count) {
    updated_.wait(lock, [&] { return abandoned_ || updates_[bucket] >= count; });
    if (abandoned_) {
      throw RunError("the job has failed.");  // the first failure is the one that is reported
    }
  }

  // Under the lock.
  std::vector<float> state_of(size_t bucket) {
    std::vector<float> state(share_.buckets[bucket].state_elements(share_.optimizer.kind));
    buckets_[bucket].read_state(state);
    return state;
  }

  void send_state(int rank) {
    for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      std::unique_lock lock(mutex_);
      const std::vector<float> state = state_of(bucket);
      lock.unlock();
      transport_.send(rank, cluster::Channel::kWeights, std::as_bytes(std::span(state)));
    }
  }

  // Empty if the bucket no longer has it.
  std::vector<float> state_at(size_t bucket, int64_t step) {
    const std::scoped_lock lock(mutex_);
    History& history = histories_[bucket];
    if (!share_.synchronous || history.step == step) {
      return state_of(bucket);
    }
    return history.earlier_step == step ? history.earlier_state : std::vector<float>();
  }

  void hand_over(cluster::Survivors& survivors) {
    const std::optional<int> saver = first_survivor(savers_, survivors.ranks());
    const auto request = saver ? survivors.receive(*saver, sizeof(int64_t)) : std::nullopt;
    if (!request) {
      return;
    }
    const int64_t step = share_.synchronous ? step_from_bytes(*request) : global_step_.load();
    for (size_t bucket = 0; bucket < buckets_.size(); ++bucket) {
      const std::vector<float> state = state_at(bucket, step);
      const std::span bytes = std::as_bytes(std::span(state));
      if (state.empty() || !survivors.send(*saver, {bytes.begin(), bytes.end()})) {
        return;
      }
    }
    if (survivors.send(*saver, step_to_bytes(step))) {
      survivors.receive(*saver, 1);  // leaving sooner would drop what is still on its way
    }
  }

  const ServerShare& share_;
  cluster::Transport& transport_;
  const std::vector<int>& workers_;
  const std::vector<int>& savers_;
  const std::function<bool()>& wants_stop_;

  std::mutex mutex_;
  std::condition_variable updated_;
  std::vector<ServedBucket> buckets_;
  std::vector<int64_t> updates_;  // of each bucket so far
  std::vector<std::vector<float>> round_weights_;
  std::vector<History> histories_;
  bool abandoned_ = false;

  std::atomic<int64_t> global_step_;
  std::atomic<bool> stop_requested_ = false;
};

}  // namespace

int64_t server_bytes(const ServerShare& share, int64_t workers, const std::vector<int>& savers) {
  const int64_t states = share.synchronous && has_handover(share.optimizer.kind, savers) ? 2 : 1;
  int64_t elements = 0;
  int64_t largest = 0;
  for (const ServerBucket& bucket : share.buckets) {
    elements += states * bucket.state_elements(share.optimizer.kind) + 2 * bucket.elements();
    largest = std::max(largest, bucket.elements());
  }
  constexpr int64_t kLargestState = 3;  // in tensors of a variable's size
  return (elements + (workers + kLargestState) * largest) * static_cast<int64_t>(sizeof(float));
}

void serve_parameters(const ServerShare& share, engines::Engine& engine, cluster::Transport& transport,
                      const std::vector<int>& workers, const std::vector<int>& savers,
                      const std::function<bool()>& wants_stop) {
  ParameterServer(share, engine, transport, workers, savers, wants_stop).serve();
}

}  // namespace cnnbench::training
