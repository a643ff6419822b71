#include <grpcpp/grpcpp.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <random>
#include <thread>

#include "base/clock.h"
#include "base/module.h"
#include "cluster/carrier.h"
#include "cluster/greeting.h"
#include "cluster/grpc/endpoints.h"
#include "cluster/grpc/lane.h"
#include "cluster/notice.h"

#ifdef __SANITIZE_THREAD__
// Abseil's headers then expect this from a library that was built with the sanitizer too. Otherwise it is
// empty.
void absl::Mutex::Dtor() {}
#endif

namespace cnnbench {
namespace {

using namespace std::chrono_literals;

constexpr const char* kMethod = "/cnnbench.Peer/Lane";
constexpr const char* kGreetingKey = "cnnbench-greeting";
constexpr const char* kWelcomeKey = "cnnbench-welcome";
constexpr auto kRefused = grpc::StatusCode::FAILED_PRECONDITION;
constexpr int kNoticeLane = kLanesPerPeer - 1;
constexpr double kLongestAttempt = 20;  // seconds

struct Link {
  std::array<std::shared_ptr<Lane>, kLanesPerPeer> lanes;
  uint64_t attempt = 0;
  Stopwatch since_call;
  size_t calls = 0;
  bool connected = false;

  void drop_lanes() {
    for (std::shared_ptr<Lane>& lane : lanes) {
      if (lane) {
        std::exchange(lane, nullptr)->cancel();
      }
    }
  }
};

// One thread listens, calls the peers and in the end takes everything down. Another runs the completions.
class Switchboard {
 public:
  Switchboard(std::vector<Member> members, int rank, std::shared_ptr<CarrierEvents> events)
      : members_(std::move(members)), rank_(rank), events_(std::move(events)), links_(members_.size()) {}

  void run() {
    std::jthread completions;
    try {
      if (listen()) {
        completions = std::jthread([this] { run_completions(); });
        events_->ready({.description = "gRPC " + grpc::Version() + " (TCP)"});
        call_peers();
      }
    } catch (const std::exception& error) {
      events_->broke(error.what());
    }
    take_down();
    completions = {};
    const Lock lock(mutex_);
    links_.clear();
    listener_.server.reset();
    taken_down_ = true;
    changed_.notify_all();
  }

  template <typename Use>
  void with_lane(int peer, int lane, Use use) {
    const Lock lock(mutex_);
    if (!stopped_ && links_[peer].connected) {
      use(*links_[peer].lanes[lane]);
    }
  }

  // False if gRPC is still at it.
  bool stop(double seconds) {
    Lock lock(mutex_);
    const auto has_said_all = [](const Link& link) {
      return !link.connected || !link.lanes[kNoticeLane]->is_writing();
    };
    for (const Stopwatch waited; waited.seconds() < 0.1 && !std::ranges::all_of(links_, has_said_all);) {
      changed_.wait_for(lock, 1ms);
    }
    stopped_ = true;
    changed_.notify_all();
    return changed_.wait_for(lock, std::chrono::duration<double>(seconds), [&] { return taken_down_; });
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  Address address_of(int rank) const { return parse_address(members_[rank].address).value_or(Address()); }
  grpc::CompletionQueue& queue() { return listener_.queue ? *listener_.queue : own_queue_; }

  // False once the carrier has been stopped.
  bool pause(std::chrono::milliseconds time) {
    Lock lock(mutex_);
    return !changed_.wait_for(lock, time, [&] { return stopped_; });
  }

  bool listen() {
    if (members_[rank_].address.empty()) {
      return true;
    }
    // Kubernetes publishes a pod's name only some time after it has started.
    Resolution own;
    while ((own = resolve(address_of(rank_))).numeric.empty()) {
      events_->absent(rank_,
                      formatted("its own name, {}, to resolve [{}]", address_of(rank_).host, own.error));
      if (!pause(500ms)) {
        return false;
      }
    }
    listen_on(own.numeric, listener_);
    if (const std::string& host = own.numeric.front().host;
        host.starts_with("127.") && host != address_of(rank_).host && address_of(rank_).host != "localhost") {
      for (int peer = rank_ + 1; peer < std::ssize(members_); ++peer) {
        events_->absent(peer, formatted("{} is {} here, which other machines cannot reach",
                                        address_of(rank_).host, host));
      }
    }
    const Lock lock(mutex_);
    await_caller();
    return true;
  }

  void run_completions() {
    void* tag = nullptr;
    for (bool ok = false; queue().Next(&tag, &ok);) {
      const std::unique_ptr<Completion> completion(static_cast<Completion*>(tag));
      const Lock lock(mutex_);
      if (!stopped_) {
        (*completion)(ok);
      }
    }
  }

  void take_down() {
    Lock lock(mutex_);
    changed_.wait(lock, [&] { return stopped_; });
    std::ranges::for_each(links_, &Link::drop_lanes);
    lock.unlock();
    if (listener_.server) {
      listener_.server->Shutdown(std::chrono::system_clock::now());
    }
    queue().Shutdown();
  }

  void welcomed(int peer, Lane& lane) {
    Link& link = links_[peer];
    lane.welcomed = true;
    if (!link.connected &&
        std::ranges::all_of(link.lanes, [](const auto& each) { return each && each->welcomed; })) {
      link.connected = true;
      events_->arrived(peer);
      for (int index = 0; index < kLanesPerPeer; ++index) {
        link.lanes[index]->open(*events_, peer, index == kNoticeLane);
      }
    }
  }

  void await_caller() {
    const auto lane = std::make_shared<Lane>();
    listener_.service.RequestCall(&lane->answer_context, &lane->answer, &queue(), listener_.queue.get(),
                                  when_done([this, lane](bool ok) {
                                    await_caller();
                                    if (ok) {
                                      answer(lane);
                                    }
                                  }));
  }

  // Whoever is turned away here leaves the job as it was.
  void answer(const std::shared_ptr<Lane>& lane) {
    const auto& metadata = lane->answer_context.client_metadata();
    const auto text = metadata.find(kGreetingKey);
    if (lane->answer_context.method() != kMethod || text == metadata.end()) {
      lane->answer.Finish({grpc::StatusCode::UNIMPLEMENTED, ""}, when_done([lane](bool) {}));
      return;
    }
    GreetingCheck check = check_greeting({text->second.data(), text->second.size()}, members_, rank_);
    const int peer = check.greeting.caller;
    if (check.refusal.empty() && links_[peer].connected) {
      check.refusal = "another process has already joined as " + members_[peer].name;
    }
    if (!check.refusal.empty()) {
      if (peer >= 0) {
        events_->absent(peer, "a caller was turned away, because " + check.refusal);
      }
      lane->answer.Finish({kRefused, check.refusal}, when_done([lane](bool) {}));
      return;
    }
    Link& link = links_[peer];
    if (std::exchange(link.attempt, check.greeting.attempt) != check.greeting.attempt ||
        link.lanes[check.greeting.lane]) {
      link.drop_lanes();
    }
    link.lanes[check.greeting.lane] = lane;
    // All or none, so that of two processes that claim one rank, only one believes that it has joined.
    if (std::ranges::all_of(link.lanes, [](const auto& each) { return each != nullptr; })) {
      for (const std::shared_ptr<Lane>& each : link.lanes) {
        each->answer_context.AddInitialMetadata(kWelcomeKey, "1");
        each->answer.SendInitialMetadata(when_done([each](bool) {}));
        welcomed(peer, *each);
      }
    }
  }

  void call_peers() {
    for (auto gap = 20ms; pause(0ms); gap = std::min(gap + gap / 4, 1000ms)) {
      bool all_connected = true;
      for (int peer = 0; peer < std::ssize(members_); ++peer) {
        if (calls(members_, rank_, peer) && !is_connected_or_called(peer)) {
          all_connected = false;
        }
      }
      if (all_connected) {
        return;
      }
      pause(gap);
    }
  }

  // True if it is connected. If not, a call is now under way, or the peer's name does not resolve.
  bool is_connected_or_called(int peer) {
    Lock lock(mutex_);
    Link& link = links_[peer];
    if (link.connected || stopped_) {
      return true;
    }
    if (link.lanes.front() && link.since_call.seconds() < kLongestAttempt) {
      return false;
    }
    link.drop_lanes();
    lock.unlock();
    const Resolution resolution = resolve(address_of(peer));
    if (resolution.numeric.empty()) {
      events_->absent(peer, "its name does not resolve: " + resolution.error);
      return false;
    }
    lock.lock();
    grpc::GenericStub stub(open_channel(resolution.numeric[link.calls++ % resolution.numeric.size()]));
    link.attempt = std::random_device()();
    link.since_call = {};
    for (int index = 0; index < kLanesPerPeer; ++index) {
      link.lanes[index] = std::make_shared<Lane>();
      call(stub, {rank_, peer, index, link.attempt}, link.lanes[index]);
    }
    return false;
  }

  void call(grpc::GenericStub& stub, const Greeting& greeting, const std::shared_ptr<Lane>& lane) {
    const int peer = greeting.callee;
    const auto ask_why_not = [this, greeting, lane] {
      lane->call->Finish(&lane->status, when_done([this, greeting, lane](bool) {
        if (links_[greeting.callee].lanes[greeting.lane] == lane) {
          turned_down(greeting.callee, lane->status);
        }
      }));
    };
    const auto hear_answer = [this, peer, lane, ask_why_not](bool ok) {
      ok && lane->call_context.GetServerInitialMetadata().contains(kWelcomeKey) ? welcomed(peer, *lane)
                                                                                : ask_why_not();
    };
    lane->call_context.AddMetadata(kGreetingKey, encode_greeting(greeting, members_));
    lane->call = stub.PrepareCall(&lane->call_context, kMethod, &queue());
    lane->call->StartCall(when_done([lane, hear_answer, ask_why_not](bool ok) {
      ok ? lane->call->ReadInitialMetadata(when_done(hear_answer)) : ask_why_not();
    }));
  }

  void turned_down(int peer, const grpc::Status& status) {
    const std::string message = without_control_characters(status.error_message());
    if (status.error_code() == kRefused) {
      events_->broke(
          formatted("was turned away by {} ({}), because {}. Give every process the same program and "
                    "lists of hosts, and a --task_index of its own.",
                    members_[peer].name, members_[peer].address, message));
    } else if (status.error_code() == grpc::StatusCode::UNAVAILABLE) {
      // gRPC's own words come first, and the system's last.
      events_->absent(peer, std::string(trim(split(message, ':').back())));
    } else {
      events_->absent(peer, "another program answers there");
    }
    links_[peer].drop_lanes();
  }

  const std::vector<Member> members_;
  const int rank_;
  const std::shared_ptr<CarrierEvents> events_;
  Listener listener_;
  grpc::CompletionQueue own_queue_;  // for a member that does not listen

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Link> links_;  // by rank
  bool stopped_ = false;
  bool taken_down_ = false;
};

class GrpcCarrier final : public Carrier {
 public:
  explicit GrpcCarrier(const std::shared_ptr<Switchboard>& board)
      : board_(board), thread_([board] { board->run(); }) {}

  void start(const Transfer& transfer) override {
    board_->with_lane(transfer.peer, static_cast<int>(transfer.channel),
                      [&](Lane& lane) { lane.start(transfer); });
  }

  void notify(int peer, std::string notice) override {
    board_->with_lane(peer, kNoticeLane, [&](Lane& lane) { lane.notify(std::move(notice)); });
  }

  // A server does not shut down while a write to a frozen peer is stuck, and nobody needs it to.
  void stop(bool /*in_good_order*/, double seconds) override {
    if (board_->stop(std::min(seconds, 1.0))) {
      thread_.join();
    } else {
      thread_.detach();
      skip_exit_handlers();
    }
  }

 private:
  std::shared_ptr<Switchboard> board_;
  std::thread thread_;
};

std::unique_ptr<Carrier> make_grpc_carrier(const std::vector<Member>& members, int rank,
                                           const std::string& /*token*/,
                                           std::shared_ptr<CarrierEvents> events) {
  setenv("GRPC_VERBOSITY", "ERROR", 0);  // or it may remark on a peer that leaves
  grpc_init();                           // never undone: shutting the library down can take seconds
  return std::make_unique<GrpcCarrier>(std::make_shared<Switchboard>(members, rank, std::move(events)));
}

}  // namespace
}  // namespace cnnbench

CNNBENCH_MODULE_ENTRY const void* cnnbench_module() {
  static constexpr cnnbench::CarrierModule kModule{.make = cnnbench::make_grpc_carrier};
  return &kModule;
}
