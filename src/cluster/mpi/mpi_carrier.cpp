#include <dlfcn.h>
#include <mpi.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/module.h"
#include "base/text.h"
#include "cluster/launcher.h"
#include "cluster/mesh.h"
#include "cluster/mpi/survey.h"

namespace cnnbench::cluster {
namespace {

constexpr int kHeartbeatTag = 100;  // a channel's number is its tag

// A transfer goes in pieces, the last of them short or empty. Counts then fit an int, a wrong size shows, and
// we can see it make progress.
constexpr size_t kPieceBytes = 1 << 20;
constexpr size_t kPiecesInFlight = 4;

// MPI moves bytes only while it is polled, and its own waits spin, which would take the core from the
// backward pass. So we sleep between polls, for a fraction of the time since anything last happened. Seconds:
constexpr double kSpinTime = 40e-6;
constexpr double kSleepPerQuietSecond = 1.0 / 16;
constexpr double kShortestSleep = 20e-6;
constexpr double kLongestSleep = 2e-3;
constexpr double kSleepWithoutTransfers = 20e-3;

// Those of the job, while its ranks are connected.
std::atomic<CarrierEvents*> events_on_abort = nullptr;

struct Piece {
  MPI_Request request = MPI_REQUEST_NULL;
  int bytes = 0;
};

struct ActiveTransfer {
  Transfer transfer;
  size_t posted = 0;  // pieces
  std::deque<Piece> pieces;
};

struct OutgoingHeartbeat {
  int peer = 0;
  std::string heartbeat;
  MPI_Request request = MPI_REQUEST_NULL;
};

// Its thread alone calls MPI, from MPI_Init on, so any level of thread support will do.
class MpiProgress {
 public:
  MpiProgress(int rank, int size, std::shared_ptr<CarrierEvents> events)
      : rank_(rank), size_(size), events_(std::move(events)) {}

  void run() {
    try {
      join_ranks();
      prctl(PR_SET_TIMERSLACK, 1000);  // nanoseconds; the default is longer than our shortest sleep
      events_on_abort = events_.get();
      if (pump()) {
        finalize();
      }
    } catch (const std::exception& error) {
      events_->broke(error.what());
    }
    events_on_abort = nullptr;
    const Lock lock(mutex_);
    ended_ = true;
    changed_.notify_all();
  }

  void start(const Transfer& transfer) {
    hand_over([&] { new_transfers_.push_back({transfer}); });
  }
  void notify(int peer, std::string heartbeat) {
    hand_over([&] { new_outbox_.push_back({peer, std::move(heartbeat)}); });
  }

  // True if the thread has ended.
  bool stop(bool in_good_order, double seconds) {
    hand_over([&] { order_ = in_good_order ? Order::kFinalize : Order::kAbandon; });
    Lock lock(mutex_);
    return changed_.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return ended_; });
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  enum class Order : uint8_t { kGoOn, kFinalize, kAbandon };

  template <typename Change>
  void hand_over(Change change) {
    Lock lock(mutex_);
    change();
    has_news_ = true;
    lock.unlock();
    changed_.notify_all();
  }

  void join_ranks() {
    events_->absent(rank_, formatted("all {} ranks to start MPI [{} does not say which are missing: look for "
                                     "those that do not print this]",
                                     size_, mpi_library_name()));
    int threads = 0;
    require_mpi(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &threads));
    require_mpi(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN));
    int rank = 0;
    int size = 0;
    require_mpi(MPI_Comm_rank(MPI_COMM_WORLD, &rank));
    require_mpi(MPI_Comm_size(MPI_COMM_WORLD, &size));
    if (rank != rank_ || size != size_) {
      throw RunError(formatted(
          "is one of {0} by the word of {1}, but {2}, which cnnbench was built with, makes it rank {3} of "
          "{4}. The two do not belong together. Start the ranks with 'cnnbench mpirun' or srun --mpi=pmix, "
          "or set "
          "CNNBENCH_MPI to the folder of the launcher's MPI, with its mpicc and headers.",
          size_, current_launch().launcher.empty() ? "its environment" : current_launch().launcher,
          mpi_library_name(), rank, size));
    }
    events_->ready(survey_ranks(MPI_COMM_WORLD, rank_, size_));
    for (int peer = 0; peer < size_; ++peer) {
      events_->arrived(peer);
    }
    await_heartbeat();
  }

  // True if MPI is to be finalized.
  bool pump() {
    for (Stopwatch quiet;;) {
      Lock lock(mutex_);
      if (const double seconds = quiet.seconds(); transfers_.empty() || seconds > kSpinTime) {
        const double sleep = transfers_.empty() && outbox_.empty()
                                 ? kSleepWithoutTransfers
                                 : std::clamp(seconds * kSleepPerQuietSecond, kShortestSleep, kLongestSleep);
        changed_.wait_for(lock, std::chrono::duration<double>(sleep), [&] { return has_news_; });
      }
      has_news_ = false;
      const Order order = order_;
      transfers_.splice(transfers_.end(), new_transfers_);
      std::list<OutgoingHeartbeat> outbox = std::exchange(new_outbox_, {});
      lock.unlock();

      pass_heartbeats(outbox);
      if (order != Order::kGoOn) {
        return order == Order::kFinalize;
      }
      bool moved = false;
      std::erase_if(transfers_, [&](ActiveTransfer& active) { return advance(active, moved); });
      if (moved) {
        quiet = {};
      }
    }
  }

  void await_heartbeat() {
    require_mpi(MPI_Irecv(inbox_, sizeof inbox_, MPI_BYTE, MPI_ANY_SOURCE, kHeartbeatTag, MPI_COMM_WORLD,
                          &inbox_request_));
  }

  static int bytes_in(const MPI_Status& status) {
    int count = 0;
    require_mpi(MPI_Get_count(&status, MPI_BYTE, &count));
    return count;
  }

  void pass_heartbeats(std::list<OutgoingHeartbeat>& fresh) {
    for (OutgoingHeartbeat& outgoing : fresh) {
      if (MPI_Isend(outgoing.heartbeat.data(), static_cast<int>(outgoing.heartbeat.size()), MPI_BYTE,
                    outgoing.peer, kHeartbeatTag, MPI_COMM_WORLD, &outgoing.request) != MPI_SUCCESS) {
        events_->lost(outgoing.peer);
      }
    }
    outbox_.splice(outbox_.end(), fresh);
    std::erase_if(outbox_, [](OutgoingHeartbeat& outgoing) {
      int done = 0;
      return MPI_Test(&outgoing.request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done != 0;
    });
    for (int came = 1; came != 0;) {
      MPI_Status status;
      require_mpi(MPI_Test(&inbox_request_, &came, &status));
      if (came != 0) {
        events_->heard(status.MPI_SOURCE, {inbox_, static_cast<size_t>(bytes_in(status))});
        await_heartbeat();
      }
    }
  }

  int post(const Transfer& transfer, size_t index, Piece& piece) {
    std::byte* data = transfer.bytes.data() + index * kPieceBytes;
    const auto tag = static_cast<int>(transfer.channel);
    switch (transfer.kind) {
      case Transfer::Kind::kSend:
        return MPI_Isend(data, piece.bytes, MPI_BYTE, transfer.peer, tag, MPI_COMM_WORLD, &piece.request);
      case Transfer::Kind::kReceive:
        return MPI_Irecv(data, piece.bytes, MPI_BYTE, transfer.peer, tag, MPI_COMM_WORLD, &piece.request);
      case Transfer::Kind::kAllReduce:
        break;
    }
    // Given MPI_IN_PLACE, Open MPI would send everything through one root, however many ranks there are.
    std::byte* addend = &addends_[index % kPiecesInFlight * kPieceBytes];
    std::copy_n(data, piece.bytes, addend);
    return MPI_Iallreduce(addend, data, piece.bytes / static_cast<int>(sizeof(float)), MPI_FLOAT, MPI_SUM,
                          MPI_COMM_WORLD, &piece.request);
  }

  // The pump goes on after a fault, so that the peers get to hear of it.
  void report_fault(const Transfer& transfer, int code) {
    int kind = MPI_SUCCESS;
    MPI_Error_class(code, &kind);
    if (kind == MPI_SUCCESS || kind == MPI_ERR_TRUNCATE) {
      events_->wrong_size(transfer);
    } else if (transfer.kind == Transfer::Kind::kAllReduce) {
      events_->broke(mpi_error_text(code));
    } else {
      events_->lost(transfer.peer);
    }
  }

  // True when nothing more can be done for it.
  bool advance(ActiveTransfer& active, bool& moved) {
    const Transfer& transfer = active.transfer;
    const bool receives = transfer.kind == Transfer::Kind::kReceive;
    while (true) {
      for (size_t begin = 0; active.pieces.size() < kPiecesInFlight &&
                             (begin = active.posted * kPieceBytes) <= transfer.bytes.size();
           ++active.posted) {
        active.pieces.push_back(
            {.bytes = static_cast<int>(std::min(kPieceBytes, transfer.bytes.size() - begin))});
        if (const int code = post(transfer, active.posted, active.pieces.back()); code != MPI_SUCCESS) {
          report_fault(transfer, code);
          return true;
        }
        moved = true;
      }
      if (active.pieces.empty()) {
        events_->finished(transfer.id);
        return true;
      }
      int done = 0;
      MPI_Status status;
      const int code = MPI_Test(&active.pieces.front().request, &done, &status);
      if (code != MPI_SUCCESS || (done != 0 && receives && bytes_in(status) != active.pieces.front().bytes)) {
        report_fault(transfer, code);
        return true;
      }
      if (done == 0) {
        return false;
      }
      active.pieces.pop_front();
      events_->bytes_came(receives ? transfer.peer : rank_);
      moved = true;
    }
  }

  void finalize() {
    for (OutgoingHeartbeat& outgoing : outbox_) {
      MPI_Wait(&outgoing.request, MPI_STATUS_IGNORE);
    }
    MPI_Cancel(&inbox_request_);
    MPI_Wait(&inbox_request_, MPI_STATUS_IGNORE);
    MPI_Finalize();
  }

  const int rank_;
  const int size_;
  const std::shared_ptr<CarrierEvents> events_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::list<ActiveTransfer> new_transfers_;
  std::list<OutgoingHeartbeat> new_outbox_;
  Order order_ = Order::kGoOn;
  bool has_news_ = false;
  bool ended_ = false;

  // The thread's own.
  std::list<ActiveTransfer> transfers_;
  std::list<OutgoingHeartbeat> outbox_;
  std::vector<std::byte> addends_ = std::vector<std::byte>(kPiecesInFlight * kPieceBytes);
  char inbox_[kLargestHeartbeat] = {};
  MPI_Request inbox_request_ = MPI_REQUEST_NULL;
};

class MpiCarrier final : public Carrier {
 public:
  explicit MpiCarrier(const std::shared_ptr<MpiProgress>& pump)
      : pump_(pump), thread_([pump] { pump->run(); }) {}

  void start(const Transfer& transfer) override { pump_->start(transfer); }
  void notify(int peer, std::string heartbeat) override { pump_->notify(peer, std::move(heartbeat)); }

  // MPI_Finalize waits for every rank, so after a failure we leave without it. The launcher then ends the
  // rest.
  void stop(bool in_good_order, double seconds) override {
    const bool ended = pump_->stop(in_good_order, seconds);
    ended ? thread_.join() : thread_.detach();
    if (!ended || !in_good_order) {
      skip_exit_handlers();
    }
  }

 private:
  std::shared_ptr<MpiProgress> pump_;
  std::thread thread_;
};

std::unique_ptr<Carrier> make_mpi_carrier(const std::vector<Member>& members, int rank,
                                          const std::string& /*token*/,
                                          std::shared_ptr<CarrierEvents> events) {
  return std::make_unique<MpiCarrier>(
      std::make_shared<MpiProgress>(rank, static_cast<int>(members.size()), std::move(events)));
}

#ifdef OPEN_MPI
constexpr bool kIsOpenMpi = true;
#else
constexpr bool kIsOpenMpi = false;
#endif

}  // namespace
}  // namespace cnnbench::cluster

// When a peer's socket closes, Open MPI calls this function of PMIx and then _exit(), whatever the error
// handler is. The loader finds this definition before PMIx's own. It keeps the calling thread for good, so
// that the others can save the training and leave.
// NOLINTNEXTLINE(readability-identifier-naming)
CNNBENCH_MODULE_ENTRY int PMIx_Abort(int status, const char* message, void* processes, size_t count) {
  cnnbench::cluster::CarrierEvents* events = cnnbench::cluster::events_on_abort;
  if (events == nullptr) {
    const auto original = reinterpret_cast<decltype(&PMIx_Abort)>(dlsym(RTLD_NEXT, "PMIx_Abort"));
    return original == nullptr ? -1 : original(status, message, processes, count);
  }
  events->broke(cnnbench::formatted("has lost another rank or its launcher, and MPI has given up{}{}.",
                                    message == nullptr ? "" : ": ", message == nullptr ? "" : message));
  for (;;) {
    pause();
  }
}

CNNBENCH_MODULE_ENTRY const void* cnnbench_module() {
  static constexpr cnnbench::cluster::CarrierModule kModule{.make = cnnbench::cluster::make_mpi_carrier,
                                                            .mpirun = CNNBENCH_MPIRUN,
                                                            .is_open_mpi = cnnbench::cluster::kIsOpenMpi};
  return &kModule;
}
