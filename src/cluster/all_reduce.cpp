#include "cluster/all_reduce.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <string_view>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "cluster/reducer.h"

namespace cnnbench::cluster {
namespace {

constexpr std::string_view kSpecAlgorithms =
    "nccl xring pscpu psgpu nccl/xring nccl/rechd nccl/pscpu pscpu/pscpu collective";

// Reads an integer as Python does. 0 unless it is one, and positive.
int64_t spec_count(std::string_view text) {
  std::string digits(trim(text));
  std::erase(digits, '_');
  size_t begin = digits.starts_with('+') ? 1 : 0;
  int base = 10;
  if (const std::string prefix = digits.substr(begin, 2); prefix == "0x" || prefix == "0o") {
    base = prefix == "0x" ? 16 : 8;
    begin += 2;
  }
  return std::max<int64_t>(integer_from<int64_t>(digits.substr(begin), base).value_or(0), 0);
}

int64_t spec_limit(std::string_view text) {
  const size_t unit = text.empty() ? std::string_view::npos
                                   : std::string_view("KMGT").find(text.back() == 'k' ? 'K' : text.back());
  if (unit == std::string_view::npos) {
    return spec_count(text);
  }
  const size_t shift = 10 * (unit + 1);
  return std::min(spec_count(text.substr(0, text.size() - 1)), std::numeric_limits<int64_t>::max() >> shift)
         << shift;
}

}  // namespace

std::vector<SpecRange> parse_all_reduce_spec(const std::string& spec) {
  std::vector<SpecRange> ranges;
  if (spec.empty()) {
    return ranges;
  }
  const auto error = [&](const std::string& reason) {
    return UsageError("--all_reduce_spec=" + spec + ": " + reason);
  };
  const std::vector<std::string> known = split(kSpecAlgorithms, ' ');
  const std::vector<std::string> fields = split(spec, ':');
  for (size_t i = 0; i < fields.size(); i += 2) {
    const std::vector<std::string> words = split(fields[i], '#');
    SpecRange range{.algorithm = words.front(), .shards = words.size() == 2 ? spec_count(words.back()) : 1};
    if (std::ranges::count(known, range.algorithm) == 0) {
      throw error("'" + range.algorithm + "' is no algorithm. " + did_you_mean(range.algorithm, known) +
                  "Choose from " + join(known, ", ") + ".");
    }
    if (words.size() > 2 || range.shards == 0) {
      throw error("'#' takes a number of shards, as in xring#2.");
    }
    if (i + 1 < fields.size()) {
      range.limit = spec_limit(fields[i + 1]);
      if (range.limit == 0 || i + 2 == fields.size()) {
        throw error("a limit in elements stands between two algorithms, as in pscpu:32k:xring.");
      }
    }
    ranges.push_back(range);
  }
  return ranges;
}

namespace {

enum class Algorithm : uint8_t { kNative, kRing, kHalvingDoubling, kGatherAddScatter, kTree };

struct ReduceMethod {
  Algorithm algorithm = Algorithm::kRing;
  int shards = 1;
};

class TeamAllReduce final : public GradientSum {
 public:
  TeamAllReduce(Team team, const SumOptions& options, const std::vector<int64_t>& elements)
      : replicas_(*team.replicas),
        across_processes_(team.processes != nullptr && team.processes->size() > 1),
        top_(across_processes_ ? *team.processes : replicas_),
        replica_reducer_(replicas_),
        top_reducer_(top_),
        wire_(options.wire),
        tree_(options.hierarchical_copy && options.all_reduce_spec.empty() ? Tree::kTwoHalves
                                                                           : Tree::kBinomial),
        ranges_(parse_all_reduce_spec(options.all_reduce_spec)) {
    if (ranges_.empty()) {
      ranges_.emplace_back();
    }
    for (const SpecRange& range : ranges_) {
      methods_.push_back(method_for(range));
    }
    plan_ = plan_buckets(elements, ranges_, options);
    for (const PlannedBucket& planned : plan_) {
      first_turns_.push_back(blocks_);
      Bucket& bucket = buckets_.emplace_back(Bucket{.tensors_needed = planned.tensors_needed});
      for (const ReduceBlock& block : planned.blocks) {
        bucket.elements += block.elements;
        ++blocks_;
      }
    }
  }

  const std::vector<Bucket>& buckets() const override { return buckets_; }

  std::string description() const override {
    const std::string type = wire_ == TransferType::kFp32   ? ""
                             : wire_ == TransferType::kBf16 ? ", in bf16"
                                                            : ", in fp16";
    if (top_.size() == 1) {
      return "nothing to sum with one replica" + type;
    }
    std::vector<std::string> methods;
    methods.reserve(methods_.size());
    for (size_t i = 0; i < methods_.size(); ++i) {
      methods.push_back(name_of(methods_[i]) +
                        (i + 1 < methods_.size() ? formatted(" up to {} elements", ranges_[i].limit) : ""));
    }
    const std::string first_level =
        has_two_levels() ? formatted("{} among each process's {} replicas, then ",
                                     name_of({.algorithm = Algorithm::kTree}), replicas_.size())
                         : "";
    return formatted("{}{} among {} {}{}, over {}", first_level, join(methods, ", else "), top_.size(),
                     across_processes_ ? "processes" : "replicas", type, top_.description());
  }

  void sum(size_t bucket, std::span<const std::span<float>> tensors) override {
    if (top_.size() == 1 && wire_ == TransferType::kFp32) {
      return;
    }
    int64_t turn = first_turns_.at(bucket);
    for (const ReduceBlock& block : plan_[bucket].blocks) {
      reduce_block(block, tensors, turn++);
    }
  }

 private:
  bool has_two_levels() const { return across_processes_ && replicas_.size() > 1; }

  ReduceMethod method_for(const SpecRange& range) const {
    // Of a pair of names, the first is for a process's replicas and the second for the processes.
    const std::vector<std::string> names = split(range.algorithm, '/');
    const std::string& name = across_processes_ ? names.back() : names.front();
    constexpr int64_t kMostRings = 64;
    const auto rings = static_cast<int>(std::min(range.shards, kMostRings));
    if (name == "xring") {
      return {Algorithm::kRing, rings};
    }
    if (name == "rechd") {
      return {Algorithm::kHalvingDoubling};
    }
    if (name == "pscpu" || name == "psgpu") {
      return {Algorithm::kGatherAddScatter, static_cast<int>(std::min<int64_t>(range.shards, top_.size()))};
    }
    if (name.empty() && !across_processes_) {
      return tree_ == Tree::kTwoHalves ? ReduceMethod{Algorithm::kTree}
                                       : ReduceMethod{Algorithm::kGatherAddScatter, top_.size()};
    }
    const bool native = wire_ == TransferType::kFp32 && !top_.native_all_reduce_name().empty();
    return native ? ReduceMethod{Algorithm::kNative} : ReduceMethod{Algorithm::kRing, rings};
  }

  std::string name_of(ReduceMethod method) const {
    switch (method.algorithm) {
      case Algorithm::kNative:
        return top_.native_all_reduce_name();
      case Algorithm::kRing:
        return method.shards == 1 ? "ring" : formatted("{} rings in turn", method.shards);
      case Algorithm::kHalvingDoubling:
        return "recursive halving and doubling";
      case Algorithm::kGatherAddScatter:
        return method.shards == 1 ? "gather-add-scatter"
                                  : formatted("gather-add-scatter in {} shards", method.shards);
      case Algorithm::kTree:
        break;
    }
    return tree_ == Tree::kTwoHalves ? "hierarchical copy" : "binomial tree";
  }

  void reduce_block(const ReduceBlock& block, std::span<const std::span<float>> tensors, int64_t turn) {
    const auto floats_of = [&](const TensorPiece& piece) {
      return tensors[piece.tensor].subspan(piece.elements.begin, piece.elements.size());
    };
    if (block.pieces.size() == 1 && wire_ == TransferType::kFp32) {
      reduce_values({std::as_writable_bytes(floats_of(block.pieces.front())).data(), block.elements},
                    methods_[block.range], turn);
      return;
    }
    packed_.resize(std::max<size_t>(packed_.size(), block.elements * element_bytes(wire_)));
    const WireValues packed{packed_.data(), block.elements, wire_};
    const auto for_each_piece = [&](auto copy) {
      int64_t begin = 0;
      for (const TensorPiece& piece : block.pieces) {
        copy(floats_of(piece), packed.part({begin, begin + piece.elements.size()}));
        begin += piece.elements.size();
      }
    };
    for_each_piece([](std::span<float> floats, WireValues part) { encode_values(floats, part); });
    reduce_values(packed, methods_[block.range], turn);
    for_each_piece([](std::span<float> floats, WireValues part) { decode_values(part, floats); });
  }

  void reduce_values(WireValues values, ReduceMethod method, int64_t turn) {
    if (!has_two_levels()) {
      reduce_at_top(values, method, turn);
      return;
    }
    replica_reducer_.reduce_to_first(values, tree_);
    if (replicas_.rank() == 0) {
      reduce_at_top(values, method, turn);
    }
    replica_reducer_.broadcast_from_first(values, tree_);
  }

  void reduce_at_top(WireValues values, ReduceMethod method, int64_t turn) {
    switch (method.algorithm) {
      case Algorithm::kNative:
        top_.native_all_reduce({reinterpret_cast<float*>(values.data), static_cast<size_t>(values.count)});
        break;
      case Algorithm::kRing:
        for (int shard = 0; shard < method.shards; ++shard) {
          top_reducer_.ring(values.part(even_part(values.count, method.shards, shard)), shard % 2 == 1);
        }
        break;
      case Algorithm::kHalvingDoubling:
        top_reducer_.halve_and_double(values);
        break;
      case Algorithm::kGatherAddScatter:
        top_reducer_.gather_add_scatter(values, method.shards,
                                        static_cast<int>(turn * method.shards % top_.size()));
        break;
      case Algorithm::kTree:
        top_reducer_.reduce_to_first(values, tree_);
        top_reducer_.broadcast_from_first(values, tree_);
        break;
    }
  }

  Transport& replicas_;
  bool across_processes_;
  Transport& top_;  // the processes if there are several, else the replicas
  Reducer replica_reducer_;
  Reducer top_reducer_;
  TransferType wire_;
  Tree tree_;
  std::vector<SpecRange> ranges_;
  std::vector<ReduceMethod> methods_;  // by range
  std::vector<PlannedBucket> plan_;
  std::vector<Bucket> buckets_;
  // A block's turn in the rotation of owners is the same in every step, so a resumed run adds alike.
  std::vector<int64_t> first_turns_;  // by bucket
  int64_t blocks_ = 0;
  std::vector<std::byte> packed_;
};

}  // namespace

bool prefers_device_link(const SumOptions& options) {
  const std::vector<SpecRange> ranges = parse_all_reduce_spec(options.all_reduce_spec);
  if (ranges.empty()) {
    return options.hierarchical_copy || !options.on_parameter_cpu;
  }
  return std::ranges::all_of(
      ranges, [](const SpecRange& range) { return range.algorithm.find("pscpu") == std::string::npos; });
}

std::unique_ptr<GradientSum> make_gradient_sum(Team team, const SumOptions& options,
                                               const std::vector<int64_t>& elements) {
  return std::make_unique<TeamAllReduce>(team, options, elements);
}

namespace {

// All in elements.
constexpr int64_t kBucketSize = 2 << 20;
constexpr int64_t kLastBucketSize = 256 << 10;  // no computation is left to hide this one
constexpr int64_t kSmallTensor = 256 << 10;     // below this, two copies cost less than messages of its own
constexpr int64_t kMostRepackedBlocks = 1 << 16;

size_t range_for(int64_t elements, const std::vector<SpecRange>& ranges) {
  return std::ranges::find_if(ranges, [&](const SpecRange& range) { return elements <= range.limit; }) -
         ranges.begin();
}

void add_piece(ReduceBlock& block, TensorPiece piece) {
  block.pieces.push_back(piece);
  block.elements += piece.elements.size();
}

// The first to be ready holds the last layers, and so takes the remainder.
std::vector<PlannedBucket> repacked_buckets(const std::vector<int64_t>& elements,
                                            const std::vector<SpecRange>& ranges, int64_t wanted) {
  const int64_t total = std::reduce(elements.begin(), elements.end());
  const int64_t count = std::min({wanted, total, kMostRepackedBlocks});
  std::vector<PlannedBucket> buckets;
  size_t tensor = 0;
  int64_t begin = 0;
  for (int64_t index = 0; index < count; ++index) {
    const int64_t size = total / count + (index == 0 ? total % count : 0);
    ReduceBlock block{.range = range_for(size, ranges)};
    while (block.elements < size) {
      if (begin == elements[tensor]) {
        ++tensor;
        begin = 0;
      }
      const int64_t end = std::min(elements[tensor], begin + size - block.elements);
      add_piece(block, {tensor, {std::exchange(begin, end), end}});
    }
    buckets.push_back({.blocks = {block}, .tensors_needed = tensor + 1});
  }
  return buckets;
}

// A block for each tensor, or for each run of neighbours that the options call small.
std::vector<ReduceBlock> blocks_in_order(const std::vector<int64_t>& elements,
                                         const std::vector<SpecRange>& ranges, const SumOptions& options) {
  std::vector<ReduceBlock> blocks;
  bool in_run = false;
  for (size_t tensor = 0; tensor < elements.size(); ++tensor) {
    const bool small = options.small_gradient_bytes > 0 &&
                       elements[tensor] * element_bytes(TransferType::kFp32) <= options.small_gradient_bytes;
    const size_t range = range_for(elements[tensor], ranges);
    // The original's groups are two larger than its flag says.
    if (!small || !in_run || blocks.back().range != range ||
        std::ssize(blocks.back().pieces) >= options.small_gradient_group + 2) {
      blocks.push_back({.range = range});
    }
    add_piece(blocks.back(), {tensor, {0, elements[tensor]}});
    in_run = small;
  }
  return blocks;
}

std::vector<PlannedBucket> filled_buckets(std::vector<ReduceBlock> blocks) {
  std::vector<PlannedBucket> buckets;
  int64_t room = -1;
  for (ReduceBlock& block : std::views::reverse(blocks)) {
    if (block.elements > room) {
      room = buckets.empty() ? kLastBucketSize : kBucketSize;
      buckets.push_back({.tensors_needed = block.pieces.back().tensor + 1});
    }
    room -= block.elements;
    buckets.back().blocks.push_back(std::move(block));
  }
  std::ranges::reverse(buckets);
  return buckets;
}

void pack_small_blocks(PlannedBucket& bucket, size_t ranges) {
  std::vector<ReduceBlock> blocks(ranges);
  for (ReduceBlock& block : bucket.blocks) {
    if (block.elements < kSmallTensor) {
      blocks[block.range].range = block.range;
      add_piece(blocks[block.range], block.pieces.front());
    } else {
      blocks.push_back(std::move(block));
    }
  }
  std::erase_if(blocks, [](const ReduceBlock& block) { return block.elements == 0; });
  bucket.blocks = std::move(blocks);
}

}  // namespace

std::vector<PlannedBucket> plan_buckets(const std::vector<int64_t>& elements,
                                        const std::vector<SpecRange>& ranges, const SumOptions& options) {
  if (options.gradient_repacking > 0) {
    return repacked_buckets(elements, ranges, options.gradient_repacking);
  }
  std::vector<PlannedBucket> buckets = filled_buckets(blocks_in_order(elements, ranges, options));
  if (options.small_gradient_bytes <= 0) {
    for (PlannedBucket& bucket : buckets) {
      pack_small_blocks(bucket, ranges.size());
    }
  }
  return buckets;
}

}  // namespace cnnbench::cluster
