#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/tensor.h"
#include "engines/registry.h"
#include "engines/tensorflow/c_api.h"

namespace cnnbench::engines::tensorflow {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

// Where a call of the C API leaves its outcome.
class Status {
 public:
  TF_Status* get() const { return status_.get(); }
  // Throws a RunError if the call failed. `action` reads on after "TensorFlow could not ".
  void check(std::string_view action) const;

 private:
  Owned<TF_Status> status_{c_api().new_status(), c_api().delete_status};
};

// In host memory that TensorFlow owns. One that was fetched on a CPU may share that with a variable.
class Tensor {
 public:
  explicit Tensor(TF_Tensor* adopted) : tensor_(adopted, c_api().delete_tensor) {}
  // All zeros if `contents` is empty.
  Tensor(DataType type, const Shape& shape, size_t bytes, std::span<const std::byte> contents);
  explicit Tensor(const TensorType& type, std::span<const std::byte> contents = {});

  TF_Tensor* get() const { return tensor_.get(); }
  std::span<std::byte> bytes() const;
  std::string first_string() const;

 private:
  Owned<TF_Tensor> tensor_;
};

DataType data_type_of(ElementType element);

// One call of Session::run(). TensorFlow optimizes the graph anew for each set of feeds, fetches and targets
// that it has not seen, which can take seconds.
struct Request {
  std::vector<Output> feeds;
  std::vector<TF_Tensor*> values;  // one for each feed
  std::vector<Output> fetches;
  std::vector<TF_Operation*> targets;
  std::string options;  // a RunOptions message

  void feed(Output placeholder, const Tensor& value) {
    feeds.push_back(placeholder);
    values.push_back(value.get());
  }
};

struct Reply {
  std::vector<Tensor> fetched;
  std::string metadata;  // a RunMetadata message, if the request had options
};

// A graph, which may grow between runs, and the session that runs it.
class Session {
 public:
  explicit Session(std::string_view config);  // a ConfigProto message

  TF_Graph* graph() const { return graph_.get(); }
  std::string graph_def() const;
  // Of the device whose name ends so. Empty if there is none.
  std::optional<int64_t> memory_bytes(std::string_view device) const;

  Reply run(const Request& request);

 private:
  Owned<TF_Graph> graph_;
  Owned<TF_Session> session_;
};

bool has_kernels_for(const char* op);

// As in "/device:GPU:1".
std::string device_name(const EngineConfig& config);

// A ConfigProto message. Throws a UsageError if TensorFlow cannot read the rewriter's settings.
std::string session_config(const EngineConfig& config, int intra_op_threads);

}  // namespace cnnbench::engines::tensorflow
