#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "models/export/onnx_writer.h"
#include "models/model.h"

namespace cnnbench::models::exporting {

// For each axis of an ONNX tensor, the axis of the graph's value that it is. Axes of size 1 may be left out,
// and kNewAxis adds one. So tokens of [N, T, 1, C] may be {0, 1, 3}, and a bias for NCHW is {0, kNewAxis,
// kNewAxis}.
using Order = std::vector<int>;
inline constexpr int kNewAxis = -1;
inline const Order kChannelsFirst = {0, 3, 1, 2};

Order natural_order(int rank);
// Where `axis` stands, or the order's size.
int64_t position_of(int axis, const Order& order);
Shape shape_in(const Order& order, const Shape& shape);
// The elements of a tensor of that shape, in that order.
std::vector<float> reordered(const std::vector<float>& values, const Shape& shape, const Order& order);

// The ONNX tensors that hold the graph's values. A value stays in the order that its node left it in until a
// reader needs another, so NCHW passes from one convolution to the next without a Transpose.
class Tensors {
 public:
  // `batch` divides just those sizes of the graph that grow with the batch. Its first input is the images.
  Tensors(const Graph& graph, int64_t batch, OnnxWriter& writer);

  OnnxWriter& writer() const { return writer_; }
  Shape shape(Value value) const { return graph_.shape(value); }

  void define(Value value, std::string name, Order order);
  void define_constant(Value value, Op fill_or_constant) { constants_[value] = std::move(fill_or_constant); }
  void define_reshape(Value value, Value input);
  void define_transpose(Value value, Value input, const std::vector<int>& axes);

  // Variables and constants are written in whatever order their first reader needs.
  bool is_stored(Value value) const { return variables_.contains(value) || constants_.contains(value); }
  // The one that costs nothing.
  Order order(Value value) const;
  // The same if it has that axis, and else one with all axes.
  Order order_with(Value value, int axis) const;
  Order full_order(Value value) const;

  // The name of the value in that order. Adds the nodes that it takes.
  std::string in(Value value, const Order& order);
  // As an operand that broadcasts to a value of `rank` in `order`.
  std::string aligned(Value value, int rank, const Order& order);

  bool grows_with_batch(int64_t size) const { return size % batch_ == 0; }
  // An int64 tensor that holds those sizes, at whatever batch the file is run.
  std::string sizes(const Shape& shape);

  // Of each initializer, by its name.
  const std::map<std::string, Order>& initializer_orders() const { return initializer_orders_; }

 private:
  struct Held {
    std::string name;
    Order order;
  };

  std::string store(Value value, const Order& order);
  std::string store_constant(const Op& op, const Shape& shape, const Order& order);
  std::string convert(const Held& from, const Shape& shape, const Order& order);
  std::string reshape(const std::string& name, const Shape& from, const Shape& to);

  const Graph& graph_;
  int64_t batch_;
  OnnxWriter& writer_;
  std::string images_;
  std::map<Value, std::string> variables_;
  std::map<Value, Op> constants_;
  std::map<Value, std::vector<Held>> held_;  // the first is as its node left it
  std::map<std::string, Order> initializer_orders_;
};

}  // namespace cnnbench::models::exporting
