#include <algorithm>
#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <new>
#include <optional>
#include <set>
#include <stdexcept>
#include <thread>

#include "base/error.h"
#include "engines/cuda/stand_in/stand_in.h"

namespace cnnbench::engines::cuda {
namespace {

// The streams. A piece of work returns false while it has to wait.
class Queues {
 public:
  struct Point {
    Stream stream = Stream::kCompute;
    size_t work = 0;  // how much of the stream's lies before it
  };

  std::optional<std::vector<Call>> captured;

  void forbid_in_capture() const {
    if (captured) {
      throw std::logic_error("a capture may only run calls in the compute stream");
    }
  }
  void add(Stream stream, std::function<bool()> work) {
    forbid_in_capture();
    queue(stream).waiting.push_back(std::move(work));
  }
  void add_call(Stream stream, const Call& call) {
    add(stream, [this, call] {
      std::visit(
          [&](const auto& kind) {
            run_on_host(kind);
            if constexpr (requires { kind.algorithm; }) {
              seconds += 1e-5 * (1 + kind.algorithm.number);
            }
          },
          call);
      seconds += 1e-6;
      return true;
    });
  }
  Point end_of(Stream stream) { return {stream, queue(stream).done + queue(stream).waiting.size()}; }

  // Does only what that point needs.
  bool advance(Point point) {
    forbid_in_capture();
    for (Queue& own = queue(point.stream); own.done < point.work; ++own.done) {
      const std::function<bool()> work = std::move(own.waiting.front());
      own.waiting.front() = [] { return true; };  // in case it throws
      if (!work()) {
        own.waiting.front() = work;
        return false;
      }
      own.waiting.pop_front();
    }
    return true;
  }
  void wait(Point point) {
    while (!advance(point)) {
      std::this_thread::yield();
    }
  }

  double seconds = 0;

 private:
  struct Queue {
    std::deque<std::function<bool()>> waiting;
    size_t done = 0;
  };

  Queue& queue(Stream stream) { return queues_.at(static_cast<size_t>(stream)); }

  std::array<Queue, kStreams> queues_;
};

class HostEvent final : public Event {
 public:
  explicit HostEvent(Queues& queues) : queues_(queues) {}

  void record(Stream stream) override {
    time_ = std::make_shared<std::optional<double>>();
    queues_.add(stream, [&queues = queues_, time = time_] { return (*time = queues.seconds).has_value(); });
    point_ = queues_.end_of(stream);
  }
  void hold_back(Stream stream) override {
    queues_.add(stream, [&queues = queues_, point = point_] { return queues.advance(point); });
  }
  bool reached() override { return queues_.advance(point_); }
  void wait() override { queues_.wait(point_); }
  double seconds_since(Event& earlier) override {
    return time_->value() - dynamic_cast<HostEvent&>(earlier).time_->value();
  }

 private:
  Queues& queues_;
  Queues::Point point_;
  std::shared_ptr<std::optional<double>> time_ = std::make_shared<std::optional<double>>();
};

class HostRecording final : public Recording {
 public:
  HostRecording(Queues& queues, std::vector<Call> calls) : queues_(queues), calls_(std::move(calls)) {}

  void replay() override {
    for (const Call& call : calls_) {
      queues_.add_call(Stream::kCompute, call);
    }
  }

 private:
  Queues& queues_;
  std::vector<Call> calls_;
};

// Joins the threads of one process.
class HostCommunicator final : public Communicator {
 public:
  HostCommunicator(Queues& queues, ReplicaGroup group) : queues_(queues), group_(std::move(group)) {
    if (group_.rank == 0) {
      const std::scoped_lock lock(mutex());
      number_ = ++communicators();
    }
    group_.broadcast(std::as_writable_bytes(std::span(&number_, 1)));
  }
  ~HostCommunicator() override { *aborted_ = true; }

  std::string description() const override { return "sums among stand-ins"; }
  void check() override { group_.check(); }

  void all_reduce(std::byte* data, int64_t elements, Precision type) override {
    const Rows rows{.data = data, .type = type};
    queues_.add(Stream::kExchange, [rows, elements, aborted = aborted_, rank = group_.rank,
                                    size = group_.size, key = std::pair(number_, sums_++)] {
      const std::scoped_lock lock(mutex());
      Meeting& meeting = meetings()[key];
      for (std::vector<float>& own = meeting.shares[rank]; std::ssize(own) < elements;) {
        own.push_back(rows.get(0, std::ssize(own)));
      }
      if (std::ssize(meeting.shares) < size) {
        return *aborted;
      }
      for (int64_t i = 0; i < elements; ++i) {
        rows.set(0, i, 0);
        for (const auto& [other, share] : meeting.shares) {
          rows.set(0, i, rows.get(0, i) + share.at(i));
        }
      }
      if (++meeting.served == size) {
        meetings().erase(key);
      }
      return true;
    });
  }

 private:
  struct Meeting {
    std::map<int, std::vector<float>> shares;
    int served = 0;
  };
  using Meetings = std::map<std::pair<int, int>, Meeting>;

  template <typename Value>
  static Value& global() {
    static Value value;
    return value;
  }
  static std::mutex& mutex() { return global<std::mutex>(); }
  static int& communicators() { return global<int>(); }
  static Meetings& meetings() { return global<Meetings>(); }

  Queues& queues_;
  ReplicaGroup group_;
  int number_ = 0;
  int sums_ = 0;
  std::shared_ptr<bool> aborted_ = std::make_shared<bool>(false);
};

class StandIn final : public Device {
 public:
  explicit StandIn(const StandInOptions& options)
      : facts_(options.facts), free_bytes_(options.memory_bytes), faulty_(options.has_faulty_algorithm) {}

  const DeviceFacts& facts() const override { return facts_; }
  int64_t free_bytes() override { return free_bytes_; }

  Memory allocate(int64_t bytes) override {
    if (bytes > free_bytes_) {
      throw RunError("the stand-in is out of memory.");
    }
    Memory memory = take(bytes, bytes);
    std::fill_n(memory.get(), bytes, std::byte{0xFF});
    return memory;
  }
  Memory allocate_pinned(int64_t bytes) override { return take(bytes, 0); }

  std::vector<Algorithm> algorithms(const Problem& problem, int64_t most_workspace_bytes) override {
    std::vector<Algorithm> all = stand_in_algorithms(problem);
    std::erase_if(all, [&](const Algorithm& each) { return each.workspace_bytes > most_workspace_bytes; });
    return all;
  }

  void prime(const Call& call) override { primed_.insert(identity(call)); }

  void run(const Call& call, Stream stream) override {
    if (queues_.captured && stream == Stream::kCompute && primed_.contains(identity(call))) {
      queues_.captured->push_back(call);
    } else {
      queues_.add_call(stream, faulty_ ? with_fault(call) : call);
      prime(call);
    }
  }

  void clear(std::byte* memory, int64_t bytes, Stream stream) override {
    require_allocated(memory, bytes);
    queues_.add(stream, [=] { return std::fill_n(memory, bytes, std::byte{}) != nullptr; });
  }

  void copy(std::byte* to, const std::byte* from, int64_t bytes, Stream stream) override {
    require_allocated(to, bytes);
    require_allocated(from, bytes);
    queues_.add(stream, [=] { return std::copy_n(from, bytes, to) != nullptr; });
  }

  std::unique_ptr<Event> make_event() override { return std::make_unique<HostEvent>(queues_); }

  std::unique_ptr<Recording> capture(const std::function<void()>& queue) override {
    queues_.captured.emplace();
    queue();
    return std::make_unique<HostRecording>(queues_, *std::exchange(queues_.captured, std::nullopt));
  }

  std::unique_ptr<Communicator> join(const ReplicaGroup& group) override {
    return std::make_unique<HostCommunicator>(queues_, group);
  }

 private:
  static constexpr std::align_val_t kAlignment{256};

  static std::string identity(const Call& call) {
    return std::visit(
        [](const auto& kind) -> std::string {
          if constexpr (requires { kind.problem; }) {
            return describe(kind.problem) + std::to_string(kind.algorithm.number);
          } else {
            return "";
          }
        },
        call);
  }

  static Call with_fault(Call call) {
    if (auto* conv = std::get_if<ConvCall>(&call); conv != nullptr && conv->algorithm.number == 0) {
      --conv->problem.batch;
    }
    return call;
  }

  Memory take(int64_t bytes, int64_t device_bytes) {
    queues_.forbid_in_capture();
    auto* memory = static_cast<std::byte*>(operator new(bytes, kAlignment));
    sizes_[memory] = bytes;
    free_bytes_ -= device_bytes;
    return {memory, [this, device_bytes](std::byte* address) {
              queues_.captured.reset();
              for (const Stream stream : {Stream::kCompute, Stream::kTransfer, Stream::kExchange}) {
                queues_.wait(queues_.end_of(stream));
              }
              sizes_.erase(address);
              free_bytes_ += device_bytes;
              operator delete(address, kAlignment);
            }};
  }

  void require_allocated(const std::byte* memory, int64_t bytes) const {
    const auto next = sizes_.upper_bound(memory);
    if (next == sizes_.begin() || memory + bytes > std::prev(next)->first + std::prev(next)->second) {
      throw std::logic_error("a copy must be within memory that is on the device or pinned");
    }
  }

  DeviceFacts facts_;
  int64_t free_bytes_;
  bool faulty_;
  Queues queues_;
  std::map<const std::byte*, int64_t> sizes_;
  std::set<std::string> primed_ = {""};  // our own kernels need no priming
};

}  // namespace

std::unique_ptr<Device> make_stand_in(const StandInOptions& options) {
  return std::make_unique<StandIn>(options);
}

}  // namespace cnnbench::engines::cuda
