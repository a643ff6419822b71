#pragma once

#include <memory>

#include "engines/cuda/device.h"

// A Device in ordinary memory, for tests. It runs our kernels' own bodies, and the libraries' calls as their
// documentation describes them. It is as unhelpful as a GPU may be: work is done only when the host waits for
// it, fresh and scratch memory holds NaNs, and what CUDA forbids throws a std::logic_error.

namespace cnnbench::engines::cuda {

struct StandInOptions {
  DeviceFacts facts = {
      .name = "a stand-in on the host", .generation = 90, .processors = 3, .libraries = "plain loops"};
  int64_t memory_bytes = int64_t{4} << 30;
  bool has_faulty_algorithm = false;  // the faster one for convolutions then leaves out the last example
};

std::unique_ptr<Device> make_stand_in(const StandInOptions& options = {});

// Its libraries offer algorithm 1, which wants a workspace, before algorithm 0, which is faster by its clock.
std::vector<Algorithm> stand_in_algorithms(const Problem& problem);

void run_on_host(const Launch& launch);
void run_on_host(const ConvCall& call);
void run_on_host(const MatmulCall& call);
void run_on_host(const NormCall& call);

}  // namespace cnnbench::engines::cuda
