// Shows each kind of layer against what this machine's arithmetic and memory allow. Start it with
// bench/roofline.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <exception>
#include <map>
#include <string>
#include <vector>

#include "base/arena.h"
#include "base/clock.h"
#include "base/format.h"
#include "cli/configure.h"
#include "engines/cpu/products/panels.h"
#include "engines/cpu/rows.h"
#include "input/synthetic.h"
#include "report/console.h"
#include "training/trainer.h"

namespace cnnbench {
namespace {

constexpr int kRounds = 7;

// The best that was seen, in each second.
struct Roof {
  double flops = 0;
  double bytes = 0;
};

// The register tile, on operands that never leave the first-level cache.
double arithmetic_rate(ThreadPool& pool) {
  constexpr int64_t kDepth = 96;
  constexpr int64_t kRows = 4 * simd::kTileRows;
  constexpr int64_t kRepeats = 10'000;
  const int64_t width = simd::panel_width();
  const Stopwatch stopwatch;
  pool.run(pool.threads(), [&](int64_t /*task*/, int /*thread*/) {
    const Arena arena(cpu::float_bytes((kDepth + kRows) * width + kRows * kDepth));
    auto* b = reinterpret_cast<float*>(arena.data());
    float* c = b + kDepth * width;
    const simd::Strided a{.data = c + kRows * width, .row_step = kDepth};
    for (int64_t repeat = 0; repeat < kRepeats; ++repeat) {
      cpu::multiply_panel({.rows = kRows,
                           .depth = kDepth,
                           .columns = width,
                           .a = a,
                           .b = b,
                           .b_step = width,
                           .c = c,
                           .c_step = width});
    }
  });
  return static_cast<double>(2 * kRows * kDepth * width * kRepeats * pool.threads()) / stopwatch.seconds();
}

// y += x, on tensors far larger than any cache.
double memory_rate(ThreadPool& pool) {
  constexpr simd::Extent kExtent{.rows = 1 << 18, .channels = 256};
  constexpr int64_t kBytes = cpu::float_bytes(kExtent.rows * kExtent.channels);
  const Arena arena(2 * kBytes);
  std::memset(arena.data(), 0, 2 * kBytes);
  const Rows x{.data = arena.data(), .pitch = kExtent.channels};
  const Rows y = x.from(kExtent.rows);
  const Stopwatch stopwatch;
  cpu::run_epilogue(pool, x, {.addend = y}, kExtent, y);
  return 3 * kBytes / stopwatch.seconds();
}

struct Work {
  std::string kind;
  double flops = 0;
  double bytes = 0;
  double seconds = INFINITY;
  double least_seconds = 0;  // by the roofline
};

std::string kind_of(const KernelTime& kernel) {
  const std::string_view op = kernel.name.substr(0, kernel.name.find('+'));
  return kernel.window.empty() ? std::string(op) : formatted("{} {}", op, kernel.window);
}

void print_table(const std::vector<Work>& kernels, Roof roof, const Console& console) {
  std::map<std::string, Work> kinds;
  for (const Work& kernel : kernels) {
    for (const std::string& kind : {kernel.kind, std::string("whole step")}) {
      Work& sum = kinds.try_emplace(kind, Work{.kind = kind, .seconds = 0}).first->second;
      sum.flops += kernel.flops;
      sum.bytes += kernel.bytes;
      sum.seconds += kernel.seconds;
      sum.least_seconds += std::max(kernel.flops / roof.flops, kernel.bytes / roof.bytes);
    }
  }
  console.print(
      formatted("Roof: {:.0f} GFLOP/s in fp32, {:.0f} GB/s.\n", roof.flops / 1e9, roof.bytes / 1e9));
  console.print("| Layer | ms | GFLOP/s | GB/s | Share of the roof |\n|---|--:|--:|--:|--:|");
  for (const auto& [kind, sum] : kinds) {
    if (sum.seconds >= 0.002 * kinds["whole step"].seconds) {
      console.print(formatted("| {} | {:.0f} | {:.0f} | {:.0f} | {:.0f}% |", kind, sum.seconds * 1e3,
                              sum.flops / sum.seconds / 1e9, sum.bytes / sum.seconds / 1e9,
                              100 * sum.least_seconds / sum.seconds));
    }
  }
}

void profile(const RunConfig& config, const Console& console) {
  ThreadPool pool(config.threads);
  const std::unique_ptr<Engine> engine = make_engine(config.engine, pool);
  StepGraph step = build_step_graph(config.model, config.step);
  engine->tune(step.graph);
  Trainer trainer(*engine, std::move(step), config.rate);
  trainer.initialize_weights(0, pool);
  const auto input = make_synthetic_source(
      {.examples = config.step.batch_size, .side = config.model.image_side, .classes = config.step.classes},
      0);

  std::vector<Work> kernels;
  size_t next = 0;
  trainer.program().observe([&](const KernelTime& kernel) {
    if (next == kernels.size()) {
      kernels.push_back(
          {.kind = kind_of(kernel), .flops = kernel.flops, .bytes = static_cast<double>(kernel.bytes)});
    }
    Work& work = kernels[next++];
    work.seconds = std::min(work.seconds, std::chrono::duration<double>(kernel.end - kernel.start).count());
  });
  Roof roof;
  for (int round = 0; round < kRounds; ++round) {
    next = 0;
    trainer.step([&] { return input->next(); });
    roof = {.flops = std::max(roof.flops, arithmetic_rate(pool)),
            .bytes = std::max(roof.bytes, memory_rate(pool))};
  }
  print_table(kernels, roof, console);
}

}  // namespace
}  // namespace cnnbench

int main(int argc, char** argv) {
  const cnnbench::Console console;
  try {
    const std::vector<std::string> arguments(argv + 1, argv + argc);
    cnnbench::profile(cnnbench::configure(cnnbench::parse_flags(arguments),
                                          [&](const std::string& note) { console.note(note); }),
                      console);
  } catch (const std::exception& error) {
    console.error(error.what());
    return 1;
  }
  return 0;
}
