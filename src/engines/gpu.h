#pragma once

#include <cstdint>
#include <string>
#include <vector>

// What NVIDIA's driver says of this machine's GPUs. Nothing here links CUDA.

namespace cnnbench::engines::gpu {

// To be taken out, with all its uses, once the check in docs/gpu.md has passed on a GPU.
constexpr const char* kUnverified = "unverified: this engine has never run on a GPU before";

constexpr int kFirstWithBf16AndTf32 = 80;  // as Card::generation

struct Card {
  std::string name;
  std::string bus_id;  // as in "0000:3B:00.0"
  int generation = 0;  // its compute capability, as 90 for 9.0
  int64_t memory_bytes = 0;
};

// What NVIDIA's driver shows this process, in CUDA's order.
struct Inventory {
  std::vector<Card> cards;
  int cuda_version = 0;  // the newest that the driver runs, as 13000 for 13.0
  std::string trouble;   // why there are no cards; reads on after "because "
};

// Asks once. On a machine without the driver, it loads nothing.
const Inventory& inventory();

}  // namespace cnnbench::engines::gpu
