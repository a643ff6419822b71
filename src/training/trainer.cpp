#include "training/trainer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "formats/safetensors.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

void write_scalar(Program& program, Value value, float number) {
  program.write(value, std::as_bytes(std::span(&number, 1)));
}

float read_scalar(Program& program, Value value) {
  float number = 0;
  program.read(value, std::as_writable_bytes(std::span(&number, 1)));
  return number;
}

}  // namespace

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

void Trainer::save_weights(const std::filesystem::path& file) {
  save_variables(step_.graph, *program_, file);
}

void Trainer::resume_at(int64_t global_step, LossScaler scaler) {
  global_step_ = global_step;
  scaler_ = scaler;
}

StepResult Trainer::step(const NextBatch& next) {
  const int64_t batches = step_.config.batches_per_step;
  StepResult total{.scores = {.constant = true}};
  for (int64_t index = 0; index < batches; ++index) {
    const StepResult part = run_batch(next(), index);
    total.loss += part.loss / static_cast<float>(batches);
    total.examples += part.examples;
    total.scores = {.top_1_hits = total.scores.top_1_hits + part.scores.top_1_hits,
                    .top_5_hits = total.scores.top_5_hits + part.scores.top_5_hits,
                    .finite = total.scores.finite && part.scores.finite,
                    .constant = total.scores.constant && part.scores.constant};
  }
  if (step_.training) {
    if (inspect_gradients_) {
      inspect_gradients_();
    }
    total.skipped_update = !update(*step_.training);
    ++global_step_;
  }
  return total;
}

// `index` counts the batches of one step.
StepResult Trainer::run_batch(const Batch& batch, int64_t index) {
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
  program_->run_gradients({});
  program_->read(step_.logits, std::as_writable_bytes(std::span(logits_)));
  const int64_t examples = std::ssize(labels_) - batch.padding;
  const int64_t classes = step_.graph.shape(step_.logits).channels();
  return {.loss = step_.training ? read_scalar(*program_, step_.training->loss) : 0,
          .scores = score_logits(std::span(logits_).first(examples * classes), batch.labels.first(examples)),
          .examples = examples};
}

// Returns whether the weights have changed.
bool Trainer::update(const StepGraph::Training& training) {
  const bool overflowed = training.overflow && read_scalar(*program_, *training.overflow) != 0;
  if (!overflowed) {
    write_scalar(*program_, training.rate, static_cast<float>(rate_(global_step_)));
    write_scalar(*program_, training.divisor, gradient_divisor());
    program_->run_apply();
  }
  if (training.overflow) {
    scaler_.adjust(overflowed, step_.config.loss_scaling.growth_steps);
  }
  return !overflowed;
}

void Trainer::save_batch(const std::filesystem::path& file) {
  if (!has_images_) {
    throw RunError(formatted("no step has run, so there is no batch to write to '{}'.", file.string()));
  }
  const std::array<TensorDeclaration, 3> tensors = {{
      {.name = "images", .type = step_.graph.type(step_.images)},
      {.name = "logits", .type = step_.graph.type(step_.logits)},
      {.name = "labels", .type = {Shape{std::ssize(labels_)}, ElementType::kInt32}},
  }};
  const std::array values = {step_.images, step_.logits};
  write_safetensors(file, tensors, [&](size_t index, std::span<std::byte> bytes) {
    if (index < values.size()) {
      program_->read(values.at(index), bytes);
    } else {
      std::ranges::copy(std::as_bytes(std::span(labels_)), bytes.begin());
    }
  });
}

}  // namespace cnnbench
