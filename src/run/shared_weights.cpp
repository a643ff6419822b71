#include "run/shared_weights.h"

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/format.h"
#include "base/random.h"
#include "base/text.h"
#include "run/record_following.h"
#include "training/checkpoint.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

void copy_from_first_replica(Run& run, const std::function<bool(const Variable&)>& is_wanted) {
  Stage& stage = run.workload.main();
  if (stage.trainers.size() == 1 && run.job.workers() == nullptr) {
    return;
  }
  const Graph& graph = stage.trainer->step_graph().graph;
  for (const Variable& variable : lasting_variables(graph)) {
    if (!is_wanted(variable)) {
      continue;
    }
    HostTensor tensor(graph.type(variable.value));
    if (run.job.is_chief()) {
      stage.trainer->program().read(variable.value, tensor.bytes());
    }
    run.job.copy_from_chief(tensor.bytes());
    // On its own CPUs, because a page lies on the NUMA node that first touches it.
    run.workload.replicas().each([&](int replica) {
      if (replica > 0 || !run.job.is_chief()) {
        stage.trainers[replica]->program().write(variable.value, tensor.bytes());
      }
    });
  }
}

void set_tower(Run& run, int tower, const SavedWeights& saved) {
  const std::optional<BundleReader>& checkpoint = saved.checkpoint;
  Trainer& trainer = *run.workload.main().trainers[tower];
  const std::filesystem::path& file = run.config.initial_weights;
  if (checkpoint) {
    const std::vector<std::string> notes = restore_checkpoint(trainer, *checkpoint, tower);
    if (tower > 0) {
      return;
    }
    for (const std::string& note : notes) {
      run.console.note(note);
    }
    run.result.checkpoints.loaded = checkpoint->prefix();
    if (!file.empty()) {
      run.console.note(formatted("--load_weights has no effect here: the checkpoint '{}' goes first.",
                                 saved.path.string()));
    }
  } else if (file.empty()) {
    const auto seed = static_cast<uint64_t>(run.config.setup.seed);
    trainer.initialize_weights(tower == 0 ? seed : Random(seed).fork("tower").fork(tower).bits(),
                               run.workload.replicas().pool(tower));
  } else {
    trainer.load_weights(file);
  }
}

std::string digest_of_weights(Trainer& trainer) {
  const Graph& graph = trainer.step_graph().graph;
  uint64_t digest = 0;
  for (const StepGraph::Trainable& trainable : trainer.step_graph().training->trainables) {
    std::string bytes(graph.type(trainable.variable.value).bytes(), '\0');
    trainer.program().read(trainable.variable.value, std::as_writable_bytes(std::span(bytes)));
    digest = Random(digest).fork(std::hash<std::string>()(bytes)).bits();
  }
  return formatted("{:016x}", digest);
}

}  // namespace

void set_weights(Run& run, const SavedWeights& saved) {
  Stage& stage = run.workload.main();
  stage.record = record_after_run(run.config, saved);
  const int towers = run.job.is_chief() ? static_cast<int>(stage.towers().size()) : 0;
  for (int tower = 0; tower < towers; ++tower) {  // in turn, since they read one file
    run.workload.replicas().on(tower, [&] { set_tower(run, tower, saved); });
  }
  if (!stage.has_independent_weights()) {
    copy_from_first_replica(run, [](const Variable&) { return true; });
  }
  const int64_t global_step = run.job.from_chief(saved.global_step());
  const LossScaler scaler = run.job.from_chief(stage.trainer->loss_scaler());
  for (Trainer* trainer : stage.trainers) {
    trainer->resume_at(global_step, scaler);
  }
  run.result.initial_global_step = run.result.final_global_step = global_step;
}

void share_statistics(Run& run) {
  if (!run.workload.main().has_independent_weights()) {
    copy_from_first_replica(
        run, [](const Variable& variable) { return variable.role == Variable::Role::kStatistic; });
  }
}

void require_equal_weights(Run& run) {
  Replicas& replicas = run.workload.replicas();
  std::vector<std::string> own(replicas.size());
  replicas.each([&](int replica) {
    own[replica] = digest_of_weights(*run.workload.main().trainers[replica]) + " " + replicas.name(replica);
  });
  const std::vector<std::string> all = split(join(run.job.gather(join(own, "\n")), "\n"), '\n');
  const size_t digits = all.front().find(' ');
  for (const std::string& line : all) {
    if (line.compare(0, digits, all.front(), 0, digits) != 0) {
      throw RunError(formatted(
          "the weights of {} differ from those of {}, though both have had the same updates, so this run's "
          "speed means nothing. Suspect their memory, their processors or the link between them; cnnbench "
          "all_reduce_benchmark tests that.",
          line.substr(line.find(' ') + 1), all.front().substr(digits + 1)));
    }
  }
}

}  // namespace cnnbench
