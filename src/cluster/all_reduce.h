#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/arithmetic.h"
#include "cluster/reducer.h"
#include "cluster/transport.h"

namespace cnnbench::cluster {

// It takes the tensors of at most `limit` elements that no range before it took.
struct SpecRange {
  std::string algorithm;  // as it was typed, as in "nccl/xring"
  int64_t shards = 1;
  int64_t limit = std::numeric_limits<int64_t>::max();
};

// Reads ALGORITHM[#SHARDS]{:LIMIT:ALGORITHM[#SHARDS]}. Empty text has no range. Throws a UsageError.
std::vector<SpecRange> parse_all_reduce_spec(const std::string& spec);

// The replicas that all-reduce their gradients, as one of them sees it.
struct Team {
  Transport* replicas = nullptr;   // those of this process, even if there is only one
  Transport* processes = nullptr;  // null in a lone process. Only replica 0 sends or receives on it.
};

// The flags of the same names.
struct SumOptions {
  std::string all_reduce_spec;
  bool hierarchical_copy = false;
  bool on_parameter_cpu = false;  // --local_parameter_device=cpu
  int64_t gradient_repacking = 0;
  int64_t small_gradient_bytes = 0;
  int64_t small_gradient_group = 10;
  TransferType wire = TransferType::kFp32;
};

// Whether GPUs should all-reduce with their own library, and not through a GradientSum.
bool prefers_device_link(const SumOptions& options);

struct Bucket {
  size_t tensors_needed = 0;  // it can go once this many of the tensors, from the first, are ready
  int64_t elements = 0;
};

// All-reduces a list of tensors over a team, in place and a bucket at a time, on kGradients. Every replica
// ends up with the same bits, and so does a repeated run.
class GradientSum {
 public:
  virtual ~GradientSum() = default;

  virtual const std::vector<Bucket>& buckets() const = 0;
  // The algorithms that really run, and over what.
  virtual std::string description() const = 0;

  // Every replica calls it for each bucket in turn, with the whole list. Under gradient_repacking, a bucket
  // may end inside its last tensor.
  virtual void sum(size_t bucket, std::span<const std::span<float>> tensors) = 0;
};

// `elements` are the tensors' sizes, in the order that they get ready. Sends nothing.
std::unique_ptr<GradientSum> make_gradient_sum(Team team, const SumOptions& options,
                                               const std::vector<int64_t>& elements);

struct TensorPiece {
  size_t tensor = 0;
  Range elements;
};

// What one run of an algorithm reduces. Several pieces are first copied side by side.
struct ReduceBlock {
  std::vector<TensorPiece> pieces;
  int64_t elements = 0;
  size_t range = 0;  // of the spec
};

struct PlannedBucket {
  std::vector<ReduceBlock> blocks;
  size_t tensors_needed = 0;
};

// `elements` are the tensors' sizes, in the order that they get ready. `ranges` must not be empty.
std::vector<PlannedBucket> plan_buckets(const std::vector<int64_t>& elements,
                                        const std::vector<SpecRange>& ranges, const SumOptions& options);

}  // namespace cnnbench::cluster
