#pragma once

#include <memory>

#include "training/exchange/exchange.h"

namespace cnnbench::training {

// A worker's end of the protocol in server_protocol.h. Its first replica talks to the servers, and passes on
// what they say.
std::unique_ptr<Exchange> make_server_exchange(const StepGraph& step, engines::Program& program,
                                               const Peers& peers);

}  // namespace cnnbench::training
