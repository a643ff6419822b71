#include "report/mlperf_log.h"

#include <filesystem>
#include <variant>

#include "base/clock.h"
#include "base/text.h"

namespace cnnbench::report {
namespace {

// Knows a bottleneck block by its shape: it opens with a convolution after the stem's pooling, and closes
// with the ReLU after its sum.
class LayerPrinter {
 public:
  LayerPrinter(const MlPerfLog& log, const graph::Graph& graph, graph::DataFormat format)
      : log_(log), graph_(graph), format_(format) {}

  void print_all() {
    log_.print("model_hp_initial_shape", "[" + sizes(graph_.inputs().front()) + "]");
    for (const graph::Node& node : graph_.nodes()) {
      if (node.phase != graph::Phase::kForward || node.is<graph::SoftmaxCrossEntropy>()) {
        break;
      }
      print(node);
    }
    log_.print("model_hp_final_shape", "[" + sizes(graph_.outputs().front()) + "]");
  }

 private:
  void print(const graph::Node& node) {
    if (const auto* conv = std::get_if<graph::Conv>(&node.op)) {
      print_convolution(node, conv->geometry);
    } else if (const auto* norm = std::get_if<graph::BatchNorm>(&node.op)) {
      print_norm(node, norm->epsilon, true);
    } else if (const auto* frozen = std::get_if<graph::Normalize>(&node.op)) {
      print_norm(node, frozen->epsilon, false);
    } else if (node.is<graph::MaxPool>()) {
      log_.print("model_hp_initial_max_pool", change_of_shape(node));
      place_ = Place::kBetweenBlocks;
    } else if (node.is<graph::Add>()) {
      log_.print("model_hp_shorcut_add");  // MLPerf's spelling
      place_ = Place::kAfterSum;
    } else if (node.is<graph::Relu>()) {
      log_.print("model_hp_relu");
      if (place_ == Place::kAfterSum) {
        log_.print("model_hp_end_block", formatted("\" Block Output: ({})\"", sizes(node.outputs[0])));
        place_ = Place::kBetweenBlocks;
      }
    } else if (node.is<graph::MatMul>()) {
      log_.print("model_hp_dense", sizes(node.outputs[0]));
    }
  }

  void print_convolution(const graph::Node& node, const graph::ConvGeometry& geometry) {
    if (place_ == Place::kBetweenBlocks) {
      log_.print("model_hp_block_type", R"("bottleneck_block")");
      log_.print("model_hp_begin_block", R"({"block_type": "bottleneck_block"})");
      log_.print("model_hp_resnet_topology", formatted("\" Block Input: ({})\"", sizes(node.inputs[0])));
      place_ = Place::kInBlock;
      if (geometry.out_channels > geometry.in_channels) {  // the main path narrows first
        projection_ = change_of_shape(node);
      }
    }
    log_.print("model_hp_conv2d_fixed_padding", change_of_shape(node));
    log_.print(
        "model_hp_conv2d_fixed_padding",
        formatted(R"({{"stride": {}, "filters": {}, "initializer": "truncated_normal", "use_bias": false}})",
                  geometry.window.rows.stride, geometry.out_channels));
  }

  void print_norm(const graph::Node& node, float epsilon, bool training) {
    // 0.9 is ResNet's decay, which a graph that does not train has no record of.
    log_.print(
        "model_hp_batch_norm",
        formatted(
            R"json({{"shape": "({})", "momentum": 0.9, "epsilon": {}, "center": true, "scale": true, )json"
            R"("training": {}}})",
            sizes(node.inputs[0]), epsilon, training));
    if (!projection_.empty()) {
      log_.print("model_hp_projection_shortcut", projection_);
      projection_.clear();
    }
  }

  // Of one example.
  std::string sizes(graph::Value value) const {
    const Shape& shape = graph_.shape(value);
    if (shape.rank() != 4) {
      return std::to_string(shape.channels());
    }
    return format_ == graph::DataFormat::kNchw ? formatted("{}, {}, {}", shape[3], shape[1], shape[2])
                                               : formatted("{}, {}, {}", shape[1], shape[2], shape[3]);
  }

  std::string change_of_shape(const graph::Node& node) const {
    return formatted("\"({}) -> ({})\"", sizes(node.inputs[0]), sizes(node.outputs[0]));
  }

  enum class Place : uint8_t { kStem, kBetweenBlocks, kInBlock, kAfterSum };

  const MlPerfLog& log_;
  const graph::Graph& graph_;
  graph::DataFormat format_;
  Place place_ = Place::kStem;
  std::string projection_;  // waits for the end of its norm
};

}  // namespace

void MlPerfLog::print(std::string_view tag, std::string_view value, std::source_location place) const {
  console_.print(formatted(":::MLPv0.5.0 resnet {:.9f} ({}:{}) {}{}{}", unix_seconds(),
                           std::filesystem::path(place.file_name()).filename().string(), place.line(), tag,
                           value.empty() ? "" : ": ", value));
}

void MlPerfLog::print_layers(const graph::Graph& graph, graph::DataFormat format) const {
  LayerPrinter(*this, graph, format).print_all();
}

}  // namespace cnnbench::report
