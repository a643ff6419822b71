#include <algorithm>
#include <atomic>
#include <barrier>
#include <cmath>
#include <mutex>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "engines/cuda/checks.h"
#include "engines/harness.h"
#include "graph/builder.h"
#include "graph/node_facts.h"
#include "training/self_check.h"

namespace cnnbench::engines::cuda {
namespace {

Value network_of_several_pieces(Builder& b, Value x) {
  return b.dense_linear(b.flatten(b.conv_norm(x, {.channels = 8}, {})), {.features = 40});
}

// All replicas have the same batch, and tell their gradients apart by the loss scale.
void check_sums(Engine& engine, DeviceLink& link, const ReplicaGroup& group, bool compact, ThreadPool& pool) {
  const training::StepGraph step =
      training::build_step_graph({.image_side = 6, .features = network_of_several_pieces},
                                 {.batch_size = 2, .classes = 11, .loss_scaling = {.automatic = true}});
  const std::vector<Value> gradients = gradients_of_updates(step.graph);
  const auto program = engine.compile(step.graph);
  link.attach(*program,
              {{gradients.end() - 2, gradients.end()}, {}, {gradients.begin(), gradients.end() - 2}},
              compact);
  training::feed_self_check(step, *program, pool);
  const auto gradients_at = [&](float scale, bool summed) {
    write_floats(*program, step.training->loss_scale, {scale});
    if (summed) {
      link.run_summed_gradients();
    } else {
      program->run_gradients({});
    }
    Floats all;
    for (const Value gradient : gradients) {
      std::ranges::copy(read_floats(step.graph, *program, gradient), std::back_inserter(all));
    }
    return all;
  };
  const auto overflowed = [&] { return read_floats(step.graph, *program, *step.training->overflow)[0] != 0; };

  const Floats expected = gradients_at(static_cast<float>(group.size * (group.size + 1)) / 2, false);
  const double error = mean_error(gradients_at(static_cast<float>(1 + group.rank), true), expected, 1e-9);
  if (!(compact ? error > 1e-5 && error < 3e-3 : error < 1e-5) || overflowed()) {
    throw RunError(formatted("sums in {} are off by {:.2g}", compact ? "fp16" : "fp32", error));
  }
  gradients_at(group.rank == 0 ? INFINITY : 1, true);
  if (!overflowed()) {
    throw RunError("the overflow of one replica went unseen");
  }
}

}  // namespace

void with_replicas(int size, const std::function<void(const ReplicaGroup&)>& body,
                   const std::function<void()>& check) {
  std::barrier meeting(size);
  std::vector<std::byte> message;
  std::vector<std::jthread> threads;
  threads.reserve(size);
  for (int rank = 0; rank < size; ++rank) {
    const auto broadcast = [&, rank](std::span<std::byte> bytes) {
      if (rank == 0) {
        message.assign(bytes.begin(), bytes.end());
      }
      meeting.arrive_and_wait();
      std::copy_n(message.begin(), std::min(message.size(), bytes.size()), bytes.begin());
    };
    threads.emplace_back(body,
                         ReplicaGroup{.rank = rank, .size = size, .broadcast = broadcast, .check = check});
  }
}

Faults check_link(int gpus, const NewEngine& new_engine) {
  std::mutex mutex;
  Faults faults;
  std::atomic<bool> failed = false;
  const auto replica = [&](const ReplicaGroup& group) {
    ThreadPool pool(1);
    EngineConfig config = each_arithmetic()[0];
    config.gpu = group.rank;
    try {
      const auto engine = new_engine(config, pool);
      const auto link = engine->connect(group);
      for (const bool compact : {false, true}) {
        check_sums(*engine, *link, group, compact, pool);
      }
    } catch (const RunError& error) {
      const std::scoped_lock lock(mutex);
      faults.push_back(formatted("the link, on GPU {}: {}", group.rank, error.what()));
      failed = true;
    }
  };
  with_replicas(gpus, replica, [&] {
    if (failed) {
      throw RunError("another replica has failed");
    }
  });
  return faults;
}

}  // namespace cnnbench::engines::cuda
