#include "run/convnet_timing.h"

#include <algorithm>
#include <cmath>
#include <memory>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/format.h"
#include "base/random.h"
#include "graph/autodiff.h"
#include "graph/builder.h"
#include "run/engine_check.h"
#include "run/kernel_tuning.h"
#include "run/memory_check.h"
#include "training/scalars.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

constexpr int64_t kStepsBetweenLines = 10;

int64_t bytes_needed(const ConvnetConfig& config, const Engine& engine, int64_t batch_size) {
  // The last phase needs the most, and each frees its memory.
  const Graph graph = convnet_graph(config.model, config.phases.back(), batch_size, config.data_format);
  // Tensors are drawn one at a time.
  const int64_t staged = std::max(graph.type(graph.inputs().front()).bytes(), largest_variable_bytes(graph));
  return engine.bytes_needed(graph) + staged + kMemoryMarginBytes;
}

void feed(const Graph& graph, Program& program, uint64_t seed) {
  constexpr float kImageDeviation = 0.1F / 0.8796F;  // 0.1 once it is truncated
  const std::vector<Value>& inputs = graph.inputs();
  HostTensor images(graph.type(inputs[0]));
  Random(seed).fork("convnet images").fill_truncated_normal(images.values<float>(), 0, kImageDeviation);
  program.write(inputs[0], images.bytes());
  if (inputs.size() > 1) {
    const std::vector<int32_t> labels(graph.shape(inputs[1]).elements(), 1);
    program.write(inputs[1], std::as_bytes(std::span(labels)));
    write_scalar(program, inputs[2], 1);  // the loss scale
  }
}

void require_finite_logits(const Graph& graph, Program& program) {
  const HostTensor logits = read_tensor(graph, program, graph.outputs().front());
  if (!std::ranges::all_of(logits.values<float>(), [](float logit) { return std::isfinite(logit); })) {
    throw RunError(
        "the logits are not finite, so this timing cannot be trusted. Try --disable_passes to find the "
        "kernel at fault.");
  }
}

PhaseTiming time_phase(const ConvnetConfig& config, ConvnetPhase phase, Engine& engine, ThreadPool& pool,
                       const Console& console) {
  const Graph graph = convnet_graph(config.model, phase, config.batch_size, config.data_format);
  const std::unique_ptr<Program> program = engine.compile(graph);
  initialize_variables(graph, *program, config.seed, pool);
  feed(graph, *program, config.seed);

  for (int64_t step = 0; step < config.warmup_steps; ++step) {
    program->run_gradients({});
  }
  std::vector<double> seconds;
  for (int64_t step = 1; step <= config.timed_steps; ++step) {
    const Stopwatch stopwatch;
    program->run_gradients({});
    seconds.push_back(stopwatch.seconds());
    if (step % kStepsBetweenLines == 0) {
      console.print(format_convnet_step(local_timestamp(), step, seconds.back()));
    }
  }
  require_finite_logits(graph, *program);
  return summarize_phase(phase, seconds);
}

void check_memory(const ConvnetConfig& config, const Engine& engine) {
  const int64_t side = config.model.image_side;
  require_memory({.bytes = [&](int64_t batch_size) { return bytes_needed(config, engine, batch_size); },
                  .least_bytes_per_example = TensorType{Shape{side, side, 3}}.bytes(),
                  .least_bytes = kMemoryMarginBytes},
                 config.batch_size, available_memory());
}

void choose_kernels(const ConvnetConfig& config, Engine& engine, const Console& console) {
  for (const ConvnetPhase phase : config.phases) {
    tune_kernels(engine, convnet_graph(config.model, phase, config.batch_size, config.data_format), console);
  }
}

void describe_and_check(const ConvnetConfig& config, const Engine& engine, ThreadPool& pool,
                        const Console& console) {
  console.remark(formatted("{}, batch {}, {}, threads: {}; {}", config.model.name, config.batch_size,
                           config.engine.precision == Precision::kBf16 ? "bf16" : "fp32", config.threads,
                           engine.description()));
  std::vector<Graph> graphs;
  for (const ConvnetPhase phase : config.phases) {
    graphs.push_back(convnet_graph(config.model, phase, 1, config.data_format));
  }
  if (const std::optional<SelfCheck> check = check_engine(config.engine, pool, graphs)) {
    console.remark(formatted("Self-check passed: worst error {:.1e}, of {:.1e} allowed", check->worst_error,
                             check->tolerance));
  }
}

}  // namespace

Graph convnet_graph(const Model& model, ConvnetPhase phase, int64_t batch_size, DataFormat data_format) {
  Graph graph;
  const Value images = graph.add_input({Shape{batch_size, model.image_side, model.image_side, 3}});
  Builder builder(
      graph,
      {.training = phase == ConvnetPhase::kForwardBackward, .dropout = false, .data_format = data_format});
  const Value logits = model.features(builder, images);
  graph.add_output(logits);
  if (phase == ConvnetPhase::kForwardBackward) {
    const Value labels = graph.add_input({Shape{batch_size}, ElementType::kInt32});
    const Value loss_scale = graph.add_input({});
    std::vector<Value> weights;
    for (const Variable& variable : graph.variables()) {
      weights.push_back(variable.value);
    }
    const Value loss = graph.add(SoftmaxCrossEntropy{}, {logits, labels});
    for (const Value gradient : differentiate(graph, loss, loss_scale, weights)) {
      graph.add_output(gradient);
    }
  }
  return graph;
}

void time_convnet(const ConvnetConfig& config, const Console& console) {
  for (const auto& path : {config.csv_file, config.json_file}) {
    if (!path.empty()) {
      require_writable(path);
    }
  }
  ThreadPool pool(config.threads);
  const std::unique_ptr<Engine> engine = make_engine(config.engine, pool);
  check_memory(config, *engine);
  choose_kernels(config, *engine, console);
  check_memory(config, *engine);  // other kernels need other scratch memory
  describe_and_check(config, *engine, pool, console);
  std::vector<PhaseTiming> timings;
  for (const ConvnetPhase phase : config.phases) {
    timings.push_back(time_phase(config, phase, *engine, pool, console));
    console.print(format_phase(timings.back()));
  }
  if (!config.csv_file.empty()) {
    write_file(config.csv_file, format_phases_csv(timings));
  }
  if (!config.json_file.empty()) {
    write_file(config.json_file, format_phases_json(timings));
  }
}

}  // namespace cnnbench
