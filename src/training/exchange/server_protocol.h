#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "graph/optimizer.h"
#include "training/step_graph.h"

// Between workers and a parameter server. The chief first sends the server's share as a text, and then the
// state of each bucket. From then on a worker sends requests on kGradients, and is answered on kWeights.
//
// Gradients hold the decay of the weights that they come from, which the server may have changed since.
// A bucket's gradients and weights are its tensors, one after another. Its state is its weights, then each
// tensor's slots, then Adam's two powers.
//
// If the job fails, the slots exist only on the servers. In the transport's handover, the worker that will
// save sends each server the global step after its last update. The server answers with the state of each
// bucket at that step, or in an asynchronous job with the present one, and then with that state's step. A
// last byte from the worker lets it leave.

namespace cnnbench::training {

struct ServerTensor {
  int64_t elements = 0;
  bool bf16_weights = false;
  float decoupled_decay = 0;
  size_t index = 0;  // in the worker's list; it is not sent
};

// Tensors that travel together.
struct ServerBucket {
  std::vector<ServerTensor> tensors;

  int64_t elements() const;
  int64_t state_elements(graph::OptimizerKind optimizer) const;
};

// All that a server knows of a job.
struct ServerShare {
  graph::Optimizer optimizer;
  bool synchronous = true;
  int64_t global_step = 0;
  std::vector<ServerBucket> buckets;  // in the order that they arrive
};

// Whether the servers hand their state over if the job fails. Without slots, a worker's weights are all of
// it.
bool has_handover(graph::OptimizerKind optimizer, const std::vector<int>& savers);

// Each variable goes, in the order of the model, to the server with the fewest bytes so far. `trainables` are
// in the order that they get ready.
std::vector<ServerShare> deal_out_variables(const StepGraph& step,
                                            const std::vector<StepGraph::Trainable>& trainables,
                                            size_t servers);

std::string format_server_share(const ServerShare& share);
// Throws a RunError that names `sender` unless the text is a share.
ServerShare parse_server_share(std::string_view text, const std::string& sender);

struct ServerRequest {
  enum class Kind : uint8_t {
    kUpdate,  // each bucket's gradients follow, and its new weights come back; then a reply
    kSkip,    // counts as a step, and gets a reply
    kState,   // each bucket's state comes back; then a reply
    kLeave,
  };

  int64_t next_global_step = 0;  // once all workers' updates of this round are in
  float rate = 0;
  float divisor = 1;
  Kind kind = Kind::kLeave;
  uint8_t wants_stop = 0;
  uint16_t unused = 0;
};

std::vector<std::byte> step_to_bytes(int64_t global_step);
int64_t step_from_bytes(const std::vector<std::byte>& bytes);

struct ServerReply {
  int64_t global_step = 0;
  int64_t stop_requested = 0;
};

}  // namespace cnnbench::training
