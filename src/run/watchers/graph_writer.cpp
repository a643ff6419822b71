#include <algorithm>
#include <filesystem>
#include <string>
#include <utility>

#include "base/files.h"
#include "base/format.h"
#include "run/record_files.h"
#include "run/watchers/watchers.h"

namespace cnnbench {
namespace {

bool names_text_graph(const std::filesystem::path& file) { return file.string().ends_with("txt"); }

// "out/graph.txt" and "/device:CPU:0" give "out/graph_device_CPU_0.txt".
std::filesystem::path device_graph_file(const std::filesystem::path& prefix, std::string device) {
  std::ranges::replace_if(device, [](char letter) { return letter == '/' || letter == ':'; }, '_');
  return prefix.parent_path() / (prefix.stem().string() + device + prefix.extension().string());
}

class GraphWriter final : public Watcher {
 public:
  explicit GraphWriter(Run& run)
      : run_(run), file_(run.config.engine.graph_file), prefix_(run.config.engine.optimized_graph_prefix) {
    if (!file_.empty()) {
      prepare_record_file(file_, "graph_file");
    }
    if (!prefix_.empty()) {
      prepare_record_file(device_graph_file(prefix_, "/device"), "partitioned_graph_file_prefix");
    }
  }

  // A framework has its graph only once it knows how the step is run.
  void step_ends(const TimedStep& /*step*/, std::optional<double> /*shown_speed*/) override {
    if (std::exchange(written_, true)) {
      return;
    }
    if (!file_.empty()) {
      write(file_, false);
    }
    if (!prefix_.empty()) {
      write(prefix_, true);
    }
  }

 private:
  void write(const std::filesystem::path& name, bool optimized) {
    const bool as_text = names_text_graph(name);
    Program& program = run_.workload.main().trainer->program();
    for (const ExportedGraph& graph : program.export_graphs(optimized, as_text)) {
      const std::filesystem::path file = optimized ? device_graph_file(name, graph.device) : name;
      run_.console.print(formatted("Writing {}GraphDef as {} to {}", optimized ? "partitioned " : "",
                                   as_text ? "text" : "binary", file.string()));
      write_file(file, graph.contents);
    }
  }

  Run& run_;
  std::filesystem::path file_;
  std::filesystem::path prefix_;
  bool written_ = false;
};

}  // namespace

std::unique_ptr<Watcher> make_graph_writer(Run& run) { return std::make_unique<GraphWriter>(run); }

}  // namespace cnnbench
