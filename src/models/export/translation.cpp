#include "models/export/translation.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <string_view>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "base/error.h"
#include "base/mapped.h"
#include "base/text.h"
#include "models/export/resampling.h"

namespace cnnbench::models::exporting {
namespace {

std::string add_function(OnnxWriter& writer, const UnaryFunction& function, const std::string& x) {
  // Those that are one op of ONNX, with the same settings.
  static const std::map<std::string_view, std::string_view> kOps = {{Abs::kName, "Abs"},
                                                                    {Elu::kName, "Elu"},
                                                                    {Erf::kName, "Erf"},
                                                                    {Exp::kName, "Exp"},
                                                                    {Gelu::kName, "Gelu"},
                                                                    {HardSigmoid::kName, "HardSigmoid"},
                                                                    {HardSwish::kName, "HardSwish"},
                                                                    {LeakyRelu::kName, "LeakyRelu"},
                                                                    {Log::kName, "Log"},
                                                                    {Sigmoid::kName, "Sigmoid"},
                                                                    {Softplus::kName, "Softplus"},
                                                                    {Sqrt::kName, "Sqrt"},
                                                                    {Tanh::kName, "Tanh"}};
  std::string y;
  function.visit([&]<typename Function>(const Function& known) {
    if constexpr (std::is_same_v<Function, Clip>) {
      y = writer.add("Clip", {x, writer.scalar(known.alpha), writer.scalar(known.beta)});
    } else if constexpr (std::is_same_v<Function, GeluTanh>) {
      y = writer.add("Gelu", {x}, {{"approximate", std::string_view("tanh")}});
    } else if constexpr (std::is_same_v<Function, NotPositive>) {
      y = writer.add("Sub", {writer.scalar(1), writer.add("Sign", {writer.add("Relu", {x})})});
    } else if constexpr (std::is_same_v<Function, Rsqrt>) {
      y = writer.add("Div", {writer.scalar(1), writer.add("Sqrt", {x})});
    } else if constexpr (std::is_same_v<Function, Silu>) {
      y = writer.add("Mul", {x, writer.add("Sigmoid", {x})});
    } else {
      std::vector<Attribute> settings;
      if constexpr (requires { known.alpha; }) {
        settings.push_back({"alpha", known.alpha});
      }
      if constexpr (requires { known.beta; }) {
        settings.push_back({"beta", known.beta});
      }
      y = writer.add(kOps.at(Function::kName), {x}, settings);
    }
  });
  return y;
}

std::vector<Attribute> window_attributes(const Window& window) {
  const auto& [rows, columns] = window;
  std::vector<Attribute> attributes = {
      {"kernel_shape", Integers{rows.size, columns.size}},
      {"strides", Integers{rows.stride, columns.stride}},
      {"pads", Integers{rows.pad_before, columns.pad_before, rows.pad_after, columns.pad_after}}};
  if (window.is_dilated()) {
    attributes.push_back({"dilations", Integers{rows.dilation, columns.dilation}});
  }
  return attributes;
}

// The output positions whose windows have any real cell.
Range covered_positions(const WindowAxis& axis) {
  Range covered{.end = axis.output()};
  while (covered.size() > 1 && axis.taps(covered.begin).size() <= 0) {
    ++covered.begin;
  }
  while (covered.size() > 1 && axis.taps(covered.end - 1).size() <= 0) {
    --covered.end;
  }
  return covered;
}

class Translator {
 public:
  Translator(Graph& graph, const std::map<std::string, float>& momenta, Tensors& tensors)
      : graph_(graph), tensors_(tensors), writer_(tensors.writer()), uses_(graph) {
    for (const Variable& variable : graph.variables()) {
      if (const auto found = momenta.find(variable.name); found != momenta.end()) {
        momenta_[variable.value] = found->second;
      }
    }
  }

  void write_nodes_from(size_t first) {
    for (size_t index = first, end = graph_.nodes().size(); index < end; ++index) {
      const Node node = graph_.nodes()[index];  // an expansion moves the nodes
      if (!absorbed_.contains(node.outputs.at(0))) {
        std::visit([&](const auto& op) { write(op, node); }, node.op);
      }
    }
  }

 private:
  template <typename Kind>
  void write(const Kind& /*op*/, const Node& node) {
    if (!has_expansion(node.op)) {
      throw RunError(formatted("ONNX has no form of its op '{}'", op_name(node.op)));
    }
    const size_t first = graph_.nodes().size();
    const Value result = graph_.add_expansion(node.op, node.inputs).front();
    write_nodes_from(first);
    tensors_.define_reshape(node.outputs[0], result);
  }

  // Layout

  void write(const Fill& op, const Node& node) { tensors_.define_constant(node.outputs[0], op); }
  void write(const Constant& op, const Node& node) { tensors_.define_constant(node.outputs[0], op); }
  void write(const Copy& /*op*/, const Node& node) {
    tensors_.define_reshape(node.outputs[0], node.inputs[0]);
  }
  void write(const Reshape& /*op*/, const Node& node) { write(Copy{}, node); }
  void write(const Transpose& op, const Node& node) {
    tensors_.define_transpose(node.outputs[0], node.inputs[0], op.axes);
  }

  void write(const Flatten& op, const Node& node) {
    const Order order = op.format == DataFormat::kNchw ? kChannelsFirst : natural_order(4);
    tensors_.define(node.outputs[0], writer_.add("Flatten", {tensors_.in(node.inputs[0], order)}), {0, 1});
  }

  void write(const Broadcast& op, const Node& node) {
    const Value x = node.inputs[0];
    const int rank = op.shape.rank();
    const Order order = graph_.shape(x).rank() == rank ? tensors_.full_order(x) : natural_order(rank);
    const std::string y =
        writer_.add("Expand", {tensors_.aligned(x, rank, order), tensors_.sizes(shape_in(order, op.shape))});
    tensors_.define(node.outputs[0], y, order);
  }

  void write(const Concat& /*op*/, const Node& node) {
    const int channels = last_axis(node.outputs[0]);
    const Order order = tensors_.order_with(leader(node.inputs).value_or(node.inputs[0]), channels);
    const std::vector<std::string> parts =
        mapped(node.inputs, [&](Value x) { return tensors_.in(x, order); });
    tensors_.define(node.outputs[0], writer_.add("Concat", parts, {{"axis", position_of(channels, order)}}),
                    order);
  }

  void write(const SliceChannels& op, const Node& node) {
    const Value x = node.inputs[0];
    const Order order = tensors_.order_with(x, last_axis(x));
    tensors_.define(node.outputs[0],
                    add_slice(writer_, tensors_.in(x, order), position_of(last_axis(x), order), op.channels),
                    order);
  }

  void write(const Resample& /*op*/, const Node& node) {
    const Node* next = only_reader(node);
    if (write_resample(tensors_, node, next)) {
      absorbed_.insert(next->outputs[0]);
    }
  }

  // By element

  void write(const Unary& op, const Node& node) {
    const Order order = tensors_.order(node.inputs[0]);
    tensors_.define(node.outputs[0], add_function(writer_, op.function, tensors_.in(node.inputs[0], order)),
                    order);
  }

  void write(const Relu& op, const Node& node) {
    if (std::isfinite(op.cap)) {
      write(Unary{Clip{.alpha = 0, .beta = op.cap}}, node);
      return;
    }
    const Order order = tensors_.order(node.inputs[0]);
    tensors_.define(node.outputs[0], writer_.add("Relu", {tensors_.in(node.inputs[0], order)}), order);
  }

  void write(const Add& /*op*/, const Node& node) { write(Binary{Arithmetic::kAdd}, node); }
  void write(const BiasAdd& /*op*/, const Node& node) { write(Binary{Arithmetic::kAdd}, node); }

  void write(const Binary& op, const Node& node) {
    constexpr std::string_view kOps[] = {"Add", "Sub", "Mul", "Div"};  // in the order of Arithmetic
    const Shape shape = graph_.shape(node.outputs[0]);
    std::vector<Value> whole = node.inputs;
    std::erase_if(whole, [&](Value x) { return graph_.shape(x) != shape; });
    const std::optional<Value> first = leader(whole);
    const Order order = first ? tensors_.order(*first) : natural_order(shape.rank());
    const std::vector<std::string> operands = mapped(node.inputs, [&](Value x) {
      // Without a leader, the operands' own axes must make up the rank.
      return !first && graph_.shape(x).rank() == shape.rank() ? tensors_.in(x, order)
                                                              : tensors_.aligned(x, shape.rank(), order);
    });
    tensors_.define(node.outputs[0], writer_.add(kOps[static_cast<size_t>(op.arithmetic)], operands), order);
  }

  // Reductions and norms

  void write(const Reduce& op, const Node& node) {
    const Order order = tensors_.order(node.inputs[0]);
    std::string y = tensors_.in(node.inputs[0], order);
    Integers axes = mapped(op.axes, [&](int axis) { return position_of(axis, order); });
    std::erase(axes, std::ssize(order));
    std::ranges::sort(axes);
    if (op.kind == Reduce::Kind::kMeanSquare) {
      y = writer_.add("Pow", {y, writer_.scalar(2)});
    }
    if (op.kind == Reduce::Kind::kMean && order.size() == 4 && axes == Integers{2, 3}) {
      y = writer_.add("GlobalAveragePool", {y});
    } else if (!axes.empty()) {
      const char* name = op.kind == Reduce::Kind::kSum   ? "ReduceSum"
                         : op.kind == Reduce::Kind::kMax ? "ReduceMax"
                                                         : "ReduceMean";
      y = writer_.add(name, {y, writer_.integers(axes)});
    }
    tensors_.define(node.outputs[0], y, order);
  }

  void write(const Softmax& /*op*/, const Node& node) {
    const Value x = node.inputs[0];
    const Order order = tensors_.order_with(x, last_axis(x));
    tensors_.define(
        node.outputs[0],
        writer_.add("Softmax", {tensors_.in(x, order)}, {{"axis", position_of(last_axis(x), order)}}), order);
  }

  void write(const Normalize& op, const Node& node) {
    Order order = natural_order(last_axis(node.inputs[0]));
    order.insert(order.empty() ? order.end() : order.begin() + 1, last_axis(node.inputs[0]));
    std::vector<Attribute> attributes = {{"epsilon", op.epsilon}};
    if (const auto momentum = momenta_.find(node.inputs[3]); momentum != momenta_.end()) {
      attributes.push_back({"momentum", momentum->second});
    }
    write_norm("BatchNormalization", node, order, attributes);
  }

  void write(const LayerNorm& op, const Node& node) {
    const Value x = node.inputs[0];
    Order order = tensors_.order(x);
    if (order.empty() || order.back() != last_axis(x)) {
      const Shape shape = graph_.shape(x);
      order = natural_order(last_axis(x));
      std::erase_if(order, [&](int axis) { return shape[axis] == 1; });
      order.push_back(last_axis(x));
    }
    write_norm("LayerNormalization", node, order, {{"axis", int64_t{-1}}, {"epsilon", op.epsilon}});
  }

  void write(const LocalResponseNorm& op, const Node& node) {
    Order order = natural_order(last_axis(node.inputs[0]));
    order.insert(order.begin() + 1, last_axis(node.inputs[0]));
    order.resize(std::max<size_t>(order.size(), 4), kNewAxis);  // runtimes take only images
    const int64_t size = 2 * op.radius + 1;
    write_norm(
        "LRN", node, order,
        {{"size", size}, {"alpha", op.alpha * static_cast<float>(size)}, {"beta", 0.75F}, {"bias", 1.0F}});
  }

  // Every input but the first has one value for each channel.
  void write_norm(std::string_view op, const Node& node, const Order& order,
                  const std::vector<Attribute>& attributes) {
    std::vector<std::string> inputs;
    inputs.reserve(node.inputs.size());
    for (const Value input : node.inputs) {
      inputs.push_back(tensors_.in(input, inputs.empty() ? order : Order{0}));
    }
    tensors_.define(node.outputs[0], writer_.add(op, inputs, attributes), order);
  }

  // Windows

  void write(const MaxPool& op, const Node& node) { write_pool("MaxPool", op.window, node); }
  void write(const AveragePool& op, const Node& node) { write_pool("AveragePool", op.window, node); }

  // ONNX's windows cannot skip cells, nor lie all in the padding: a Slice and a Pad stand for those.
  void write_pool(std::string_view op, Window window, const Node& node) {
    std::string y = tensors_.in(node.inputs[0], kChannelsFirst);
    Integers zeros(8);
    for (const auto& [position, axis] : {std::pair(2, &window.rows), std::pair(3, &window.columns)}) {
      const Range covered = covered_positions(*axis);
      if (covered.size() == axis->output() && std::min(axis->pad_before, axis->pad_after) >= 0 &&
          axis->pad_after < axis->size) {
        continue;
      }
      zeros[position] = covered.begin;
      zeros[4 + position] = axis->output() - covered.end;
      const Range reach{.begin = axis->start(covered.begin),
                        .end = axis->start(covered.end - 1) + axis->size};
      const Range cells{.begin = std::max<int64_t>(reach.begin, 0), .end = std::min(reach.end, axis->input)};
      y = cells.size() < axis->input ? add_slice(writer_, y, position, cells) : y;
      axis->pad_before = cells.begin - reach.begin;
      axis->pad_after = reach.end - cells.end;
    }
    y = writer_.add(op, {y}, window_attributes(window));
    tensors_.define(node.outputs[0], add_pad(writer_, y, zeros), kChannelsFirst);
  }

  template <typename Geometry, ConvResult kResult>
    requires(kResult != ConvResult::kWeightGradient)
  void write(const ConvOp<Geometry, kResult>& op, const Node& node) {
    constexpr bool kTransposed = kResult == ConvResult::kInputGradient;
    if constexpr (std::is_same_v<Geometry, DepthwiseGeometry>) {
      write_conv(node, op.geometry.window, op.geometry.channels, {2, 3, 0, 1}, kTransposed);
    } else if constexpr (std::is_same_v<Geometry, GeneralGeometry>) {
      write_conv(node, op.geometry.window, op.geometry.groups, {3, 2, 0, 1}, kTransposed);
    } else if (const Order order = tensors_.order(node.inputs[0]);
               !kTransposed && is_pointwise(op.geometry.window) && order.back() == 3) {
      write_dense(node, order, {2, 3});
    } else {
      write_conv(node, op.geometry.window, 1, {3, 2, 0, 1}, kTransposed);
    }
  }

  static bool is_pointwise(const Window& window) {
    return window.cells() == 1 && window.rows.stride == 1 && window.columns.stride == 1;
  }

  void write_conv(const Node& node, Window window, int64_t groups, const Order& kernel, bool transposed) {
    std::string x = tensors_.in(node.inputs[0], kChannelsFirst);
    Integers output_padding;
    for (WindowAxis* axis : {&window.rows, &window.columns}) {
      const int64_t reach = axis->start(axis->output() - 1) + axis->span();
      axis->pad_after = std::max<int64_t>(axis->pad_after, 0);
      output_padding.push_back(axis->input + axis->pad_after - reach);
    }
    std::vector<Attribute> attributes = window_attributes(window);
    attributes.push_back({"group", groups});
    if (transposed) {
      attributes.push_back({"output_padding", output_padding});
    }
    write_with_bias(transposed ? "ConvTranspose" : "Conv", node, {x, tensors_.in(node.inputs[1], kernel)},
                    attributes, kChannelsFirst);
  }

  // Products

  void write(const MatMul& op, const Node& node) {
    if (op.transpose_a || !tensors_.is_stored(node.inputs[1])) {
      write(BatchMatMul{op}, node);
    } else {
      write_dense(node, {0, 1}, op.transpose_b ? Order{1, 0} : Order{0, 1});
    }
  }

  void write(const BatchMatMul& op, const Node& node) {
    const int rank = graph_.shape(node.outputs[0]).rank();
    const auto operand = [&](int index, bool transposed) {
      Order order = natural_order(rank);
      if (transposed) {
        std::swap(order[rank - 2], order[rank - 1]);
      }
      return tensors_.in(node.inputs[index], order);
    };
    tensors_.define(node.outputs[0],
                    writer_.add("MatMul", {operand(0, op.each.transpose_a), operand(1, op.each.transpose_b)}),
                    natural_order(rank));
  }

  // As PyTorch exports a Linear. In the order `matrix`, the weights are [inputs, outputs].
  void write_dense(const Node& node, const Order& order, const Order& matrix) {
    const std::string x = tensors_.in(node.inputs[0], order);
    if (order.size() == 2) {
      write_with_bias("Gemm", node, {x, tensors_.in(node.inputs[1], {matrix[1], matrix[0]})},
                      {{"transB", int64_t{1}}}, order);
    } else {
      tensors_.define(node.outputs[0], writer_.add("MatMul", {x, tensors_.in(node.inputs[1], matrix)}),
                      order);
    }
  }

  // For an op whose third input is a bias: it takes in a BiasAdd that follows.
  void write_with_bias(std::string_view op, const Node& node, std::vector<std::string> inputs,
                       const std::vector<Attribute>& attributes, const Order& order) {
    Value y = node.outputs[0];
    if (const Node* next = only_reader(node);
        next != nullptr && next->is<BiasAdd>() && tensors_.is_stored(next->inputs[1])) {
      inputs.push_back(tensors_.in(next->inputs[1], {0}));
      y = next->outputs[0];
      absorbed_.insert(y);
    }
    tensors_.define(y, writer_.add(op, inputs, attributes), order);
  }

  int last_axis(Value value) const { return graph_.shape(value).rank() - 1; }

  // The operand whose order the others take. It is the newest, since a residual branch has already put the
  // older one into the order that it works in.
  std::optional<Value> leader(std::vector<Value> operands) const {
    std::erase_if(operands, [&](Value x) { return tensors_.is_stored(x); });
    return operands.empty() ? std::nullopt : std::optional(std::ranges::max(operands));
  }

  // Null for the parts of an expansion too.
  const Node* only_reader(const Node& node) const {
    if (node.outputs[0].id >= known_values_) {
      return nullptr;
    }
    const std::vector<size_t>& readers = uses_.readers(node.outputs[0]);
    return readers.size() == 1 && readers[0] < known_nodes_ ? &graph_.nodes()[readers[0]] : nullptr;
  }

  Graph& graph_;
  Tensors& tensors_;
  OnnxWriter& writer_;
  Uses uses_;
  int known_values_ = graph_.value_count();  // to uses_
  size_t known_nodes_ = graph_.nodes().size();
  std::map<Value, float> momenta_;
  std::set<Value> absorbed_;  // outputs of nodes that were written with an earlier one
};

}  // namespace

void translate(Graph& graph, const std::map<std::string, float>& momenta, Tensors& tensors) {
  Translator(graph, momenta, tensors).write_nodes_from(0);
}

}  // namespace cnnbench::models::exporting
