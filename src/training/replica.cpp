#include "training/replica.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <string>

#include "base/error.h"
#include "base/random.h"
#include "base/text.h"
#include "formats/safetensors.h"
#include "training/checkpoint.h"
#include "training/weights.h"

namespace cnnbench::training {

void LossScaler::adjust(bool overflowed, int64_t growth_steps) {
  constexpr float kLimit = 0x1p64F;  // a scale of 0 or infinity could never recover
  if (overflowed || ++clean_steps >= growth_steps) {
    scale = std::clamp(overflowed ? scale / 2 : scale * 2, 1 / kLimit, kLimit);
    clean_steps = 0;
  }
}

Replica::Replica(const StepGraph& step, engines::Engine& engine, const engines::WeightSource& weights,
                 ReplicaSetup setup)
    : step_(step),
      learning_rate_(std::move(setup.learning_rate)),
      dropout_seed_(setup.dropout_seed),
      program_(engine.compile(
          {.graph = step.graph,
           .weights = weights,
           .objective = step.training ? std::optional(step.training->objective) : std::nullopt})),
      exchange_(make_exchange(step, *program_, engine, setup.peers)),
      scaler_{.scale = step.config.loss_scaling.scale},
      targets_(step.feeds.size() - step.inputs.size()),
      scored_(step.graph.shape(step.scored).elements()) {}

void Replica::start(int64_t global_step, LossScaler scaler) {
  global_step_ = global_step;
  scaler_ = scaler;
  exchange_->start(global_step);
}

StepResult Replica::run(const input::Batch& batch, int64_t micro_batch) {
  feed(batch, micro_batch);
  if (!step_.training) {
    program_->run_step();
    return fetch(batch);
  }
  if (micro_batch == 0) {
    exchange_->begin_step();
  }
  if (micro_batch + 1 < step_.config.batches_per_step || !step_.config.updates) {
    program_->run_gradients({});
    return fetch(batch);
  }
  const UpdateStep update = update_step();
  if (exchange_->run_fused(update)) {  // nothing stands between the gradients and the update
    ++global_step_;
    return fetch(batch);
  }

  exchange_->forward_backward(update);  // all-reduces each bucket as it becomes ready
  StepResult result = fetch(batch);
  result.skipped_update = step_.training->overflow && exchange_->any_overflow();
  const std::optional<GradientUnits> units = exchange_->settle(update, result.skipped_update);
  if (!units) {  // this pass only filled the pipeline of --staged_vars
    return result;
  }
  if (histogram_options_) {
    add_histograms(*units);
  }
  global_step_ = exchange_->apply(update, *units, result.skipped_update);
  if (step_.training->overflow) {
    scaler_.adjust(result.skipped_update, step_.config.loss_scaling.growth_steps);
  }
  return result;
}

void Replica::feed(const input::Batch& batch, int64_t micro_batch) {
  const size_t inputs = step_.inputs.size();
  for (size_t index = 0; index < inputs; ++index) {
    if (batch.feeds[index].changed || !has_batch_) {
      program_->write(step_.inputs[index], batch.feeds[index].bytes);
    }
  }
  for (size_t index = 0; index < targets_.size(); ++index) {
    if (!batch.feeds[inputs + index].changed && has_batch_) {
      continue;
    }
    const std::span<const std::byte> bytes = batch.feeds[inputs + index].bytes;
    targets_[index].assign(bytes.begin(), bytes.end());
    if (step_.training) {
      program_->write(step_.training->targets[index], bytes);
    }
  }
  has_batch_ = true;
  if (step_.dropout_seed) {
    const std::array seed = {
        static_cast<uint32_t>(Random(dropout_seed_).fork("dropout").fork(micro_batch).bits()),
        static_cast<uint32_t>(global_step_)};
    program_->write(*step_.dropout_seed, std::as_bytes(std::span(seed)));
  }
  if (step_.training) {
    write_scalar(*program_, step_.training->loss_scale, scaler_.scale);
    if (step_.training->keep_sums) {
      write_scalar(*program_, *step_.training->keep_sums, micro_batch > 0 ? 1 : 0);
    }
  }
}

StepResult Replica::fetch(const input::Batch& batch) {
  if (!step_.config.scores) {
    return {};
  }
  program_->read(step_.scored, std::as_writable_bytes(std::span(scored_)));
  return {.loss = step_.training ? read_scalar(*program_, step_.training->loss) : 0,
          .scores = step_.scorer.score(scored_, batch)};
}

UpdateStep Replica::update_step() const {
  return {.global_step = global_step_,
          .learning_rate = learning_rate_,
          .divisor = scaler_.scale * static_cast<float>(step_.config.batches_per_step),
          .is_inspected = histogram_options_.has_value()};
}

void Replica::add_histograms(GradientUnits units) {
  formats::Histogram of_logarithms;
  for (const StepGraph::Trainable& trainable : step_.training->trainables) {
    const float decay = trainable.optimizer.weight_decay * static_cast<float>(units.decay_count);
    const HostTensor weight_tensor = read_tensor(step_.graph, *program_, trainable.variable.value);
    const HostTensor gradient_tensor = read_tensor(step_.graph, *program_, trainable.gradient);
    const std::span<const float> weights = weight_tensor.values<float>();
    const std::span<const float> gradients = gradient_tensor.values<float>();
    formats::Histogram of_weights;
    formats::Histogram of_gradients;
    for (size_t index = 0; index < weights.size(); ++index) {
      const float gradient = gradients[index] / units.divisor + decay * weights[index];
      if (gradient != 0) {
        of_logarithms.add(std::log(std::abs(gradient)));
      }
      if (histogram_options_->each_variable) {
        of_weights.add(weights[index]);
        of_gradients.add(gradient);
      }
    }
    const std::string name = checkpoint_name(trainable.variable.name, histogram_options_->variable_update);
    histograms_.add_histogram(name, of_weights);
    histograms_.add_histogram(name + "/gradients", of_gradients);
  }
  histograms_.add_histogram("log_gradients_summary/log_gradients", of_logarithms);
}

formats::Summary Replica::take_histograms() {
  histogram_options_.reset();
  return std::exchange(histograms_, {});
}

void Replica::stop_learning() {
  if (step_.training) {
    write_scalar(*program_, step_.training->rate, 0);
    write_scalar(*program_, step_.training->divisor, update_step().divisor);
  }
}

void Replica::copy_output(std::span<float> in_file) {
  std::vector<float> output = scored_;
  if (step_.scored != step_.output) {
    output.resize(in_file.size());
    program_->read(step_.output, std::as_writable_bytes(std::span(output)));
  }
  if (step_.imported) {
    step_.imported->output.to_file(output, in_file);
  } else {
    std::ranges::copy(output, in_file.begin());
  }
}

void Replica::save_batch(const std::vector<Replica*>& replicas, const std::filesystem::path& file) {
  if (!replicas.front()->has_batch_) {
    throw RunError(formatted("no step has run, so there is no batch to write to '{}'.", file.string()));
  }
  const StepGraph& step = replicas.front()->step_;
  const size_t inputs = step.inputs.size();
  std::vector<formats::TensorDeclaration> tensors;
  tensors.reserve(step.feeds.size() + 1);
  for (const input::Feed& feed : step.feeds) {
    tensors.push_back({.name = feed.name, .type = feed.type});
  }
  TensorType logits = step.graph.type(step.output);
  if (step.imported) {
    std::vector<int64_t> sizes = step.imported->output.shape.sizes();
    sizes.insert(sizes.begin(), logits.shape[0]);
    logits.shape = Shape(std::move(sizes));
  }
  tensors.insert(tensors.begin() + std::ssize(step.inputs), {.name = "logits", .type = logits});
  for (formats::TensorDeclaration& tensor : tensors) {
    std::vector<int64_t> sizes = tensor.type.shape.sizes();
    sizes.front() *= std::ssize(replicas);
    tensor.type.shape = Shape(std::move(sizes));
  }
  formats::write_safetensors(file, tensors, [&](size_t index, std::span<std::byte> bytes) {
    const size_t share = bytes.size() / replicas.size();
    for (Replica* replica : replicas) {
      if (index < inputs) {
        replica->program_->read(step.inputs[index], bytes.first(share));
      } else if (index == inputs) {
        replica->copy_output({reinterpret_cast<float*>(bytes.data()), share / sizeof(float)});
      } else {
        std::ranges::copy(replica->targets_[index - inputs - 1], bytes.begin());
      }
      bytes = bytes.subspan(share);
    }
  });
}

}  // namespace cnnbench::training
