#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "cluster/transport.h"
#include "engines/engine.h"
#include "training/exchange/server_protocol.h"

namespace cnnbench::training {

// The memory that serving a share takes.
int64_t server_bytes(const ServerShare& share, int64_t workers, const std::vector<int>& savers);

// Takes the share's state from the chief, who is the first of `workers`, and serves them until each has left.
// `wants_stop` is asked with every reply, on any thread. `savers` are those of ServerGroup.
void serve_parameters(const ServerShare& share, engines::Engine& engine, cluster::Transport& transport,
                      const std::vector<int>& workers, const std::vector<int>& savers,
                      const std::function<bool()>& wants_stop);

}  // namespace cnnbench::training
