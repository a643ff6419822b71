#include "run/shared_weights.h"

#include <functional>
#include <memory>
#include <ranges>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/random.h"
#include "base/text.h"
#include "cluster/collectives.h"
#include "training/checkpoint.h"
#include "training/weights.h"

namespace cnnbench::run {
namespace {

// One source for each replica, all of which yield what `chiefs` yields on the chief. The replicas of a job
// must ask for the same variables together, each on its own thread. Those of a process share one buffer.
std::vector<engines::WeightSource> broadcast_from_chief(const StepLoop& loop,
                                                        const engines::WeightSource& chiefs) {
  const graph::Graph& graph = loop.step_graph().graph;
  const engines::WeightSource buffers =
      loop.job().is_chief() ? chiefs : training::weights_from([&graph](const graph::Variable& variable) {
        return HostTensor(graph.type(variable.value));
      });
  const auto shared = std::make_shared<std::span<const std::byte>>();
  std::vector<engines::WeightSource> sources;
  sources.reserve(loop.devices().size());
  for (int index = 0; index < loop.devices().size(); ++index) {
    sources.emplace_back(
        [=, &job = loop.job(), team = loop.devices().team(index)](const graph::Variable& variable) {
          cluster::barrier(*team.replicas);  // all have finished with the previous variable
          if (index == 0) {
            *shared = buffers(variable);
            if (variable.role != graph::Variable::Role::kSum) {  // which starts as zeros everywhere
              job.copy_from_chief({const_cast<std::byte*>(shared->data()), shared->size()});
            }
          }
          cluster::barrier(*team.replicas);
          return *shared;
        });
  }
  return sources;
}

training::RestoredState state_of_tower(const SavedWeights& saved, const StepLoop& loop, int tower) {
  const training::StepGraph& step = loop.step_graph();
  if (saved.checkpoint) {
    return training::restore_checkpoint(step, *saved.checkpoint, tower);
  }
  const uint64_t seed = loop.planned().seed;
  return {.weights =
              saved.source == SavedWeights::Source::kWeightsFile
                  ? training::loaded_weights(step.graph, saved.path,
                                             step.imported ? step.imported->names : std::set<std::string>())
                  : training::drawn_weights(step.graph,
                                            tower == 0 ? seed : Random(seed).fork("tower").fork(tower).bits(),
                                            loop.devices().pool(tower)),
          .scaler = {.scale = step.config.loss_scaling.scale}};
}

uint64_t digest_of_weights(training::Replica& replica) {
  uint64_t digest = 0;
  for (const training::StepGraph::Trainable& trainable : replica.step_graph().training->trainables) {
    std::string bytes(replica.step_graph().graph.type(trainable.variable.value).bytes(), '\0');
    replica.program().read(trainable.variable.value, std::as_writable_bytes(std::span(bytes)));
    digest = Random(digest).fork(std::hash<std::string>()(bytes)).bits();
  }
  return digest;
}

}  // namespace

int64_t start_from(const SavedWeights& saved, StepLoop& loop, const report::Console& console) {
  const training::RestoredState first = state_of_tower(saved, loop, 0);
  if (first.note) {
    console.note(*first.note);
  }
  std::vector<engines::WeightSource> sources = {first.weights};
  if (loop.has_independent_weights()) {
    for (int tower = 1; tower < loop.devices().size(); ++tower) {
      sources.push_back(state_of_tower(saved, loop, tower).weights);
    }
  } else {
    sources = broadcast_from_chief(loop, first.weights);
  }
  loop.load(sources);
  const int64_t global_step = loop.job().from_chief(saved.global_step());
  loop.start(global_step, loop.job().from_chief(first.scaler));
  return global_step;
}

void share_statistics(StepLoop& loop) {
  if (loop.has_independent_weights() || training::team_size(loop.devices().team(0)) == 1) {
    return;
  }
  const graph::Graph& graph = loop.step_graph().graph;
  const std::vector<engines::WeightSource> sources =
      broadcast_from_chief(loop, training::weights_from([&](const graph::Variable& variable) {
                             return training::read_tensor(graph, loop.replica().program(), variable.value);
                           }));
  loop.devices().each([&](int index) {
    for (const graph::Variable& variable : graph.variables()) {
      if (variable.role == graph::Variable::Role::kStatistic) {
        loop.replica(index).program().write(variable.value, sources[index](variable));
      }
    }
  });
}

void require_equal_weights(StepLoop& loop) {
  Devices& devices = loop.devices();
  std::vector<std::pair<uint64_t, std::string>> own(devices.size());
  devices.each(
      [&](int index) { own[index] = {digest_of_weights(loop.replica(index)), devices.name(index)}; });
  const auto workers = loop.job().gather(own);
  const auto& [first_digest, first_name] = workers.front().front();
  for (const auto& [digest, name] : workers | std::views::join) {
    if (digest != first_digest) {
      throw RunError(formatted(
          "the weights of {} differ from those of {}, though both have had the same updates, so this run's "
          "speed means nothing. Suspect their memory, their processors or the link between them; cnnbench "
          "all_reduce_benchmark tests that.",
          name, first_name));
    }
  }
}

}  // namespace cnnbench::run
