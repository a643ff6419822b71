#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "training/updates/alongside.h"
#include "training/updates/gradients.h"
#include "training/updates/server_protocol.h"

namespace cnnbench {

// A worker's end of the protocol in server_protocol.h, used by its first replica.
class ServerClient {
 public:
  ServerClient(Trainer& trainer, const Gradients& gradients, ServerGroup servers, bool synchronous);
  ~ServerClient() { transport_.set_handover({}); }
  ServerClient(const ServerClient&) = delete;
  ServerClient& operator=(const ServerClient&) = delete;

  // For the chief.
  void send_state();
  void fetch_state();

  // After each update that the trainer has taken over.
  void note_update() {
    updated_step_ = trainer_.global_step();
    has_updated_ = true;
  }
  // After the job has failed, when the trainer has the weights of its last update: gives it the state that
  // the servers handed over. Slots that none did are reset, and then it returns false.
  bool recover_state();

  // One chore for each server. It sends the gradients as `ready` counts them, and receives the new weights.
  // With `adds_decay`, that of the old weights goes with the gradients. The arguments must outlive the
  // chores.
  std::vector<Chore> update(const ServerRequest& request, const Tensors& gradients, Progress& ready,
                            const Tensors& weights, bool adds_decay);
  void skip(bool wants_stop);
  void leave();

  // From the latest replies.
  int64_t global_step() const { return servers_.front().reply.global_step; }
  bool stop_requested() const;

 private:
  struct Server {
    int rank = 0;
    ServerShare share;
    ServerReply reply;
    std::vector<float> buffer;
    // From the handover. The step is set once the state of every bucket has come.
    std::vector<std::vector<std::byte>> last_state;
    std::optional<int64_t> last_step;
  };

  void ask(const Server& server, const ServerRequest& request);
  void hear_reply(Server& server);
  std::vector<Value> state_of(const ServerBucket& bucket) const;
  // Passes over the first `skipped` tensors.
  void write_state(const ServerBucket& bucket, std::span<const std::byte> state, size_t skipped = 0);
  void take_over(Survivors& survivors);

  Trainer& trainer_;
  const Gradients& gradients_;
  Transport& transport_;
  std::vector<Server> servers_;
  bool synchronous_;
  std::atomic<int64_t> updated_step_;
  std::atomic<bool> has_updated_ = false;
  int64_t slots_step_;  // at which the trainer's slots were those of the servers
};

}  // namespace cnnbench
