#pragma once

// Defines a network and benchmarks it. It needs C++17, and the CMake target cnnbench::cnnbench.
//
//   cnnbench::Model model("tiny", {.image_side = 32});
//   cnnbench::Tensor x = model.relu(model.conv(model.images(), {.channels = 64, .kernel = 3}));
//   model.dense(model.spatial_mean(x), {.features = 1001});
//   double speed = cnnbench::benchmark(model, {.flags = {"--batch_size=128"}}).images_per_second;
//
// A wrong layer or flag throws std::invalid_argument, and a run that fails std::runtime_error.

#include <cnnbench/detail.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace cnnbench {
inline namespace v1 {

enum class Padding {
  kSame,   // just enough for ceil(side / stride) outputs, as in TensorFlow
  kValid,  // none
  kFixed,  // kernel - 1 cells: PyTorch's padding=kernel//2 for an odd kernel
};

struct ModelOptions {
  std::int64_t image_side = 224;
  std::int64_t batch_size = 32;  // unless a flag gives one
  double learning_rate = 0.005;  // likewise
};

struct ConvOptions {
  std::int64_t channels = 0;
  std::int64_t kernel = 1;
  std::int64_t kernel_width = 0;  // 0: as its height
  std::int64_t stride = 1;
  Padding padding = Padding::kSame;
  bool bias = true;
};

struct DepthwiseOptions {
  std::int64_t kernel = 3;
  std::int64_t stride = 1;
  Padding padding = Padding::kSame;
};

struct DenseOptions {
  std::int64_t features = 0;
  bool bias = true;
};

struct BatchNormOptions {
  double decay = 0.9;
  double epsilon = 1e-5;
  bool scale = true;
};

struct ResponseNormOptions {
  std::int64_t radius = 2;
  double alpha = 1e-4;
};

struct PoolOptions {
  std::int64_t kernel = 2;
  std::int64_t stride = 0;  // 0: the kernel
  Padding padding = Padding::kValid;
};

// Stands for the images of one model, or for the output of one of its layers. It holds no values.
class Tensor {
 public:
  // Both are 0 for features, which dense(), flatten() and spatial_mean() yield.
  std::int64_t height() const { return height_; }
  std::int64_t width() const { return width_; }
  std::int64_t channels() const { return channels_; }  // or features

 private:
  friend class Model;

  std::int64_t id_ = 0;
  std::int64_t height_ = 0;
  std::int64_t width_ = 0;
  std::int64_t channels_ = 0;
};

// A network from RGB images to logits, which are the output of the layer that is added last. Each layer is
// checked as it is added; one that is refused leaves the model as it was. No layer includes a ReLU.
class Model {
 public:
  // The name is for the header and the result file.
  explicit Model(const std::string& name, const ModelOptions& options = {}) : name_(name) {
    const std::string settings =
        detail::text_of("image_side ", options.image_side, "\nbatch_size ", options.batch_size,
                        "\nlearning_rate ", options.learning_rate);
    CnnbenchModel* model = nullptr;
    CnnbenchAnswer* answer = cnnbench_new_model(name.c_str(), settings.c_str(), &model);
    model_.reset(model);
    images_ = tensor_in(detail::Answer(answer));
  }

  const std::string& name() const { return name_; }
  Tensor images() const { return images_; }

  Tensor conv(Tensor x, const ConvOptions& options) {
    return layer({x}, "conv ", options.channels, ' ', options.kernel, 'x',
                 options.kernel_width == 0 ? options.kernel : options.kernel_width,
                 " stride=", options.stride, " padding=", word_for(options.padding), " bias=", options.bias);
  }
  Tensor depthwise_conv(Tensor x, const DepthwiseOptions& options = {}) {  // without a bias
    return window(x, "depthwise_conv ", options.kernel, options.stride, options.padding);
  }
  Tensor dense(Tensor x, const DenseOptions& options) {  // flattens images first
    return layer({x}, "dense ", options.features, " bias=", options.bias);
  }

  Tensor batch_norm(Tensor x, const BatchNormOptions& options = {}) {
    return layer({x}, "batch_norm decay=", options.decay, " epsilon=", options.epsilon,
                 " scale=", options.scale);
  }
  // x / (1 + alpha * the sum of squares within `radius` channels)^0.75
  Tensor local_response_norm(Tensor x, const ResponseNormOptions& options = {}) {
    return layer({x}, "local_response_norm radius=", options.radius, " alpha=", options.alpha);
  }

  Tensor relu(Tensor x) { return layer({x}, "relu"); }
  Tensor relu6(Tensor x) { return layer({x}, "relu6"); }

  Tensor max_pool(Tensor x, const PoolOptions& options = {}) { return pool(x, "max_pool ", options); }
  Tensor average_pool(Tensor x, const PoolOptions& options = {}) { return pool(x, "average_pool ", options); }
  Tensor spatial_mean(Tensor x) { return layer({x}, "spatial_mean"); }
  Tensor flatten(Tensor x) { return layer({x}, "flatten"); }  // in the order of --data_format

  // In training only. `keep` is the share that is kept: of the values, or for drop_path() of the examples.
  Tensor dropout(Tensor x, double keep) { return layer({x}, "dropout keep=", keep); }
  Tensor drop_path(Tensor x, double keep) { return layer({x}, "drop_path keep=", keep); }

  Tensor add(Tensor a, Tensor b) { return layer({a, b}, "add"); }
  Tensor concat(const std::vector<Tensor>& parts) { return layer(parts, "concat"); }  // their channels

  // As a model file, for `cnnbench --model=FILE` and `cnnbench layers FILE`. Throws unless the last layer
  // yields logits, and every other leads to it.
  std::string text() const { return detail::Answer(cnnbench_model_text(model_.get())).text("text"); }

 private:
  template <typename... Parts>
  Tensor layer(const std::vector<Tensor>& inputs, const Parts&... parts) {
    std::vector<std::int64_t> ids;
    ids.reserve(inputs.size());
    for (const Tensor& input : inputs) {
      ids.push_back(input.id_);
    }
    const std::string line = detail::text_of(parts...);
    return tensor_in(detail::Answer(cnnbench_add_layer(model_.get(), line.c_str(), ids.data(), ids.size())));
  }

  Tensor window(Tensor x, const char* word, std::int64_t kernel, std::int64_t stride, Padding padding) {
    return layer({x}, word, kernel, " stride=", stride, " padding=", word_for(padding));
  }

  Tensor pool(Tensor x, const char* word, const PoolOptions& options) {
    return window(x, word, options.kernel, options.stride == 0 ? options.kernel : options.stride,
                  options.padding);
  }

  static const char* word_for(Padding padding) {
    return padding == Padding::kSame ? "same" : padding == Padding::kValid ? "valid" : "fixed";
  }

  static Tensor tensor_in(const detail::Answer& answer) {
    const std::vector<std::int64_t> numbers = answer.numbers<std::int64_t>("tensor");
    Tensor tensor;
    tensor.id_ = numbers.at(0);
    tensor.height_ = numbers.at(1);
    tensor.width_ = numbers.at(2);
    tensor.channels_ = numbers.at(3);
    return tensor;
  }

  std::string name_;
  std::unique_ptr<CnnbenchModel, detail::Deleter> model_;
  Tensor images_;
};

struct BenchmarkOptions {
  std::vector<std::string> flags = {};  // any of the program's, as in "--batch_size=64"
  bool quiet = false;                   // whether the run prints nothing
  std::string program = {};             // empty: the cnnbench that was installed with the library
};

struct Result {
  double images_per_second = 0;      // NaN if nothing was timed, as under --dry_run
  std::vector<double> step_seconds;  // of the timed steps
  std::vector<double> losses;        // likewise
  std::int64_t peak_memory_bytes = 0;
  std::vector<std::string> warnings;  // reasons to distrust the figures
  std::string json;                   // what --json writes; empty if no network ran in this process
};

namespace detail {

inline Result benchmark(const char* model_name, const char* model_text, const BenchmarkOptions& options) {
  std::vector<const char*> flags;
  flags.reserve(options.flags.size() + 1);
  for (const std::string& flag : options.flags) {
    flags.push_back(flag.c_str());
  }
  flags.push_back(nullptr);
  const Answer answer(
      cnnbench_benchmark(model_name, model_text, flags.data(), options.program.c_str(), options.quiet));
  Result result;
  result.images_per_second = answer.numbers<double>("images_per_second").at(0);
  result.step_seconds = answer.numbers<double>("step_seconds");
  result.losses = answer.numbers<double>("losses");
  result.peak_memory_bytes = answer.numbers<std::int64_t>("peak_memory_bytes").at(0);
  result.warnings = answer.lines("warnings");
  result.json = answer.text("json");
  return result;
}

}  // namespace detail

// Runs the benchmark to its end as the program would, with the same self-check, output and files. That
// happens in a child process, so it changes nothing in yours, and nothing in yours enters its figures.
inline Result benchmark(const Model& model, const BenchmarkOptions& options = {}) {
  return detail::benchmark(model.name().c_str(), model.text().c_str(), options);
}

// The same for the model that the flag --model names.
inline Result benchmark(const BenchmarkOptions& options) {
  return detail::benchmark(nullptr, nullptr, options);
}

}  // namespace v1
}  // namespace cnnbench
