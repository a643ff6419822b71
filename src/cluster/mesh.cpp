#include "cluster/mesh.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <list>
#include <mutex>
#include <optional>
#include <stdexcept>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/text.h"
#include "cluster/heartbeat.h"

namespace cnnbench::cluster {

void skip_exit_handlers() {
  // The last to be registered runs first.
  on_exit(
      [](int status, void*) {
        std::fflush(nullptr);
        _exit(status);
      },
      nullptr);
}

namespace {

using MeshLock = std::unique_lock<std::mutex>;

constexpr std::chrono::milliseconds kMeshTick(25);

// It outlives the mesh if a carrier's thread is stuck in its library.
struct MeshState final : CarrierEvents {
  MeshState(std::vector<std::string> names, int own_rank, Deadlines deadlines)
      : detector(std::move(names), own_rank, deadlines), rank(own_rank) {}

  void ready(CarrierFacts given) override {
    const MeshLock lock(mutex);
    facts = std::move(given);
    detector.ready(facts.names);
    for_callers.notify_all();
  }
  void arrived(int peer) override {
    const MeshLock lock(mutex);
    detector.arrived(peer);
    for_callers.notify_all();
  }
  void absent(int peer, std::string reason) override {
    const MeshLock lock(mutex);
    detector.absent(peer, std::move(reason));
  }
  void heard(int peer, std::string_view heartbeat) override {
    const MeshLock lock(mutex);
    detector.heard(peer, heartbeat);
    for_watcher.notify_one();
  }
  void bytes_came(int peer) override {
    const MeshLock lock(mutex);
    detector.bytes_came(peer);
  }
  void finished(uint64_t transfer) override {
    MeshLock lock(mutex);
    detector.finish(transfer);
    lock.unlock();
    for_callers.notify_all();
  }
  void lost(int peer) override {
    const MeshLock lock(mutex);
    detector.lost(peer);
  }
  void wrong_size(const Transfer& receive) override {
    const MeshLock lock(mutex);
    detector.fail(
        formatted("{} sent a message of another size than the {} bytes that {} expected. Give both the "
                  "same flags and the same version of cnnbench.",
                  detector.name(receive.peer), receive.bytes.size(), detector.name(rank)));
  }
  void broke(std::string reason) override {
    const MeshLock lock(mutex);
    detector.fail(detector.name(rank) + " " + reason);
  }

  std::mutex mutex;
  std::condition_variable for_callers;
  std::condition_variable for_watcher;
  FailureDetector detector;
  int rank;
  CarrierFacts facts;
  bool joined = false;
  bool failed_here = false;
  // Calls throw only now, when the peers have been told and the carrier has let go of the callers' bytes.
  bool left = false;
  std::vector<int> survivors;
  // The bytes of a handover, which the carrier may use until it has stopped.
  std::list<std::vector<std::byte>> handover_bytes;
};

// The watcher's thread uses it between the failure and the end of the carrier.
class MeshSurvivors final : public Survivors {
 public:
  MeshSurvivors(MeshState& state, Carrier& carrier, double silence_seconds)
      : state_(state), carrier_(carrier), silence_seconds_(silence_seconds) {}

  const std::vector<int>& ranks() const override { return state_.survivors; }
  bool send(int to, std::vector<std::byte> bytes) override {
    return move(Transfer::Kind::kSend, to, std::move(bytes)).has_value();
  }
  std::optional<std::vector<std::byte>> receive(int from, size_t bytes) override {
    return move(Transfer::Kind::kReceive, from, std::vector<std::byte>(bytes));
  }

 private:
  std::optional<std::vector<std::byte>> move(Transfer::Kind kind, int peer, std::vector<std::byte> bytes) {
    if (!std::ranges::binary_search(state_.survivors, peer)) {
      return std::nullopt;
    }
    Transfer transfer{kind, peer, Channel::kControl, state_.handover_bytes.emplace_back(std::move(bytes))};
    MeshLock lock(state_.mutex);
    transfer.id = state_.detector.begin(transfer);
    lock.unlock();
    carrier_.start(transfer);
    lock.lock();
    Stopwatch quiet;
    for (uint64_t moves = state_.detector.moves(); state_.detector.is_pending(transfer.id);) {
      if (std::exchange(moves, state_.detector.moves()) != state_.detector.moves()) {
        quiet = {};
      }
      if (state_.detector.is_lost(peer) || quiet.seconds() > silence_seconds_) {
        return std::nullopt;
      }
      state_.for_callers.wait_for(lock, kMeshTick);
    }
    bytes = std::move(state_.handover_bytes.back());
    state_.handover_bytes.pop_back();
    return bytes;
  }

  MeshState& state_;
  Carrier& carrier_;
  double silence_seconds_;
};

class Mesh final : public Transport {
 public:
  Mesh(const CarrierModule& module, const std::vector<Member>& members, int rank, JoinOptions options)
      : options_(std::move(options)),
        size_(static_cast<int>(members.size())),
        state_(std::make_shared<MeshState>(names_of(members), rank, options_.deadlines)),
        carrier_(module.make(members, rank, options_.token, state_)),
        watcher_([this] { watch_until_the_end(); }) {}

  ~Mesh() override { fail("it stopped before the end of the job."); }

  void wait_for_members() {
    MeshLock lock(state_->mutex);
    const auto settled = [&] {
      return state_->left || (state_->detector.has_formed() && !state_->detector.is_ending());
    };
    for (std::chrono::seconds pause(5); !state_->for_callers.wait_for(lock, pause, settled);
         pause = std::chrono::seconds(60)) {
      if (options_.on_wait && !state_->detector.is_ending()) {
        const std::string missing = state_->detector.who_is_missing();
        lock.unlock();
        options_.on_wait(formatted("waiting for {}, for up to {:g} s in all (--startup_timeout_secs).",
                                   missing, options_.deadlines.start));
        lock.lock();
      }
    }
    throw_if_failed();
    state_->joined = true;
  }

  int rank() const override { return state_->rank; }
  int size() const override { return size_; }
  std::string name(int rank) const override { return state_->detector.name(rank); }
  std::string description() const override { return state_->facts.description; }
  std::string native_all_reduce_name() const override { return state_->facts.all_reduce_name; }

  void send(int to, Channel channel, std::span<const std::byte> bytes) override {
    complete({sending(to, channel, bytes)});
  }
  void receive(int from, Channel channel, std::span<std::byte> bytes) override {
    complete({{Transfer::Kind::kReceive, other(from), channel, bytes}});
  }
  void exchange(int to, std::span<const std::byte> sent, int from, std::span<std::byte> received,
                Channel channel) override {
    complete({{Transfer::Kind::kReceive, other(from), channel, received}, sending(to, channel, sent)});
  }
  void native_all_reduce(std::span<float> values) override {
    complete({{Transfer::Kind::kAllReduce, rank(), Channel::kGradients, std::as_writable_bytes(values)}});
  }

  void check() const override {
    const MeshLock lock(state_->mutex);
    throw_if_failed();
  }

  void fail(const std::string& reason) override {
    MeshLock lock(state_->mutex);
    if (!state_->detector.is_ending()) {
      state_->failed_here = true;
      state_->detector.fail(name(rank()) + " failed: " + reason);
    }
    wait_until_left(lock);
  }

  void set_handover(std::function<void(Survivors&)> handover) override {
    const std::scoped_lock lock(handover_mutex_);
    handover_ = std::move(handover);
  }

  std::vector<int> survivors() const override {
    const MeshLock lock(state_->mutex);
    return state_->survivors;
  }

  void stand_by() override {
    const MeshLock lock(state_->mutex);
    state_->detector.stand_by();
  }

  void close() override {
    MeshLock lock(state_->mutex);
    state_->detector.close();
    wait_until_left(lock);
    throw_if_failed();
  }

 private:
  static std::vector<std::string> names_of(const std::vector<Member>& members) {
    std::vector<std::string> names;
    names.reserve(members.size());
    for (const Member& member : members) {
      names.push_back(member.address.empty() ? member.name : member.name + " (" + member.address + ")");
    }
    return names;
  }

  int other(int peer) const {
    if (peer < 0 || peer >= size_ || peer == rank()) {
      throw std::logic_error(formatted("rank {} of {} has no peer {}", rank(), size_, peer));
    }
    return peer;
  }

  Transfer sending(int to, Channel channel, std::span<const std::byte> bytes) const {
    return {Transfer::Kind::kSend, other(to), channel, {const_cast<std::byte*>(bytes.data()), bytes.size()}};
  }

  void throw_if_failed() const {
    if (state_->left && !state_->detector.failure().empty()) {
      throw RunError(state_->detector.failure());
    }
  }

  void wait_until_left(MeshLock& lock) {
    state_->for_watcher.notify_one();
    state_->for_callers.wait(lock, [&] { return state_->left; });
  }

  void complete(std::vector<Transfer> transfers) {
    MeshLock lock(state_->mutex);
    if (!state_->detector.failure().empty()) {  // the state that survivors hand over must not move on
      wait_until_left(lock);
      throw_if_failed();
    }
    for (Transfer& transfer : transfers) {
      transfer.id = state_->detector.begin(transfer);
    }
    lock.unlock();
    for (const Transfer& transfer : transfers) {
      carrier_->start(transfer);
    }
    lock.lock();
    const auto is_pending = [&](const Transfer& transfer) {
      return state_->detector.is_pending(transfer.id);
    };
    state_->for_callers.wait(lock,
                             [&] { return state_->left || std::ranges::none_of(transfers, is_pending); });
    throw_if_failed();
    if (std::ranges::any_of(transfers, is_pending)) {
      throw std::logic_error("a transport was used after close()");
    }
  }

  void hand_over() {
    const std::scoped_lock lock(handover_mutex_);
    MeshSurvivors survivors(*state_, *carrier_, options_.deadlines.silence);
    try {
      if (handover_) {
        handover_(survivors);
      }
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
      // The other end sees this member leave, and goes without. The group's first failure is the one to
      // report.
    }
  }

  void watch_until_the_end() {
    // Time in which this process itself stood still, as when a whole job is suspended, counts against nobody.
    constexpr double kLongestTick = 0.5;
    MeshLock lock(state_->mutex);
    for (Stopwatch tick;; state_->for_watcher.wait_for(lock, kMeshTick)) {
      auto heartbeats = state_->detector.advance(std::min(std::exchange(tick, {}).seconds(), kLongestTick));
      const bool may_leave = state_->detector.may_leave();
      lock.unlock();
      for (auto& [peer, heartbeat] : heartbeats) {
        carrier_->notify(peer, std::move(heartbeat));
      }
      lock.lock();
      if (may_leave) {
        break;
      }
    }
    const std::string failure = state_->detector.failure();
    state_->survivors = state_->detector.survivors();
    lock.unlock();
    if (!failure.empty()) {
      hand_over();
    }
    carrier_->stop(failure.empty(), failure.empty() ? std::max(options_.deadlines.silence, 5.0) : 1);
    lock.lock();
    state_->left = true;
    const bool report = !failure.empty() && state_->joined && !state_->failed_here && options_.on_failure;
    lock.unlock();
    state_->for_callers.notify_all();
    if (report) {
      options_.on_failure(failure);
    }
  }

  JoinOptions options_;
  int size_;
  std::shared_ptr<MeshState> state_;
  std::unique_ptr<Carrier> carrier_;
  std::mutex handover_mutex_;
  std::function<void(Survivors&)> handover_;
  std::jthread watcher_;
};

}  // namespace

std::unique_ptr<Transport> join_mesh(const CarrierModule& module, const std::vector<Member>& members,
                                     int rank, const JoinOptions& options) {
  auto mesh = std::make_unique<Mesh>(module, members, rank, options);
  mesh->wait_for_members();
  return mesh;
}

}  // namespace cnnbench::cluster
