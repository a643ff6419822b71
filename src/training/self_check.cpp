#include "training/self_check.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/format.h"
#include "base/random.h"
#include "base/relative_error.h"
#include "engines/registry.h"
#include "graph/builder.h"
#include "training/weights.h"

namespace cnnbench {
namespace {

constexpr double kFp32Tolerance = 1e-3;
constexpr double kBf16Tolerance = 5e-2;
constexpr double kTenBitTolerance = 1e-2;  // fp16 and TF32
// Tipping moves a gradient by up to 0.45 in bf16. One that is missing or misplaced is off by 1 or more.
constexpr double kTippingTolerance = 0.75;

// One ReLU or max pool that rounding tips the other way moves a gradient by a percent. With this seed none is
// close to tipping; a test holds that, so after any change to the network, search for a seed that passes it.
constexpr uint64_t kSeed = 1;

constexpr int32_t kClasses = 11;

// Each kind of layer that a ResNet has, with enough channels to get the tuned kernels.
Value small_network(Builder& b, Value images) {
  constexpr NormOptions kNorm{.decay = 0.9F, .epsilon = 1e-5F, .gamma = true};
  const auto layer = [&](Value x, int64_t channels, int64_t kernel, int64_t stride) {
    return b.conv_norm(
        x, {.channels = channels, .kernel = kernel, .stride = stride, .padding = Padding::kFixed}, kNorm);
  };
  const auto block = [&](Value x, Value shortcut, int64_t stride) {
    const Value y = b.relu(layer(b.relu(layer(x, 32, 1, 1)), 32, 3, stride));
    return b.relu(b.add(shortcut, layer(y, b.shape(shortcut).channels(), 1, 1)));
  };
  Value x =
      b.max_pool(b.relu(layer(images, 32, 7, 2)), {.kernel = 3, .stride = 2, .padding = Padding::kSame});
  x = block(x, x, 1);
  x = block(x, layer(x, 80, 1, 2), 2);
  x = b.add(x, b.conv(b.relu(b.batch_norm(x)), {.channels = 80}));
  return b.dense_relu(b.spatial_mean(x), {.features = 24});
}

Value residual_product_of_norm(Builder& b, Value x) {
  x = b.batch_norm(x);
  return b.flatten(b.add(x, b.conv(x, {.channels = 16})));
}

// Pixels enough for kernels to split their work into chunks and partial sums, as they do for a real batch on
// a few threads. With so many, some ReLU would always be close to tipping, so it has none.
Value wide_network(Builder& b, Value x) {
  for (const int64_t kernel : {1, 3, 1}) {
    x = b.conv(x, {.channels = 16, .kernel = kernel});
  }
  return residual_product_of_norm(b, x);
}

// The end of the wide network, for a batch that grows with the threads.
Value norm_and_product(Builder& b, Value images) {
  return residual_product_of_norm(b, b.conv(images, {.channels = 16}));
}

// Just large enough for Winograd's method at a stride of 2. The residual network has such a layer too, but
// its training step is mostly skipped in 16 bits.
Value strided_network(Builder& b, Value images) {
  const Value x = b.conv(images, {.channels = 32, .kernel = 1});
  return b.flatten(b.conv(x, {.channels = 32, .kernel = 3, .stride = 2, .padding = Padding::kFixed}));
}

// The layers that the other models add, likewise without anything that could tip.
Value branching_network(Builder& b, Value images) {
  Value x = b.conv_bias(images, {.channels = 20, .kernel = 5});
  x = b.concat({x, b.conv_bias(b.batch_norm(x), {.channels = 12, .kernel = 3}),
                b.conv(x, {.channels = 16, .kernel = 1, .kernel_width = 7})});
  x = b.add(b.depthwise_conv(x, {.kernel = 3, .stride = 2}),
            b.average_pool(x, {.kernel = 3, .padding = Padding::kSame}));
  // These two get Winograd's smaller tiles.
  x = b.concat({x, b.conv(x, {.channels = 16, .kernel = 5})});
  x = b.conv(x, {.channels = 40, .kernel = 3, .padding = Padding::kValid});
  return b.dropout(b.flatten(b.local_response_norm(x, {.radius = 2, .alpha = 0.1F})), 0.8F);
}

StepGraph step_of(const Model& model, bool forward_only, OptimizerKind optimizer = OptimizerKind::kMomentum,
                  int64_t batch_size = 2) {
  return build_step_graph(model, {.batch_size = batch_size,
                                  .classes = kClasses,
                                  .forward_only = forward_only,
                                  .optimizer = {.kind = optimizer, .weight_decay = 0.01F}});
}

// The residual network's training comes second.
std::vector<StepGraph> steps_to_check(const Engine& engine, OptimizerKind optimizer, int threads) {
  std::vector steps = {self_check_step(true), self_check_step(false),
                       step_of({.image_side = 64, .features = wide_network}, false),
                       step_of({.image_side = 16, .features = strided_network}, false),
                       step_of({.image_side = 12, .features = branching_network}, false, optimizer)};
  // On a CPU, a convolution writes the norm before it only if there are 512 pixels for each thread.
  constexpr int kThreadsThatTheWideNetworkFills = 16;
  if (threads > kThreadsThatTheWideNetworkFills) {
    steps.push_back(step_of({.image_side = 32, .features = norm_and_product}, false, OptimizerKind::kMomentum,
                            divide_up(threads, 2)));
  }
  return steps;
}

struct NamedValues {
  std::string name;
  std::vector<float> values;
};

std::vector<float> read_floats(const Graph& graph, Program& program, Value value) {
  std::vector<float> values(graph.shape(value).elements());
  program.read(value, std::as_writable_bytes(std::span(values)));
  return values;
}

std::vector<NamedValues> run_step(Engine& engine, const StepGraph& step, ThreadPool& pool) {
  const Graph& graph = step.graph;
  const std::unique_ptr<Program> program = engine.compile(graph);
  feed_self_check(step, *program, pool);
  std::vector<std::vector<float>> before;
  for (const Variable& variable : graph.variables()) {
    before.push_back(read_floats(graph, *program, variable.value));
  }
  program->run_step();

  std::vector<NamedValues> results = {{.name = step.training ? "the logits" : "the forward-only logits",
                                       .values = read_floats(graph, *program, step.logits)}};
  if (step.training) {
    results.push_back({.name = "the loss", .values = read_floats(graph, *program, step.training->loss)});
    for (size_t index = 0; index < before.size(); ++index) {
      const Variable& variable = graph.variables()[index];
      std::vector<float> change = read_floats(graph, *program, variable.value);
      std::ranges::transform(change, before[index], change.begin(), std::minus<>());
      results.push_back({.name = "the change of " + variable.name, .values = std::move(change)});
    }
  }
  return results;
}

}  // namespace

StepGraph self_check_step(bool forward_only) {
  return step_of({.image_side = 27, .features = small_network}, forward_only);
}

void feed_self_check(const StepGraph& step, Program& program, ThreadPool& pool) {
  initialize_variables(step.graph, program, kSeed, pool);
  Random random(kSeed);
  // Zeros and ones would hide a bias, gamma or statistic that is left out.
  const auto write_noise = [&](Value value, float mean, float deviation) {
    std::vector<float> values(step.graph.shape(value).elements());
    random.fill_truncated_normal(values, mean, deviation);
    program.write(value, std::as_bytes(std::span(values)));
  };
  for (const Variable& variable : step.graph.variables()) {
    if (variable.role == Variable::Role::kSlot) {
      write_noise(variable.value, variable.initializer.mean + 0.02F,
                  0.01F);  // a mean square must be positive
    } else if (variable.initializer.deviation == 0) {
      write_noise(variable.value, variable.initializer.mean, 0.1F);
    }
  }
  write_noise(step.images, 0, 1);
  if (step.training) {
    std::vector<int32_t> labels(step.graph.shape(step.training->labels).elements());
    for (int32_t image = 0; image < std::ssize(labels); ++image) {
      labels[image] = (3 + 7 * image) % kClasses;
    }
    program.write(step.training->labels, std::as_bytes(std::span(labels)));
    write_noise(step.training->rate, 0.5F, 0);
    write_noise(step.training->loss_scale, 4, 0);
    write_noise(step.training->divisor, 4, 0);
  }
}

SelfCheck run_self_check(const std::function<std::unique_ptr<Engine>()>& new_engine, ThreadPool& pool,
                         CheckedRun run) {
  const bool rounds = run.precision != Precision::kFp32 || run.tf32;
  SelfCheck check{.tolerance = run.precision == Precision::kBf16 ? kBf16Tolerance
                               : rounds                          ? kTenBitTolerance
                                                                 : kFp32Tolerance};
  std::unique_ptr<Engine> unused = new_engine();
  const std::vector<StepGraph> steps = steps_to_check(*unused, run.optimizer, pool.threads());
  for (const StepGraph& step : steps) {
    const bool tips = rounds && &step == &steps[1];  // its ReLUs, whatever the seed
    if (tips && !run.checks_tipping) {
      continue;
    }
    const double tolerance = tips ? kTippingTolerance : check.tolerance;
    const std::unique_ptr<Engine> engine = unused ? std::exchange(unused, nullptr) : new_engine();
    const std::vector<NamedValues> expected =
        run_step(*make_engine({.record = &kReferenceEngine}, pool), step, pool);
    const std::vector<NamedValues> got = run_step(*engine, step, pool);
    for (size_t index = 0; index < expected.size(); ++index) {
      const double error = relative_error(got[index].values, expected[index].values);
      if (std::isnan(error) || error > tolerance) {
        throw RunError(formatted(
            "self-check failed: engine {} differs from the reference engine in {} by {:.2g}, where {:g} is "
            "allowed, so its timings would mean nothing. The hardware or a library may be faulty; "
            "--disable_passes can narrow down the cause.",
            engine->description(), expected[index].name, error, tolerance));
      }
      check.worst_error = std::max(check.worst_error, tips ? 0 : error);
    }
  }
  return check;
}

}  // namespace cnnbench
