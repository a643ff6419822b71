#include "training/trainer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "formats/safetensors.h"
#include "training/scalars.h"
#include "training/weights.h"

namespace cnnbench {

StepResult combine(std::span<const StepResult> parts) {
  StepResult total{.scores = {.constant = true}};
  for (const StepResult& part : parts) {
    total.loss += part.loss / static_cast<float>(parts.size());
    total.examples += part.examples;
    total.skipped_update |= part.skipped_update;
    total.scores.add(part.scores);
    total.scores.constant &= part.scores.constant || part.examples == 0;
  }
  total.scores.constant &= total.examples > 0;  // padding alone says nothing of the network
  return total;
}

Trainer::Trainer(Engine& engine, StepGraph step, RateSchedule rate, uint64_t dropout_seed)
    : step_(std::move(step)),
      rate_(std::move(rate)),
      program_(engine.compile(step_.graph)),
      dropout_seed_(dropout_seed),
      scaler_{.scale = step_.config.loss_scaling.scale},
      labels_(step_.graph.shape(step_.logits)[0]),
      logits_(step_.graph.shape(step_.logits).elements()) {}

void Trainer::initialize_weights(uint64_t seed, ThreadPool& pool) {
  initialize_variables(step_.graph, *program_, seed, pool);
}

void Trainer::load_weights(const std::filesystem::path& file) {
  load_variables(step_.graph, *program_, file);
}

void Trainer::save_weights(const std::filesystem::path& file, const std::optional<WeightsRecord>& record) {
  save_variables(step_.graph, *program_, file, record);
}

void Trainer::resume_at(int64_t global_step, LossScaler scaler) {
  global_step_ = global_step;
  scaler_ = scaler;
}

StepResult Trainer::step(const NextBatch& next) {
  std::vector<StepResult> parts(step_.config.batches_per_step);
  for (int64_t index = 0; index < std::ssize(parts); ++index) {
    parts[index] = run_alone(next(), index);
  }
  return combine(parts);
}

StepResult Trainer::run_alone(const Batch& batch, int64_t index) {
  const int64_t batches = step_.config.batches_per_step;
  if (!step_.training || index + 1 < batches) {
    return run_batch(batch, index);
  }
  if (batches == 1 && !step_.training->overflow && !is_inspected()) {
    write_update_inputs(own_divisor());
    const StepResult result = run_batch(batch, index, [this] { program_->run_step(); });
    ++global_step_;
    return result;
  }
  StepResult result = run_batch(batch, index);
  result.skipped_update = overflowed();
  update(result.skipped_update);
  return result;
}

StepResult Trainer::run_batch(const Batch& batch, int64_t index, const std::function<void()>& run_gradients) {
  if (batch.images_changed || !has_images_) {
    program_->write(step_.images, std::as_bytes(batch.images));
    has_images_ = true;
  }
  labels_.assign(batch.labels.begin(), batch.labels.end());
  if (step_.dropout_seed) {
    const std::array seed = {static_cast<uint32_t>(Random(dropout_seed_).fork("dropout").fork(index).bits()),
                             static_cast<uint32_t>(global_step_)};
    program_->write(*step_.dropout_seed, std::as_bytes(std::span(seed)));
  }
  if (step_.training) {
    program_->write(step_.training->labels, std::as_bytes(batch.labels));
    write_scalar(*program_, step_.training->loss_scale, scaler_.scale);
    if (step_.training->keep_sums) {
      write_scalar(*program_, *step_.training->keep_sums, index > 0 ? 1 : 0);
    }
  }
  if (run_gradients) {
    run_gradients();
  } else {
    program_->run_gradients({});
  }
  program_->read(step_.logits, std::as_writable_bytes(std::span(logits_)));
  const int64_t examples = std::ssize(labels_) - batch.padding;
  const int64_t classes = step_.graph.shape(step_.logits).channels();
  return {.loss = step_.training ? read_scalar(*program_, step_.training->loss) : 0,
          .scores = score_logits(std::span(logits_).first(examples * classes), batch.labels.first(examples)),
          .examples = examples};
}

bool Trainer::overflowed() {
  return step_.training->overflow && read_scalar(*program_, *step_.training->overflow) != 0;
}

void Trainer::show_gradients(GradientUnits units) {
  shown_units_ = units;
  if (inspect_gradients_) {
    inspect_gradients_();
  }
}

void Trainer::write_update_inputs(float divisor) {
  write_scalar(*program_, step_.training->rate, rate_at(global_step_));
  write_scalar(*program_, step_.training->divisor, divisor);
}

void Trainer::apply(float divisor) {
  write_update_inputs(divisor);
  program_->run_apply();
}

void Trainer::end_step(bool overflowed, int64_t next_global_step) {
  if (step_.training->overflow) {
    scaler_.adjust(overflowed, step_.config.loss_scaling.growth_steps);
  }
  global_step_ = next_global_step;
}

void Trainer::update(bool overflowed) {
  show_gradients({.divisor = own_divisor()});
  if (!overflowed) {
    apply(own_divisor());
  }
  end_step(overflowed, global_step_ + 1);
}

void Trainer::save_batch(const std::vector<Trainer*>& replicas, const std::filesystem::path& file) {
  const Trainer& first = *replicas.front();
  if (!first.has_images_) {
    throw RunError(formatted("no step has run, so there is no batch to write to '{}'.", file.string()));
  }
  const int64_t rows = std::ssize(first.labels_) * std::ssize(replicas);
  const Shape& images = first.step_.graph.shape(first.step_.images);
  const std::array<TensorDeclaration, 3> tensors = {{
      {.name = "images", .type = {Shape{rows, images[1], images[2], images[3]}}},
      {.name = "logits", .type = {Shape{rows, first.step_.graph.shape(first.step_.logits).channels()}}},
      {.name = "labels", .type = {Shape{rows}, ElementType::kInt32}},
  }};
  write_safetensors(file, tensors, [&](size_t index, std::span<std::byte> bytes) {
    const size_t share = bytes.size() / replicas.size();
    for (Trainer* replica : replicas) {
      if (index == 0) {
        replica->program_->read(replica->step_.images, bytes.first(share));
      } else {
        std::ranges::copy(index == 1 ? std::as_bytes(std::span(replica->logits_))
                                     : std::as_bytes(std::span(replica->labels_)),
                          bytes.begin());
      }
      bytes = bytes.subspan(share);
    }
  });
}

}  // namespace cnnbench
