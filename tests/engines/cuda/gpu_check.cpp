// Checks every op and model on a GPU against the reference engine, which takes most of the time.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <thread>

#include "base/clock.h"
#include "base/resources.h"
#include "engines/cuda/aligned_cases.h"
#include "engines/cuda/checks.h"
#include "engines/gpu.h"
#include "models/model.h"
#include "training/step_graph.h"

namespace cnnbench::engines::cuda {
namespace {

struct Check {
  std::string name;
  std::function<Faults()> run;
};

std::vector<EngineConfig> within_reach(std::vector<EngineConfig> configs) {
  if (gpu::inventory().cards.at(0).generation < gpu::kFirstWithBf16AndTf32) {
    std::erase_if(configs, [](const EngineConfig& config) { return config.precision == Precision::kBf16; });
  }
  return configs;
}

// Quick ones first, since they say more nearly where a fault is; then the longest, so that all end together.
std::vector<Check> all_checks() {
  std::vector<Check> checks;
  const auto add_cases = [&](const std::vector<Case>& cases, const std::vector<EngineConfig>& configs) {
    for (const Case& each : cases) {
      if (std::ranges::count(checks, each.name, &Check::name) == 0) {
        checks.push_back({each.name, [=] { return check_case(each, within_reach(configs), make_engine); }});
      }
    }
  };
  add_cases(op_cases(), each_arithmetic_and_library());
  add_cases(aligned_cases(), each_arithmetic_and_library());
  add_cases({linear_residuals()}, each_algorithm());
  for (uint64_t seed = 0; seed < 12; ++seed) {
    add_cases({aligned_network(seed, seed % 4 != 0), random_convolution(seed)}, each_arithmetic());
  }
  for (uint64_t seed = 0; seed < 35; ++seed) {
    add_cases({random_window_layer(seed), random_token_layer(seed % 10)}, each_arithmetic());
  }
  std::vector<EngineConfig> three_types = within_reach(each_arithmetic());
  three_types.erase(three_types.begin() + 1);  // TF32 changes only which library kernels run
  std::multimap<double, const models::Model*, std::greater<>> by_work;
  for (const models::Model& model : models::all_models()) {
    by_work.emplace(training::build_step_graph(model, {.batch_size = 1, .classes = 11}).graph.flops(),
                    &model);
  }
  for (const auto& [work, model] : by_work) {
    checks.push_back({model->dataset + "/" + model->name,
                      [model, three_types] { return check_model(*model, three_types, make_engine); }});
  }
  for (const auto& [work, model] : by_work) {
    add_cases(convolutions_of(*model), {each_arithmetic()[0], each_arithmetic()[2]});
  }
  return checks;
}

int run_checks(double seconds, const std::vector<std::string>& names) {
  constexpr int64_t kBytesPerCheck = int64_t{6} << 30;  // the reference engine frees no tensor
  ThreadPool pool(
      static_cast<int>(std::clamp<int64_t>(available_memory().bytes / kBytesPerCheck, 1, usable_cpus())));
  std::printf("%s\n", make_engine(each_arithmetic()[0], pool)->description().c_str());
  std::vector<Check> checks = all_checks();
  std::erase_if(checks, [&](const Check& check) {
    return !names.empty() && std::ranges::count(names, check.name) == 0;
  });

  const Stopwatch stopwatch;
  std::mutex mutex;
  size_t next = 0;
  int passed = 0;
  int failed = 0;
  const auto tally = [&](const Faults& faults) {
    ++(faults.empty() ? passed : failed);
    for (const std::string& fault : faults) {
      std::printf("FAILED %s\n", fault.c_str());
    }
    std::fflush(stdout);
  };
  const auto work = [&] {
    for (std::unique_lock lock(mutex); next < checks.size() && stopwatch.seconds() < seconds;) {
      const Check& check = checks[next++];
      lock.unlock();
      Faults faults;
      try {
        faults = check.run();
      } catch (const std::exception& error) {
        faults = {check.name + ": " + error.what()};
      }
      lock.lock();
      tally(faults);
    }
  };
  std::vector<std::jthread> workers(pool.threads());  // not the pool's own, since checks use pools too
  std::ranges::generate(workers, [&] { return std::jthread(work); });
  workers.clear();
  // Alone, because another thread that frees memory would wait for a sum that waits for it.
  if (names.empty() || std::ranges::count(names, "link") > 0) {
    tally(check_link(static_cast<int>(gpu::inventory().cards.size()), make_engine));
  }

  const size_t left = checks.size() - next;
  std::printf("%d checks passed and %d failed in %.0f s", passed, failed, stopwatch.seconds());
  std::printf(left > 0 ? "; there was no time for %zu more, from '%s' on.\n" : ".\n", left,
              left > 0 ? checks[next].name.c_str() : "");
  constexpr int kIncomplete = 3;
  return passed == 0 || failed > 0 ? 1 : left > 0 ? kIncomplete : 0;
}

}  // namespace
}  // namespace cnnbench::engines::cuda

int main(int count, char** words) {
  const double seconds = count > 1 ? std::strtod(words[1], nullptr) : 0;
  if (!(seconds > 0)) {
    std::fputs(
        "usage: gpu_check SECONDS [NAME...]\nStarts no check after that time. A name is that of a case, or "
        "as in imagenet/resnet50.\n",
        stderr);
    return 2;
  }
  try {
    return cnnbench::engines::cuda::run_checks(seconds, {words + 2, words + count});
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
