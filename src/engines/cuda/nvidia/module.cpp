#include "base/module.h"

#include <array>

#include "base/text.h"
#include "engines/cuda/cuda_engine.h"
#include "engines/cuda/nvidia/communicator.h"
#include "engines/cuda/nvidia/entries.h"
#include "engines/cuda/nvidia/libraries.h"
#include "engines/registry.h"

namespace cnnbench::engines::cuda {
namespace {

using OwnedStream = Owned<cudaStream_t, cudaStreamDestroy>;

std::vector<LibraryVersion> library_versions() {
  const auto three_parts = [](size_t version) {
    return formatted("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  };
  int runtime = CUDART_VERSION;
  cudaRuntimeGetVersion(&runtime);
  return {{"CUDA", formatted("{}.{}", runtime / 1000, runtime % 1000 / 10)},
          {"cuDNN", three_parts(cudnnGetVersion())},
          {"cuBLASLt", three_parts(cublasLtGetVersion())},
          {"NCCL", nccl_version()}};
}

DeviceFacts facts_of(int gpu) {
  cudaDeviceProp properties = {};
  require(cudaGetDeviceProperties(&properties, gpu), formatted("open GPU {}", gpu));
  std::vector<std::string> versions;
  for (const LibraryVersion& library : library_versions()) {
    versions.push_back(library.name + " " + library.version);
  }
  return {.name = properties.name,
          .generation = 10 * properties.major + properties.minor,
          .processors = properties.multiProcessorCount,
          .libraries = join(versions, ", ")};
}

// None of them waits for the default stream, which would break a capture on another thread.
class Streams {
 public:
  explicit Streams(int gpu) : gpu_(gpu) {
    select();
    int lowest = 0;
    int highest = 0;
    require(cudaDeviceGetStreamPriorityRange(&lowest, &highest), "make a stream");
    for (size_t index = 0; index < kStreams; ++index) {
      // Or a sum would get no processor until the backward pass had ended.
      const int priority = static_cast<Stream>(index) == Stream::kExchange ? highest : lowest;
      streams_.at(index) =
          create<OwnedStream>("make a stream", cudaStreamCreateWithPriority, cudaStreamNonBlocking, priority);
    }
  }

  int gpu() const { return gpu_; }
  // The current device belongs to the thread, and any thread may call.
  void select() const { require(cudaSetDevice(gpu_), "select a GPU"); }
  // Also selects its GPU.
  cudaStream_t use(Stream stream) const {
    select();
    return streams_.at(static_cast<size_t>(stream)).get();
  }
  // For destructors, so a failure is left for the next call to report.
  void drain() const {
    cudaSetDevice(gpu_);
    for (const OwnedStream& stream : streams_) {
      cudaStreamSynchronize(stream.get());
    }
  }

 private:
  int gpu_;
  std::array<OwnedStream, kStreams> streams_;
};

class NvidiaEvent final : public Event {
 public:
  explicit NvidiaEvent(const Streams& streams)
      : streams_(streams),
        event_(create<decltype(event_)>("make an event", cudaEventCreateWithFlags, cudaEventDefault)) {}

  void record(Stream stream) override {
    require(cudaEventRecord(event_.get(), streams_.use(stream)), "record an event");
  }
  void hold_back(Stream stream) override {
    require(cudaStreamWaitEvent(streams_.use(stream), event_.get(), cudaEventWaitDefault),
            "order two streams");
  }
  bool reached() override {
    const cudaError_t status = cudaEventQuery(event_.get());
    if (status == cudaErrorNotReady) {
      cudaGetLastError();
      return false;
    }
    require(status, "run a step");
    return true;
  }
  void wait() override { require(cudaEventSynchronize(event_.get()), "run a step"); }
  double seconds_since(Event& earlier) override {
    float milliseconds = 0;
    require(
        cudaEventElapsedTime(&milliseconds, dynamic_cast<NvidiaEvent&>(earlier).event_.get(), event_.get()),
        "read its clock");
    return milliseconds / 1e3;
  }

 private:
  const Streams& streams_;
  Owned<cudaEvent_t, cudaEventDestroy> event_;
};

class NvidiaRecording final : public Recording {
 public:
  NvidiaRecording(const Streams& streams, const std::function<void()>& queue) : streams_(streams) {
    cudaStream_t stream = streams.use(Stream::kCompute);
    // In this mode, other replicas' threads may go on allocating and waiting.
    require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "begin a graph");
    std::exception_ptr failure;
    try {
      queue();
    } catch (...) {
      failure = std::current_exception();
    }
    cudaGraph_t captured = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &captured);
    const Owned<cudaGraph_t, cudaGraphDestroy> graph(captured);
    if (failure) {
      cudaGetLastError();
      std::rethrow_exception(failure);
    }
    require(status, "capture a graph (--disable_passes=cuda_graph does without)");
    graph_ = create<decltype(graph_)>("prepare a graph", cudaGraphInstantiateWithFlags, captured, 0ULL);
    require(cudaGraphUpload(graph_.get(), stream), "prepare a graph");
  }

  void replay() override {
    require(cudaGraphLaunch(graph_.get(), streams_.use(Stream::kCompute)), "launch a graph");
  }

 private:
  const Streams& streams_;
  Owned<cudaGraphExec_t, cudaGraphExecDestroy> graph_;
};

class NvidiaDevice final : public Device {
 public:
  explicit NvidiaDevice(int gpu)
      : facts_(facts_of(gpu)), streams_(gpu), libraries_(streams_.use(Stream::kCompute)) {}
  ~NvidiaDevice() override { cudaSetDevice(streams_.gpu()); }

  const DeviceFacts& facts() const override { return facts_; }

  int64_t free_bytes() override {
    size_t free = 0;
    size_t total = 0;
    streams_.select();
    require(cudaMemGetInfo(&free, &total), "count its free memory");
    return static_cast<int64_t>(free);
  }

  Memory allocate(int64_t bytes) override { return allocate_with(cudaMalloc, cudaFree, bytes, "on the GPU"); }
  Memory allocate_pinned(int64_t bytes) override {
    return allocate_with(cudaMallocHost, cudaFreeHost, bytes, "of pinned memory");
  }

  std::vector<Algorithm> algorithms(const Problem& problem, int64_t most_workspace_bytes) override {
    streams_.select();
    std::vector<Algorithm> found = std::visit(
        [&](const auto& kind) { return libraries_.algorithms(kind, most_workspace_bytes); }, problem);
    std::erase_if(found, [&](const Algorithm& each) { return each.workspace_bytes > most_workspace_bytes; });
    return found;
  }

  void run(const Call& call, Stream stream) override {
    cudaStream_t queue = streams_.use(stream);
    std::visit(
        [&]<typename Kind>(const Kind& kind) {
          if constexpr (std::is_same_v<Kind, Launch>) {
            launch(kind, queue);
          } else {
            libraries_.run(kind);
          }
        },
        call);
  }

  void clear(std::byte* memory, int64_t bytes, Stream stream) override {
    require(cudaMemsetAsync(memory, 0, bytes, streams_.use(stream)), "clear memory");
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes, Stream stream) override {
    require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, streams_.use(stream)), "copy a tensor");
  }

  std::unique_ptr<Event> make_event() override {
    streams_.select();
    return std::make_unique<NvidiaEvent>(streams_);
  }

  std::unique_ptr<Recording> capture(const std::function<void()>& queue) override {
    return std::make_unique<NvidiaRecording>(streams_, queue);
  }

  std::unique_ptr<Communicator> join(const ReplicaGroup& group) override {
    return join_with_nccl(group, streams_.gpu(), streams_.use(Stream::kExchange));
  }

 private:
  static void launch(Launch call, cudaStream_t stream) {
    void* arguments = std::visit([](auto& kernel) -> void* { return &kernel; }, call.kernel);
    require(cudaLaunchKernel(kernel_entry(call.kernel.index(), call.packing),
                             dim3(static_cast<unsigned>(call.blocks)), dim3(kBlockThreads), &arguments, 0,
                             stream),
            "launch a kernel");
  }

  Memory allocate_with(cudaError_t (*take)(void**, size_t), cudaError_t (*give_back)(void*), int64_t bytes,
                       const char* where) {
    void* memory = nullptr;
    streams_.select();
    require(take(&memory, std::max<int64_t>(bytes, 1)),
            formatted("allocate {} {}", format_bytes(bytes), where));
    // Queued work may still use it.
    return {static_cast<std::byte*>(memory), [this, give_back](std::byte* address) {
              streams_.drain();
              give_back(address);
            }};
  }

  DeviceFacts facts_;
  Streams streams_;
  Libraries libraries_;
};

constexpr EngineModule kModule = {
    .libraries = [](const EngineConfig& /*config*/) { return library_versions(); },
    .make =
        [](const EngineConfig& config, ThreadPool& pool) {
          return make_cuda_engine(std::make_unique<NvidiaDevice>(config.gpu.value_or(0)), config, pool);
        }};

}  // namespace
}  // namespace cnnbench::engines::cuda

CNNBENCH_MODULE_ENTRY const void* cnnbench_module() { return &cnnbench::engines::cuda::kModule; }
