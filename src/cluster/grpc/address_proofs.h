#pragma once

#include <grpcpp/generic/generic_stub.h>
#include <openssl/crypto.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <functional>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/text.h"
#include "cluster/grpc/endpoints.h"
#include "cluster/grpc/lane.h"
#include "cluster/heartbeat.h"

namespace cnnbench::cluster {

inline constexpr const char* kHandshakeKey = "cnnbench-greeting";  // as released
inline constexpr const char* kCallBackMethod = "/cnnbench.Peer/CallBack";
inline constexpr const char* kConfirmedKey = "cnnbench-confirmed";
inline constexpr auto kDisowned = grpc::StatusCode::UNIMPLEMENTED;

// In a time that does not depend on where they differ.
inline bool is_same_secret(std::string_view known, std::string_view given) {
  return !known.empty() && known.size() == given.size() &&
         CRYPTO_memcmp(known.data(), given.data(), known.size()) == 0;
}

// Why a call found nobody. gRPC's own words come first, and the system's last.
inline std::string last_cause(const grpc::Status& status) {
  return without_control_characters(trim(split(status.error_message(), ':').back()));
}

// Finds out whether a handshake comes from the process at a member's address: it calls that address back, and
// asks whether the handshake is that process's own. The address always comes from this member's own list.
//
// No caller's stream is kept meanwhile. The caller asks again, so strangers can occupy only a bounded list of
// short texts. All calls, and all completions, are made under the carrier's lock.
class AddressProofs {
 public:
  enum class Verdict : uint8_t { kOpen, kProven, kDenied };
  // Hears why a call back to that member has failed.
  using OnTrouble = std::function<void(int member, const std::string& cause)>;

  AddressProofs(size_t members, OnTrouble on_trouble)
      : proven_(members), on_trouble_(std::move(on_trouble)) {}

  // A handshake that is new gets a call back from call_back().
  Verdict judge(int member, const std::string& handshake) {
    if (is_same_secret(proven_[member], handshake)) {
      return Verdict::kProven;
    }
    for (const std::shared_ptr<Claim>& claim : claims_) {
      if (is_same_secret(claim->handshake, handshake)) {
        return claim->denied && claim->unanswered == 0 ? Verdict::kDenied : Verdict::kOpen;
      }
    }
    if (claims_.size() >= proven_.size() + kSpareClaims) {
      forget(claims_.front());
    }
    claims_.push_back(std::make_shared<Claim>(Claim{.member = member, .handshake = handshake}));
    return Verdict::kOpen;
  }

  std::set<int> members_to_call_back() const {
    std::set<int> members;
    for (const std::shared_ptr<Claim>& claim : claims_) {
      if (claim->calls.empty()) {
        members.insert(claim->member);
      }
    }
    return members;
  }

  // A member may listen on any of the addresses of its name, so all are asked.
  void call_back(int member, const Resolution& resolution, const Credentials& credentials,
                 grpc::CompletionQueue& queue) {
    for (const std::shared_ptr<Claim>& claim : std::deque(claims_)) {
      if (claim->member != member || !claim->calls.empty()) {
        continue;
      }
      for (const Address& address : resolution.numeric) {
        ask(claim, open_channel(address, credentials), queue);
      }
      if (resolution.numeric.empty()) {
        on_trouble_(member, "its name does not resolve: " + resolution.error);
        forget(claim);
      }
    }
  }

  void forget_claims() {
    while (!claims_.empty()) {
      forget(claims_.front());
    }
  }

 private:
  static constexpr size_t kSpareClaims = 64;
  static constexpr std::chrono::seconds kLongestCallBack{10};

  struct Claim {
    int member = 0;
    std::string handshake;
    std::vector<std::weak_ptr<Lane>> calls;
    int unanswered = 0;
    bool denied = false;
  };

  void forget(const std::shared_ptr<Claim>& claim) {
    for (const std::weak_ptr<Lane>& call : claim->calls) {
      if (const std::shared_ptr<Lane> lane = call.lock()) {
        lane->cancel();
      }
    }
    claims_.erase(std::ranges::find(claims_, claim));
  }

  void ask(const std::shared_ptr<Claim>& claim, const std::shared_ptr<grpc::Channel>& channel,
           grpc::CompletionQueue& queue) {
    const auto lane = std::make_shared<Lane>();
    claim->calls.push_back(lane);
    ++claim->unanswered;
    lane->call_context.set_deadline(std::chrono::system_clock::now() + kLongestCallBack);
    lane->call_context.AddMetadata(kHandshakeKey, claim->handshake);
    lane->call = grpc::GenericStub(channel).PrepareCall(&lane->call_context, kCallBackMethod, &queue);
    lane->call->StartCall(when_done([this, claim, lane](bool) {
      lane->call->Finish(&lane->status, when_done([this, claim, lane](bool) { hear(claim, *lane); }));
    }));
  }

  void hear(const std::shared_ptr<Claim>& claim, const Lane& lane) {
    --claim->unanswered;
    if (std::ranges::count(claims_, claim) == 0) {
      return;
    }
    const grpc::Status& status = lane.status;
    if (status.ok() && lane.call_context.GetServerTrailingMetadata().contains(kConfirmedKey)) {
      proven_[claim->member] = claim->handshake;
      forget(claim);
      return;
    }
    // A member listens before it calls, so a closed port is a denial too. No other failure is: a server that
    // strangers flood cancels calls, and a member that is denied ends the job.
    claim->denied |= status.ok() || status.error_code() == kDisowned ||
                     status.error_message().find("Connection refused") != std::string::npos;
    if (claim->unanswered == 0 && !claim->denied) {
      on_trouble_(claim->member, last_cause(status));
      forget(claim);
    }
  }

  std::vector<std::string> proven_;            // by rank: the handshake that its address has confirmed
  std::deque<std::shared_ptr<Claim>> claims_;  // the oldest first
  OnTrouble on_trouble_;
};

}  // namespace cnnbench::cluster
