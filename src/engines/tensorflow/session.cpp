#include "engines/tensorflow/session.h"

#include <algorithm>
#include <cstring>
#include <new>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "engines/tensorflow/op_writer.h"
#include "formats/protobuf.h"

// The field numbers of messages are those of config.proto and rewriter_config.proto.

namespace cnnbench::engines::tensorflow {
namespace {

Owned<TF_Buffer> empty_buffer() { return {c_api().new_buffer(), c_api().delete_buffer}; }

std::string text_of(const TF_Buffer& buffer) {
  return buffer.length == 0 ? "" : std::string(static_cast<const char*>(buffer.data), buffer.length);
}

Owned<TF_Session> open_session(TF_Graph* graph, std::string_view config) {
  const Owned<TF_SessionOptions> options(c_api().new_session_options(), c_api().delete_session_options);
  const Status status;
  c_api().set_config(options.get(), config.data(), config.size(), status.get());
  status.check("read its settings");
  Owned<TF_Session> session(c_api().new_session(graph, options.get(), status.get()),
                            [](TF_Session* opened) { c_api().delete_session(opened, Status().get()); });
  status.check("start a session");
  return session;
}

std::vector<int> visible_gpus(const EngineConfig& config) {
  std::vector<int> gpus = config.tensorflow.gpu.visible;
  gpus.push_back(config.gpu.value());
  std::ranges::sort(gpus);
  gpus.erase(std::ranges::unique(gpus).begin(), gpus.end());
  return gpus;
}

formats::WireWriter gpu_options(const EngineConfig& config) {
  const TensorFlowGpuOptions& gpu = config.tensorflow.gpu;
  std::vector<std::string> visible;
  for (const int index : visible_gpus(config)) {
    visible.push_back(std::to_string(index));
  }
  formats::WireWriter experimental;
  experimental.add_integer(/*use_unified_memory*/ 2, gpu.unified_memory ? 1 : 0)
      .add_integer(/*timestamped_allocator*/ 5, gpu.timestamped_allocator ? 1 : 0)
      .add_integer(/*kernel_tracker_max_interval*/ 7, gpu.tracker_max_interval)
      .add_integer(/*kernel_tracker_max_bytes*/ 8, gpu.tracker_max_bytes)
      .add_integer(/*kernel_tracker_max_pending*/ 9, gpu.tracker_max_pending);
  return formats::WireWriter()
      .add_double(/*per_process_gpu_memory_fraction*/ 1, gpu.memory_fraction)
      .add_integer(/*allow_growth*/ 4, gpu.allow_growth ? 1 : 0)
      .add_bytes(/*visible_device_list*/ 5, join(visible, ","))
      .add_integer(/*force_gpu_compatible*/ 8, gpu.pins_host_memory ? 1 : 0)
      .add_message(/*experimental*/ 9, experimental);
}

formats::WireWriter devices_and_threads(const EngineConfig& config, int intra_op_threads) {
  formats::WireWriter message;
  if (config.gpu) {
    message.add_message(/*gpu_options*/ 6, gpu_options(config));
  } else {
    message.add_message(/*device_count*/ 1, formats::WireWriter().add_bytes(1, "GPU").add_integer(2, 0));
  }
  const bool numa = config.tensorflow.numa_affinity;
  return message.add_integer(/*intra_op_parallelism_threads*/ 2, intra_op_threads)
      .add_integer(/*inter_op_parallelism_threads*/ 5, config.tensorflow.inter_op_threads)
      .add_integer(/*allow_soft_placement*/ 7, 1)
      .add_integer(/*use_per_session_threads*/ 9, 1)
      .add_message(/*experimental*/ 16,
                   formats::WireWriter().add_integer(/*use_numa_affinity*/ 5, numa ? 1 : 0));
}

// The fields differ from version to version, so the library that is loaded does the reading: an op of its own
// picks the message out of a GraphOptions in text form. The first session of a process fixes how GPU memory
// is taken, which is why this one has the run's `settings`.
std::string parse_rewriter_config(const std::string& text, const formats::WireWriter& settings) {
  const auto list = [](const formats::WireWriter& items) {
    return formats::WireWriter().add_message(1, items);
  };
  Session session(settings.bytes());
  OpWriter ops(session.graph(), "/device:CPU:0");
  ops.enter("rewriter_config");
  Request request;
  // A text that closes the brackets around it could go on to other options, but it cannot close both kinds.
  for (const std::string& wrapped : {"{" + text + "\n}", "<" + text + "\n>"}) {
    const Output decoded = ops.add(
        "DecodeProtoV2", {ops.text("rewrite_options " + wrapped)},
        {{"message_type", "tensorflow.GraphOptions"},
         {"message_format", "text"},
         {"field_names", list(formats::WireWriter().add_bytes(2, "rewrite_options"))},
         {"output_types", list(formats::WireWriter().add_integer(6, static_cast<int>(DataType::kString)))}});
    request.fetches.push_back({.operation = decoded.operation, .index = 1});
  }
  try {
    return session.run(request).fetched[0].first_string();
  } catch (const RunError&) {
    throw UsageError(formatted(
        "--rewriter_config='{}' is no RewriterConfig of TensorFlow {}, which says why above. Write it as in "
        "'remapping: OFF constant_folding: ON'.",
        text, c_api().version()));
  }
}

formats::WireWriter graph_options(const TensorFlowOptions& options, const formats::WireWriter& settings) {
  formats::WireWriter optimizer;
  formats::WireWriter rewriter;
  std::string given;
  if (options.xla) {
    optimizer.add_integer(/*global_jit_level: ON_1*/ 5, 1).add_integer(/*cpu_global_jit*/ 7, 1);
  }
  if (!options.rewriter_config.empty()) {
    given = parse_rewriter_config(options.rewriter_config, settings);
  } else if (!options.optimizations) {
    optimizer.add_integer(/*opt_level: L0*/ 3, -1);
    rewriter.add_integer(/*disable_meta_optimizer*/ 19, 1);
  }
  rewriter.add_integer(/*pin_to_host_optimization: OFF, as in the original*/ 18, 2);
  // Of two values for a field, the later counts.
  return formats::WireWriter()
      .add_message(/*optimizer_options*/ 3, optimizer)
      .add_bytes(/*rewrite_options*/ 10, given + rewriter.bytes());
}

}  // namespace

void Status::check(std::string_view action) const {
  constexpr int kResourceExhausted = 8;
  if (const int code = c_api().get_code(get()); code != 0) {
    throw RunError(
        formatted("TensorFlow could not {}: {}\n       {}", action, trim(c_api().message(get())),
                  code == kResourceExhausted
                      ? "Free some memory, or give a smaller --batch_size."
                      : "Try it without the flags that tune TensorFlow, with --data_format=NHWC, or "
                        "with another build in --libtensorflow."));
  }
}

Tensor::Tensor(DataType type, const Shape& shape, size_t bytes, std::span<const std::byte> contents)
    : Tensor(c_api().allocate_tensor(type, shape.sizes().data(), shape.rank(), bytes)) {
  void* data = tensor_ ? c_api().tensor_data(get()) : nullptr;
  if (data == nullptr) {
    throw std::bad_alloc();
  }
  if (contents.empty()) {
    std::memset(data, 0, bytes);
  } else {
    std::memcpy(data, contents.data(), bytes);
  }
}

Tensor::Tensor(const TensorType& type, std::span<const std::byte> contents)
    : Tensor(data_type_of(type.element), type.shape, type.bytes(), contents) {}

std::span<std::byte> Tensor::bytes() const {
  return {static_cast<std::byte*>(c_api().tensor_data(get())), c_api().tensor_byte_size(get())};
}

std::string Tensor::first_string() const {
  const void* string = c_api().tensor_data(get());
  return {c_api().string_get_data_pointer(string), c_api().string_get_size(string)};
}

DataType data_type_of(ElementType element) {
  return element == ElementType::kInt32 ? DataType::kInt32 : DataType::kFloat;
}

Session::Session(std::string_view config)
    : graph_(c_api().new_graph(), c_api().delete_graph), session_(open_session(graph(), config)) {}

std::string Session::graph_def() const {
  const Owned<TF_Buffer> buffer = empty_buffer();
  const Status status;
  c_api().graph_to_graph_def(graph(), buffer.get(), status.get());
  status.check("export its graph");
  return text_of(*buffer);
}

std::optional<int64_t> Session::memory_bytes(std::string_view device) const {
  const Status status;
  const Owned<TF_DeviceList> list(c_api().session_list_devices(session_.get(), status.get()),
                                  c_api().delete_device_list);
  status.check("list its devices");
  for (int index = 0; index < c_api().device_list_count(list.get()); ++index) {
    if (std::string_view(c_api().device_list_name(list.get(), index, status.get())).ends_with(device)) {
      return c_api().device_list_memory_bytes(list.get(), index, status.get());
    }
  }
  return std::nullopt;
}

Reply Session::run(const Request& request) {
  const auto count = [](const auto& list) { return static_cast<int>(list.size()); };
  const bool has_options = !request.options.empty();
  const TF_Buffer options{.data = request.options.data(), .length = request.options.size()};
  const Owned<TF_Buffer> metadata = empty_buffer();
  std::vector<TF_Tensor*> fetched(request.fetches.size());
  const Status status;
  c_api().session_run(session_.get(), has_options ? &options : nullptr, request.feeds.data(),
                      request.values.data(), count(request.feeds), request.fetches.data(), fetched.data(),
                      count(fetched), request.targets.data(), count(request.targets),
                      has_options ? metadata.get() : nullptr, status.get());
  Reply reply{.fetched = {fetched.begin(), fetched.end()}, .metadata = text_of(*metadata)};
  status.check("run the graph");
  return reply;
}

bool has_kernels_for(const char* op) {
  const Status status;
  const Owned<TF_Buffer> list(c_api().get_registered_kernels_for_op(op, status.get()), c_api().delete_buffer);
  return list && list->length > 0;
}

std::string device_name(const EngineConfig& config) {
  if (!config.gpu) {
    return "/device:CPU:0";
  }
  const std::vector<int> gpus = visible_gpus(config);
  return formatted("/device:GPU:{}", std::ranges::find(gpus, *config.gpu) - gpus.begin());
}

std::string session_config(const EngineConfig& config, int intra_op_threads) {
  formats::WireWriter message = devices_and_threads(config, intra_op_threads);
  return message.add_message(/*graph_options*/ 10, graph_options(config.tensorflow, message)).bytes();
}

}  // namespace cnnbench::engines::tensorflow
