#include <grpcpp/grpcpp.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <cstdlib>
#include <mutex>
#include <thread>

#include "base/clock.h"
#include "base/module.h"
#include "cluster/grpc/address_proofs.h"
#include "cluster/grpc/endpoints.h"
#include "cluster/grpc/lane.h"
#include "cluster/heartbeat.h"
#include "cluster/join.h"
#include "cluster/mesh.h"

#ifdef __SANITIZE_THREAD__
// Abseil's headers then expect this from a library that was built with the sanitizer too. Otherwise it is
// empty.
void absl::Mutex::Dtor() {}
#endif

namespace cnnbench::cluster {
namespace {

using namespace std::chrono_literals;

constexpr const char* kLaneMethod = "/cnnbench.Peer/Lane";
constexpr const char* kLaneKey = "cnnbench-lane";
constexpr const char* kAttemptKey = "cnnbench-attempt";
constexpr const char* kWelcomeKey = "cnnbench-welcome";
constexpr auto kRefused = grpc::StatusCode::FAILED_PRECONDITION;
constexpr auto kAskAgain = grpc::StatusCode::ABORTED;
constexpr int kHeartbeatLane = kLanesPerPeer - 1;

// In seconds.
constexpr double kLongestAttempt = 20;
constexpr double kShortestCallGap = 0.02;
constexpr double kLongestCallGap = 1;

std::string metadata_of(const Lane& lane, const char* key) {
  const auto& metadata = lane.answer_context.client_metadata();
  const auto found = metadata.find(key);
  return found == metadata.end() ? "" : std::string(found->second.data(), found->second.size());
}

bool names_loopback(std::string_view host) {
  return host == "localhost" || host == "::1" || host.starts_with("127.");
}

void finish_call(const std::shared_ptr<Lane>& lane, grpc::StatusCode code, const std::string& message = "") {
  lane->answer.Finish({code, message}, when_done([lane](bool) {}));
}

struct Link {
  std::array<std::shared_ptr<Lane>, kLanesPerPeer> lanes;
  bool connected = false;

  std::string attempt;  // of a peer that calls: the same for the lanes that it opens together

  // For a peer that this member calls.
  std::string handshake;
  size_t calls = 0;
  size_t address = 0;  // which of those of its name to try
  Stopwatch since_call;
  double call_gap = 0;
  bool has_answered = false;

  void drop_lanes() {
    for (std::shared_ptr<Lane>& lane : lanes) {
      if (lane) {
        std::exchange(lane, nullptr)->cancel();
      }
    }
  }
};

// One thread listens, calls the peers and in the end takes everything down. Another runs the completions.
class Connections {
 public:
  Connections(std::vector<Member> members, int rank, std::string token, std::shared_ptr<CarrierEvents> events)
      : members_(std::move(members)),
        rank_(rank),
        token_(std::move(token)),
        events_(std::move(events)),
        links_(members_.size()),
        proofs_(members_.size(), [this](int peer, const std::string& cause) {
          events_->absent(
              peer, "a process has called in its name, but a call back to that address fails: " + cause);
        }) {}

  void run() {
    std::jthread completions;
    try {
      credentials_ = credentials_from(token_);
      if (listen()) {
        completions = std::jthread([this] { run_completions(); });
        events_->ready({.description = "gRPC " + grpc::Version() + (token_.empty() ? " (TCP)" : " (TLS)")});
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
      return !link.connected || !link.lanes[kHeartbeatLane]->is_writing();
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
  grpc::CompletionQueue& queue() const { return *listener_.queue; }

  // False once the carrier has been stopped.
  bool pause(std::chrono::milliseconds time) {
    Lock lock(mutex_);
    return !changed_.wait_for(lock, time, [&] { return stopped_; });
  }

  bool listen() {
    // Kubernetes publishes a pod's name only some time after it has started.
    Resolution own;
    while ((own = resolve(address_of(rank_))).numeric.empty()) {
      events_->absent(rank_,
                      formatted("its own name, {}, to resolve [{}]", address_of(rank_).host, own.error));
      if (!pause(500ms)) {
        return false;
      }
    }
    listen_on(own.numeric, credentials_, members_.size(), listener_);
    if (const std::string name = address_of(rank_).host; names_loopback(name)) {
      const auto is_elsewhere = [](const Member& member) {
        return !names_loopback(parse_address(member.address).value_or(Address()).host);
      };
      if (std::ranges::any_of(members_, is_elsewhere)) {
        unreachable_ = formatted("other machines cannot reach this process as {}", name);
      }
    } else if (const std::string& host = own.numeric.front().host; host.starts_with("127.")) {
      unreachable_ = formatted("{} is {} here, which other machines cannot reach", name, host);
      for (int peer = rank_ + 1; peer < std::ssize(members_); ++peer) {
        events_->absent(peer, unreachable_);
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
    proofs_.forget_claims();
    lock.unlock();
    if (listener_.server) {
      listener_.server->Shutdown(std::chrono::system_clock::now());
    }
    if (listener_.queue) {
      queue().Shutdown();
    }
  }

  void welcomed(int peer, Lane& lane) {
    Link& link = links_[peer];
    lane.welcomed = true;
    if (!link.connected &&
        std::ranges::all_of(link.lanes, [](const auto& each) { return each && each->welcomed; })) {
      link.connected = true;
      events_->arrived(peer);
      for (int index = 0; index < kLanesPerPeer; ++index) {
        link.lanes[index]->open(*events_, peer, index == kHeartbeatLane);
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

  void answer(const std::shared_ptr<Lane>& lane) {
    const std::string& method = lane->answer_context.method();
    const std::string handshake = metadata_of(*lane, kHandshakeKey);
    const auto is_own = [&](const Link& link) { return is_same_secret(link.handshake, handshake); };
    if (method == kLaneMethod) {
      vet_caller(lane, handshake);
    } else if (method == kCallBackMethod && std::ranges::any_of(links_, is_own)) {
      lane->answer_context.AddTrailingMetadata(kConfirmedKey, "1");
      finish_call(lane, grpc::StatusCode::OK);
    } else {
      finish_call(lane, kDisowned);
    }
  }

  // Whoever is turned away here leaves the job as it was. Until a caller has proven its address, the answer
  // has no text, and does not depend on whether its lists and version are right.
  void vet_caller(const std::shared_ptr<Lane>& lane, const std::string& handshake) {
    const HandshakeCheck check = check_handshake(handshake, members_, rank_);
    if (!check.caller || links_[*check.caller].connected) {
      finish_call(lane, kRefused);
      return;
    }
    const int peer = *check.caller;
    // A caller that does not number its lanes is too old to answer a call back.
    const bool can_prove = !metadata_of(*lane, kLaneKey).empty();
    switch (can_prove ? proofs_.judge(peer, handshake) : AddressProofs::Verdict::kDenied) {
      case AddressProofs::Verdict::kOpen:
        finish_call(lane, kAskAgain);
        break;
      case AddressProofs::Verdict::kDenied:
        events_->absent(peer, "a caller was turned away, because " +
                                  (check.fault.empty() ? "it does not answer at that address" : check.fault));
        finish_call(lane, kRefused);
        break;
      case AddressProofs::Verdict::kProven:
        if (check.fault.empty()) {
          admit(peer, lane);
        } else {
          events_->absent(peer, "it was turned away, because " + check.fault);
          finish_call(lane, kRefused, check.explanation);
        }
    }
  }

  void admit(int peer, const std::shared_ptr<Lane>& lane) {
    const std::string number = metadata_of(*lane, kLaneKey);
    const int index = number.size() == 1 ? number[0] - '0' : -1;
    if (index < 0 || index >= kLanesPerPeer) {
      finish_call(lane, kRefused);
      return;
    }
    Link& link = links_[peer];
    const std::string attempt = metadata_of(*lane, kAttemptKey);
    if (std::exchange(link.attempt, attempt) != attempt || link.lanes[index]) {
      link.drop_lanes();
    }
    link.lanes[index] = lane;
    // All or none: the proof may have arrived between two lanes, and the caller then gives up all four.
    if (std::ranges::all_of(link.lanes, [](const auto& each) { return each != nullptr; })) {
      for (const std::shared_ptr<Lane>& each : link.lanes) {
        each->answer_context.AddInitialMetadata(kWelcomeKey, "1");
        each->answer.SendInitialMetadata(when_done([each](bool) {}));
        welcomed(peer, *each);
      }
    }
  }

  void call_peers() {
    Lock lock(mutex_);
    const auto is_done = [&] {
      return stopped_ || std::ranges::count(links_, true, &Link::connected) + 1 == std::ssize(links_);
    };
    do {
      for (const int peer : proofs_.members_to_call_back()) {
        proofs_.call_back(peer, look_up(peer, lock), credentials_, queue());
      }
      for (int peer = 0; peer < rank_ && !stopped_; ++peer) {
        call_if_due(peer, lock);
      }
    } while (!changed_.wait_for(lock, 10ms, is_done));
    proofs_.forget_claims();
  }

  // Lets go of the lock meanwhile, since a name server may take seconds.
  Resolution look_up(int peer, Lock& lock) const {
    lock.unlock();
    Resolution resolution = resolve(address_of(peer));
    lock.lock();
    return resolution;
  }

  void call_if_due(int peer, Lock& lock) {
    Link& link = links_[peer];
    if (link.connected ||
        link.since_call.seconds() < (link.lanes.front() ? kLongestAttempt : link.call_gap)) {
      return;
    }
    link.address += link.lanes.front() ? 1 : 0;
    link.drop_lanes();
    const Resolution resolution = look_up(peer, lock);
    link.since_call = {};
    link.call_gap = std::clamp(1.25 * link.call_gap, kShortestCallGap, kLongestCallGap);
    if (resolution.numeric.empty()) {
      events_->absent(peer, "its name does not resolve: " + resolution.error);
      return;
    }
    if (link.calls++ == 0) {
      link.handshake = new_handshake(members_, rank_, peer);
    }
    grpc::GenericStub stub(
        open_channel(resolution.numeric[link.address % resolution.numeric.size()], credentials_));
    for (int index = 0; index < kLanesPerPeer; ++index) {
      call(stub, peer, index);
    }
  }

  void call(grpc::GenericStub& stub, int peer, int index) {
    const auto lane = links_[peer].lanes[index] = std::make_shared<Lane>();
    const auto ask_why_not = [this, peer, index, lane] {
      lane->call->Finish(&lane->status, when_done([this, peer, index, lane](bool) {
        if (links_[peer].lanes[index] == lane) {
          turned_down(peer, lane->status);
        }
      }));
    };
    const auto hear_answer = [this, peer, lane, ask_why_not](bool ok) {
      ok && lane->call_context.GetServerInitialMetadata().contains(kWelcomeKey) ? welcomed(peer, *lane)
                                                                                : ask_why_not();
    };
    lane->call_context.AddMetadata(kHandshakeKey, links_[peer].handshake);
    lane->call_context.AddMetadata(kLaneKey, std::to_string(index));
    lane->call_context.AddMetadata(kAttemptKey, std::to_string(links_[peer].calls));
    lane->call = stub.PrepareCall(&lane->call_context, kLaneMethod, &queue());
    lane->call->StartCall(when_done([lane, hear_answer, ask_why_not](bool ok) {
      ok ? lane->call->ReadInitialMetadata(when_done(hear_answer)) : ask_why_not();
    }));
  }

  void turned_down(int peer, const grpc::Status& status) {
    Link& link = links_[peer];
    const std::string callee = formatted("{} ({})", members_[peer].name, members_[peer].address);
    const std::string& message = status.error_message();
    if (status.error_code() == kAskAgain) {
      link.call_gap = std::exchange(link.has_answered, true) ? link.call_gap : kShortestCallGap;
      events_->absent(peer, unreachable_.empty()
                                ? "it has not been able to call back " + members_[rank_].address
                                : unreachable_);
    } else if (status.error_code() == kRefused) {
      events_->broke(formatted(
          "was turned away by {}, because {}. Give every process the same program and lists of hosts, and a "
          "--task_index of its own.",
          callee, message.empty() ? unexplained_refusal() : without_control_characters(message)));
    } else if (lower_case(message).find("certificate verify failed") != std::string::npos) {
      events_->broke(formatted(
          "has another token than {}. Give every process the same CNNBENCH_JOB_TOKEN or --job_token_file.",
          callee));
    } else {
      ++link.address;
      events_->absent(peer, absence_after(status));
    }
    link.drop_lanes();
  }

  std::string unexplained_refusal() const {
    return formatted(
        "it does not know this process as {} at {}: their lists of hosts differ, or {}. It tells a stranger "
        "no more",
        members_[rank_].name, members_[rank_].address,
        unreachable_.empty() ? "a firewall rejects its call back to that address" : unreachable_);
  }

  static std::string absence_after(const grpc::Status& status) {
    if (status.error_code() != grpc::StatusCode::UNAVAILABLE) {
      return "another program answers there";
    }
    // What TLS and plain TCP make of each other.
    const std::string message = lower_case(status.error_message());
    const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
    return std::ranges::any_of(std::array{"closed", "reset", "handshake", "broken pipe", "end of tcp"}, says)
               ? "it hangs up, as it would in a flood of calls or if only one of the two had a "
                 "CNNBENCH_JOB_TOKEN"
               : last_cause(status);
  }

  const std::vector<Member> members_;
  const int rank_;
  const std::string token_;
  const std::shared_ptr<CarrierEvents> events_;
  Credentials credentials_;
  Listener listener_;
  std::string unreachable_;  // why other machines cannot call this member, if that is known

  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Link> links_;  // by rank
  AddressProofs proofs_;
  bool stopped_ = false;
  bool taken_down_ = false;
};

class GrpcCarrier final : public Carrier {
 public:
  explicit GrpcCarrier(const std::shared_ptr<Connections>& connections)
      : connections_(connections), thread_([connections] { connections->run(); }) {}

  void start(const Transfer& transfer) override {
    connections_->with_lane(transfer.peer, static_cast<int>(transfer.channel),
                            [&](Lane& lane) { lane.start(transfer); });
  }

  void notify(int peer, std::string heartbeat) override {
    connections_->with_lane(peer, kHeartbeatLane, [&](Lane& lane) { lane.notify(std::move(heartbeat)); });
  }

  // A server does not shut down while a write to a frozen peer is stuck, and nobody needs it to.
  void stop(bool /*in_good_order*/, double seconds) override {
    if (connections_->stop(std::min(seconds, 1.0))) {
      thread_.join();
    } else {
      thread_.detach();
      skip_exit_handlers();
    }
  }

 private:
  std::shared_ptr<Connections> connections_;
  std::thread thread_;
};

std::unique_ptr<Carrier> make_grpc_carrier(const std::vector<Member>& members, int rank,
                                           const std::string& token, std::shared_ptr<CarrierEvents> events) {
  setenv("GRPC_VERBOSITY", "NONE", 0);  // or strangers could fill the log with failed handshakes
  grpc_init();                          // never undone: shutting the library down can take seconds
  return std::make_unique<GrpcCarrier>(
      std::make_shared<Connections>(members, rank, token, std::move(events)));
}

}  // namespace
}  // namespace cnnbench::cluster

CNNBENCH_MODULE_ENTRY const void* cnnbench_module() {
  static constexpr cnnbench::cluster::CarrierModule kModule{.make = cnnbench::cluster::make_grpc_carrier};
  return &kModule;
}
