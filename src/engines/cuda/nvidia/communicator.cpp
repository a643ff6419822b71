#include "engines/cuda/nvidia/communicator.h"

#include <nccl.h>

#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "engines/cuda/nvidia/status.h"

namespace cnnbench::engines::cuda {
namespace {

// It does not block, so that no call waits for ever on a peer that is lost. A call may then return before it
// has queued its work, and nothing else may be queued or called until it has.
class NcclCommunicator final : public Communicator {
 public:
  NcclCommunicator(const ReplicaGroup& group, int gpu, cudaStream_t stream)
      : check_peers_(group.check), gpu_(gpu), stream_(stream) {
    require(cudaSetDevice(gpu), "select a GPU");
    ncclUniqueId id = {};
    if (group.rank == 0) {
      expect_progress(ncclGetUniqueId(&id));
    }
    group.broadcast(std::as_writable_bytes(std::span(&id, 1)));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    ncclComm_t handle = nullptr;
    const ncclResult_t status = ncclCommInitRankConfig(&handle, group.size, id, group.rank, &config);
    handle_.reset(handle);
    complete(status);
  }

  ~NcclCommunicator() override { cudaSetDevice(gpu_); }

  std::string description() const override { return "NCCL " + nccl_version(); }

  void all_reduce(std::byte* data, int64_t elements, Precision type) override {
    const ncclDataType_t wire = type == Precision::kFp32   ? ncclFloat32
                                : type == Precision::kBf16 ? ncclBfloat16
                                                           : ncclFloat16;
    require(cudaSetDevice(gpu_), "select a GPU");
    complete(ncclAllReduce(data, data, elements, wire, ncclSum, handle_.get(), stream_));
  }

  void check() override {
    check_peers();
    expect_progress(state());
  }

 private:
  void check_peers() const {
    if (check_peers_) {
      check_peers_();
    }
  }

  ncclResult_t state() const {
    ncclResult_t state = ncclSuccess;
    expect_progress(ncclCommGetAsyncError(handle_.get(), &state));
    return state;
  }

  void expect_progress(ncclResult_t status) const {
    if (status != ncclSuccess && status != ncclInProgress) {
      throw RunError(formatted(
          "NCCL failed on GPU {}: {} ({}). Each replica needs a GPU of its own, and the machines a network "
          "between them; NCCL_DEBUG=WARN in the environment shows more.",
          gpu_, ncclGetErrorString(status), ncclGetLastError(handle_.get())));
    }
  }

  void complete(ncclResult_t status) const {
    constexpr double kSecondsBetweenChecks = 0.01;
    expect_progress(status);
    for (Stopwatch unchecked; (status = state()) == ncclInProgress; std::this_thread::yield()) {
      if (unchecked.seconds() > kSecondsBetweenChecks) {
        check_peers();
        unchecked = {};
      }
    }
    expect_progress(status);
  }

  std::function<void()> check_peers_;
  int gpu_;
  cudaStream_t stream_;
  // Aborted even after a good run, when every sum has been waited for: ncclCommDestroy() may wait for peers.
  Owned<ncclComm_t, ncclCommAbort> handle_;
};

}  // namespace

std::string nccl_version() {
  int version = 0;
  ncclGetVersion(&version);
  return formatted("{}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

std::unique_ptr<Communicator> join_with_nccl(const ReplicaGroup& group, int gpu, cudaStream_t stream) {
  return std::make_unique<NcclCommunicator>(group, gpu, stream);
}

}  // namespace cnnbench::engines::cuda
