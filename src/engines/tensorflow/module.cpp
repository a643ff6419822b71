#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/module.h"
#include "base/text.h"
#include "engines/registry.h"
#include "engines/tensorflow/lowering.h"
#include "engines/tensorflow/program.h"
#include "graph/memory_planner.h"
#include "graph/passes/passes.h"

namespace cnnbench::engines::tensorflow {
namespace {

class TensorFlowEngine final : public Engine {
 public:
  TensorFlowEngine(const EngineConfig& config, int threads)
      : runtime_(config, threads), device_bytes_(runtime_.session.memory_bytes(device_name(config))) {
    if (!device_bytes_) {
      throw RunError(
          formatted("TensorFlow {} in '{}' finds no GPU {}: it is built without CUDA, or says why above. "
                    "Name another build in --libtensorflow, or give --device=cpu.",
                    c_api().version(), c_api().path, config.gpu.value_or(0)));
    }
    // It would otherwise run as if it had not been asked.
    if ((config.tensorflow.xla || config.tensorflow.xla_compile) && !has_kernels_for("_XlaCompile")) {
      throw RunError(
          formatted("'{}' is built without XLA. Leave out --xla and --xla_compile, or name another "
                    "build in --libtensorflow.",
                    c_api().path));
    }
  }

  std::string description() const override {
    const EngineConfig& config = runtime_.config;
    const TensorFlowOptions& options = config.tensorflow;
    return formatted(
        "TensorFlow {} ({}{}{}{})", c_api().version(), config.layout == DataFormat::kNchw ? "NCHW" : "NHWC",
        options.xla || options.xla_compile ? ", XLA" : "",
        config.library.empty() ? "" : ", from " + c_api().path, config.gpu ? ", unverified on a GPU" : "");
  }

  std::vector<std::string> passes() const override { return {}; }

  bool supports(const Node& node) const override { return has_rule(node); }

  // TensorFlow too frees a tensor after its last reader. An eighth more is for the ops that run side by side.
  int64_t bytes_needed(const Graph& whole) const override {
    const Graph graph = expand_unsupported(whole, has_rule);
    // Weights have a second copy while they are loaded, and as the decay's gradient. Constants are in each of
    // the many copies of the graph; that count is from the peak memory of TensorFlow 2.19.
    const int64_t copies = runtime_.config.tensorflow.freezes && !runtime_.config.gpu ? 13 : 2;
    int64_t bytes =
        plan_memory(graph, std::vector<NodeMemory>(graph.nodes().size()), Reuse::kAfterLastRead).bytes;
    bytes += bytes / 8;
    for (const Variable& variable : graph.variables()) {
      bytes += runtime_.stored.has_variable(variable.name) ? 0 : copies * graph.type(variable.value).bytes();
    }
    return bytes;
  }

  std::optional<int64_t> free_device_bytes() const override {
    return runtime_.config.gpu ? device_bytes_ : std::nullopt;
  }

  std::unique_ptr<Program> compile(const CompileRequest& request) override {
    return request.with_weights(make_program(runtime_, expand_unsupported(request.graph, has_rule)));
  }

 private:
  Runtime runtime_;
  std::optional<int64_t> device_bytes_;  // that TensorFlow may take
};

std::vector<LibraryVersion> loaded_libraries(const EngineConfig& config) {
  load_c_api(config);
  return {{.name = "TensorFlow", .version = c_api().version()}};
}

std::unique_ptr<Engine> new_engine(const EngineConfig& config, ThreadPool& pool) {
  load_c_api(config);
  return std::make_unique<TensorFlowEngine>(config, pool.threads());
}

constexpr EngineModule kModule{.libraries = loaded_libraries, .make = new_engine};

}  // namespace
}  // namespace cnnbench::engines::tensorflow

CNNBENCH_MODULE_ENTRY const void* cnnbench_module() { return &cnnbench::engines::tensorflow::kModule; }
