#include "engines/cpu/tuning/trial.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "base/format.h"
#include "base/text.h"

namespace cnnbench::cpu {
namespace {

constexpr int kRounds = 6;
constexpr int kForgivenLosses = 1;
// The first candidate is usually one that takes an epilogue, which a trial does not credit it with.
constexpr double kClearlyFaster = 0.94;

std::string compact(const Shape& shape) {
  std::vector<std::string> sizes;
  for (const int64_t size : shape.sizes()) {
    sizes.push_back(std::to_string(size));
  }
  return join(sizes, "x");
}

// Enough of it that its weights are paid for as in the whole, and that every thread has work.
Layer cut_down(Layer layer, int threads) {
  std::visit(
      [&]<typename Kind>(Kind& op) {
        if constexpr (std::is_same_v<Kind, MatMul>) {
          constexpr int64_t kMostElements = 1 << 23;
          auto [rows, depth, columns] = op.sizes(layer.inputs);
          while (std::max({rows * depth, depth * columns, rows * columns}) > kMostElements) {
            (rows >= std::max(depth, columns) ? rows : depth >= columns ? depth : columns) /= 2;
          }
          layer.inputs = {{op.transpose_a ? Shape{depth, rows} : Shape{rows, depth}},
                          {op.transpose_b ? Shape{columns, depth} : Shape{depth, columns}}};
        } else if constexpr (requires { op.geometry.in_channels; }) {
          constexpr int64_t kPixelsPerThread = 4096;
          ConvGeometry& geometry = op.geometry;
          const int64_t pixels = geometry.window.output_shape(1, 1).rows();
          const int64_t images = divide_up(kPixelsPerThread * threads, pixels);
          geometry.batch = std::min(geometry.batch, images);
          layer.inputs = {
              {std::is_same_v<Kind, ConvInputGradient> ? geometry.output_shape() : geometry.input_shape()},
              {std::is_same_v<Kind, ConvKernelGradient> ? geometry.output_shape() : geometry.kernel_shape()}};
        }
      },
      layer.op);
  return layer;
}

// In a network, the other layers push a layer's packed weights out of the cache. Copies of it do that here.
int64_t copies_of(const Layer& layer) {
  constexpr int64_t kBeyondTheCache = 48 << 20;
  constexpr double kMostFlops = 4e9;
  const auto affordable = static_cast<int64_t>(kMostFlops / op_flops(layer.op, layer.inputs));
  return layer.frozen
             ? std::clamp<int64_t>(std::min(kBeyondTheCache / layer.inputs[1].bytes(), affordable), 1, 16)
             : 1;
}

Graph trial_graph(const Layer& layer) {
  Graph graph;
  const Value first = graph.add_input(layer.inputs[0]);
  for (int64_t copy = 0; copy < copies_of(layer); ++copy) {
    const Value second = layer.frozen
                             ? graph.add_variable({.name = std::to_string(copy)}, layer.inputs[1].shape)
                             : graph.add_input(layer.inputs[1]);
    graph.add_output(graph.add(layer.op, {first, second}));
  }
  return graph;
}

class Contestant {
 public:
  Contestant(std::unique_ptr<Engine> engine, const Graph& graph)
      : engine_(std::move(engine)), program_(engine_->compile(graph)) {
    // Memory that was never written is all one page of zeros, which always sits in the cache.
    std::vector<Value> operands = graph.inputs();
    std::ranges::transform(graph.variables(), std::back_inserter(operands), &Variable::value);
    std::vector<float> ones;
    for (const Value operand : operands) {
      ones.resize(graph.shape(operand).elements(), 1);
      program_->write(operand, std::as_bytes(std::span(ones)));
    }
    program_->run_gradients({});
  }

  double run() {
    std::chrono::duration<double> total{};
    program_->observe([&](const KernelTime& kernel) {
      if (kernel.flops > 0) {  // not the conversions to bf16 and back
        total += kernel.end - kernel.start;
      }
    });
    program_->run_gradients({});
    program_->observe({});
    best_seconds_ = std::min(best_seconds_, total.count());
    return total.count();
  }

  double best_seconds() const { return best_seconds_; }

 private:
  std::unique_ptr<Engine> engine_;
  std::unique_ptr<Program> program_;
  double best_seconds_ = INFINITY;
};

}  // namespace

Layer::Layer(const Graph& graph, const Node& node, bool frozen_weights)
    : op(node.op), inputs(graph.types(node.inputs)), frozen(frozen_weights) {}

std::string Layer::description() const {
  std::string text(op_name(op));
  if (const ConvGeometry* geometry = conv_geometry(op)) {
    const auto& [rows, columns] = geometry->window;
    text += formatted(" {} {} stride {}x{} padding {}+{}x{}+{}", compact(geometry->input_shape()),
                      compact(geometry->kernel_shape()), rows.stride, columns.stride, rows.pad_before,
                      rows.pad_after, columns.pad_before, columns.pad_after);
  } else if (const auto* product = std::get_if<MatMul>(&op)) {
    text += formatted(" {}{} {}{}", compact(inputs[0].shape), product->transpose_a ? " transposed" : "",
                      compact(inputs[1].shape), product->transpose_b ? " transposed" : "");
  }
  return text + (frozen ? " frozen" : "");
}

Algorithm fastest_for(const Layer& layer, std::span<const Algorithm> candidates, int threads,
                      const EngineFor& engine_for) {
  const Graph graph = trial_graph(cut_down(layer, threads));
  std::vector<Contestant> contestants;
  for (const Algorithm algorithm : candidates) {
    contestants.emplace_back(engine_for(algorithm), graph);
  }
  // A choice is kept for good, and a busy machine can slow any one run. So a rival must win nearly every
  // round.
  std::vector<int> losses(candidates.size());
  for (int round = 0; round < kRounds; ++round) {
    const double to_beat = kClearlyFaster * contestants[0].run();
    for (size_t rival = 1; rival < contestants.size(); ++rival) {
      if (losses[rival] <= kForgivenLosses && contestants[rival].run() > to_beat) {
        ++losses[rival];
      }
    }
    if (std::ranges::count_if(losses, [](int count) { return count <= kForgivenLosses; }) == 1) {
      break;
    }
  }
  size_t best = 0;
  for (size_t rival = 1; rival < contestants.size(); ++rival) {
    if (losses[rival] <= kForgivenLosses &&
        contestants[rival].best_seconds() < contestants[best].best_seconds()) {
      best = rival;
    }
  }
  return candidates[best];
}

}  // namespace cnnbench::cpu
