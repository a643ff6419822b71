#include "training/trainer.h"

#include <algorithm>
#include <array>
#include <utility>

#include "formats/safetensors.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

void write_scalar(Program& program, Value value, float number) {
  program.write(value, std::as_bytes(std::span(&number, 1)));
}

}  // namespace

Trainer::Trainer(Engine& engine, StepGraph step, RateSchedule rate)
    : step_(std::move(step)),
      rate_(std::move(rate)),
      program_(engine.compile(step_.graph)),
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

StepResult Trainer::step(const Batch& batch) {
  if (batch.images_changed || !has_images_) {
    program_->write(step_.images, std::as_bytes(batch.images));
    has_images_ = true;
  }
  labels_.assign(batch.labels.begin(), batch.labels.end());

  StepResult result;
  if (step_.training) {
    const StepGraph::Training& training = *step_.training;
    program_->write(training.labels, std::as_bytes(batch.labels));
    write_scalar(*program_, training.rate, static_cast<float>(rate_(global_step_)));
    write_scalar(*program_, training.loss_scale, 1);
    program_->run_gradients({});
    program_->run_apply();
    program_->read(training.loss, std::as_writable_bytes(std::span(&result.loss, 1)));
    ++global_step_;
  } else {
    program_->run_gradients({});
  }
  program_->read(step_.logits, std::as_writable_bytes(std::span(logits_)));
  result.scores = score_logits(logits_, labels_);
  return result;
}

void Trainer::save_batch(const std::filesystem::path& file) {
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
