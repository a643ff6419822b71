#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "formats/onnx.h"
#include "models/model.h"
#include "models/onnx/layout.h"

// The file's graph is read as a function of one example. Every value that depends on the images has the run's
// batch as an extra outermost axis, which the file's ops never see. So any batch runs, whatever size the
// exporter baked into the file's constants.

namespace cnnbench::models::onnx {

using formats::OnnxType;

// Why a node cannot run, without the node's name or a full stop.
class Refusal : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// A node computes one example's result from others.
class MixesExamples : public Refusal {
 public:
  MixesExamples() : Refusal("it works across the examples of the batch") {}
};

struct Call;

// An initializer that may be trained. It becomes a variable when it is first needed, in the order that is
// needed then.
struct Weight {
  std::string name;
  std::shared_ptr<const formats::OnnxTensor> stored;
  std::optional<Value> variable;
  Factors walk;  // through the stored elements, in the variable's order
};

// In a file whose own batch is above 1, the axis that holds the batch, and how many positions of that axis
// lie between one example and the next.
struct BatchPlace {
  int axis = 0;
  int64_t inner = 1;

  bool operator==(const BatchPlace&) const = default;
};

struct Tensor {
  Shape shape;  // of one example
  Layout layout;
  OnnxType type = OnnxType::kFloat;
  bool batched = false;  // it depends on the images
  std::optional<BatchPlace> place;

  // The buffer is one of these.
  std::shared_ptr<const std::vector<double>> constant;
  std::shared_ptr<Weight> weight;
  std::optional<Value> value;
  std::vector<const Tensor*> sequence;

  mutable const Call* origin = nullptr;
  mutable const Tensor* folded = nullptr;  // its value before any training, once that has been asked for

  int rank() const { return shape.rank(); }
};
using Ref = const Tensor*;

// What a weight is for, if this use makes its variable.
struct Use {
  Variable::Role role = Variable::Role::kTrainable;
  Variable::Part part = Variable::Part::kWeights;
};

// Owns the tensors of one import, and turns them into values of the graph.
class Tensors {
 public:
  Tensors(Builder& builder, int64_t batch, int64_t file_batch)
      : builder_(builder), batch_(batch), file_batch_(file_batch) {}

  Builder& builder() { return builder_; }
  Graph& graph() { return builder_.graph(); }
  int64_t file_batch() const { return file_batch_; }
  int64_t examples(Ref x) const { return x->batched ? batch_ : 1; }
  Shape file_shape(Ref x) const;
  // Names the layer of the variables that are made from now on, unless their own names do.
  void begin_node(const std::string& name) { node_name_ = name; }

  Ref add(Tensor tensor);  // it has no origin yet
  Ref stored(const std::shared_ptr<const formats::OnnxTensor>& tensor, const std::string& name,
             bool trainable);
  // The numbers are in row-major order, and are rounded to the type.
  Ref constant(const Shape& shape, std::vector<double> numbers, OnnxType type = OnnxType::kFloat);
  Ref scalar(double number) { return constant({}, {number}); }
  // Call it before allocating a constant. It refuses a file that computes too many of them.
  void reserve_numbers(int64_t count);
  // A result, which depends on the images as `like` does.
  Ref computed(Value value, const Layout& layout, Ref like);

  // Runs the nodes before it on the initializers' stored values. It refuses a tensor that depends on the
  // images.
  Ref folded(Ref x);
  std::vector<double> numbers(Ref x);  // of folded(x), in row-major order
  std::vector<int64_t> integers(Ref x);
  double number(Ref x);

  // The elements in the order of `layout`, in a value of that shape, which includes the batch.
  Value value_of(Ref x, const Layout& layout, const Shape& shape, Use use = {});
  // The same for each example, even of a tensor that does not depend on the images.
  Value batched_value_of(Ref x, const Layout& layout, const Shape& shape);
  // A shape for the elements as they lie.
  Shape present_shape(Ref x) const;
  // A shape of rank 4, as the engines prefer, with that last axis. It is the present one if that suits.
  Shape rows_shape(Ref x, const Layout& layout, int64_t channels) const;
  Ref in_row_major(Ref x);
  Value reshaped(Value value, const Shape& shape);

 private:
  Value make_variable(Weight& weight, const Factors& walk, const Shape& shape, Use use);
  Value make_constant(const std::vector<double>& numbers, const Shape& shape);
  Value moved(Value value, const Factors& walk, int64_t examples);

  Builder& builder_;
  int64_t batch_;
  int64_t file_batch_;
  std::string node_name_;
  std::deque<Tensor> tensors_;
  int64_t constant_numbers_ = 0;
  int folding_depth_ = 0;
  std::map<Value, Value> reshaped_from_;
  std::map<std::pair<Value, std::vector<int64_t>>, Value> reshapes_;
  std::map<std::pair<Value, Axes>, Value> transposes_;
};

// Saturates, since ONNX says "to the end" with the largest integer.
int64_t to_integer(double number);

}  // namespace cnnbench::models::onnx
