#include <algorithm>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "engines/cuda/program.h"

namespace cnnbench::engines::cuda {
namespace {

// Lists of tensors, each of which is joined into one buffer, summed there, and put back. All of that is in
// the exchange stream, so one buffer serves them all.
class Buckets {
 public:
  Buckets() = default;
  Buckets(const std::vector<std::vector<Piece>>& lists, Precision type, Device& device, Transfers& transfers)
      : type_(type) {
    std::vector<Piece> all;
    int64_t most_elements = 0;
    for (const std::vector<Piece>& pieces : lists) {
      const int64_t elements = pieces.empty() ? 0 : pieces.back().position + pieces.back().elements;
      buckets_.push_back({.first_piece = all.size(), .pieces = std::ssize(pieces), .elements = elements});
      all.insert(all.end(), pieces.begin(), pieces.end());
      most_elements = std::max(most_elements, elements);
    }
    table_ = device.allocate(std::ssize(all) * int64_t{sizeof(Piece)});
    joined_ = device.allocate(most_elements * bytes_of(type));
    device.clear(joined_.get(), most_elements * bytes_of(type), Stream::kExchange);
    transfers.upload(table_.get(), std::as_bytes(std::span(all)));
    transfers.hold_back(Stream::kExchange);
  }

  size_t size() const { return buckets_.size(); }

  void queue_bucket(size_t index, Device& device, Communicator& communicator) const {
    queue_copy(index, false, device);
    queue_all_reduce(index, communicator);
    queue_copy(index, true, device);
  }

  // Loading a kernel or connecting two ranks may wait for a device to fall idle. Amid a step, that device
  // could be waiting for this thread's next all-reduce. So all of it happens here, and changes no tensor.
  void queue_warm_up(Device& device, Communicator& communicator) const {
    for (size_t index = 0; index < size(); ++index) {
      queue_copy(index, false, device);
    }
    for (size_t index = 0; index < size(); ++index) {
      queue_all_reduce(index, communicator);
    }
  }

 private:
  struct Bucket {
    size_t first_piece = 0;
    int64_t pieces = 0;
    int64_t elements = 0;
  };

  void queue_copy(size_t index, bool back, Device& device) const {
    if (const Bucket& bucket = buckets_[index]; bucket.elements > 0) {
      JoinTensors kernel;
      kernel.pieces = reinterpret_cast<const Piece*>(table_.get()) + bucket.first_piece;
      kernel.joined = {.data = joined_.get(), .type = type_};
      kernel.back = back;
      device.run(Launch{.kernel = kernel, .blocks = bucket.pieces}, Stream::kExchange);
    }
  }
  void queue_all_reduce(size_t index, Communicator& communicator) const {
    if (buckets_[index].elements > 0) {
      communicator.all_reduce(joined_.get(), buckets_[index].elements, type_);
    }
  }

  Precision type_ = Precision::kFp32;
  std::vector<Bucket> buckets_;
  Memory table_;
  Memory joined_;
};

class CudaLink final : public DeviceLink {
 public:
  CudaLink(Device& device, Transfers& transfers, const ReplicaGroup& group, Precision short_type)
      : device_(device),
        transfers_(transfers),
        short_type_(short_type),
        summed_(device.make_event()),
        communicator_(device.join(group)),
        description_(communicator_->description()) {}

  std::string description() const override { return description_; }

  void attach(Program& program, const std::vector<std::vector<Value>>& buckets, bool compact) override {
    program_ = &dynamic_cast<CudaProgram&>(program);
    std::vector<std::vector<Piece>> lists(buckets.size());
    for (size_t index = 0; index < buckets.size(); ++index) {
      for (const Value value : buckets[index]) {
        add_pieces(lists[index], {.values = reinterpret_cast<float*>(program_->address(value))},
                   program_->graph().shape(value).elements());
      }
    }
    segments_ = program_->cut_after(buckets);
    gradients_ = prepare(lists, compact);
  }

  // The last segment waits for the all-reduces, so a CheckFinite in it tells every replica the same.
  double run_summed_gradients() override {
    exchange([&] {
      program_->begin_gradients();
      for (size_t index = 0; index < gradients_.size(); ++index) {
        program_->queue(segments_[index]);
        segments_[index].done->hold_back(Stream::kExchange);
        gradients_.queue_bucket(index, device_, *communicator_);
      }
    });
    summed_->hold_back(Stream::kCompute);
    program_->queue(segments_.back());
    segments_.back().done->wait();
    program_->end_phase();
    return gradients_.size() == 0 ? 0 : summed_->seconds_since(*segments_[gradients_.size() - 1].done);
  }

  void write_blocks(std::span<const std::span<const float>> blocks, bool compact) override {
    blocks_ = {};
    block_memory_.clear();
    std::vector<std::vector<Piece>> lists;
    for (const std::span<const float> block : blocks) {
      std::byte* memory = block_memory_.emplace_back(device_.allocate(4 * std::ssize(block))).get();
      transfers_.upload(memory, std::as_bytes(block));
      add_pieces(lists.emplace_back(), {.values = reinterpret_cast<float*>(memory)}, std::ssize(block));
    }
    blocks_ = prepare(lists, compact);
  }

  void sum_blocks() override {
    exchange([&] {
      for (size_t index = 0; index < blocks_.size(); ++index) {
        blocks_.queue_bucket(index, device_, *communicator_);
      }
    });
  }

  void read_block(size_t index, std::span<float> block) override {
    transfers_.download(std::as_writable_bytes(block), block_memory_.at(index).get());
  }

 private:
  Buckets prepare(const std::vector<std::vector<Piece>>& lists, bool compact) {
    Buckets buckets(lists, compact ? short_type_ : Precision::kFp32, device_, transfers_);
    exchange([&] { buckets.queue_warm_up(device_, *communicator_); });
    return buckets;
  }

  // Waits for what `queue` puts in the exchange stream. An all-reduce whose peer is lost never ends, and
  // would block even the freeing of memory, so any failure aborts the communicator.
  template <typename Queue>
  void exchange(const Queue& queue) {
    constexpr double kSecondsBetweenChecks = 0.01;
    if (!communicator_) {
      throw RunError("the link between the GPUs has failed before.");
    }
    try {
      queue();
      summed_->record(Stream::kExchange);
      for (Stopwatch unchecked; !summed_->reached(); std::this_thread::yield()) {
        if (unchecked.seconds() > kSecondsBetweenChecks) {
          communicator_->check();
          unchecked = {};
        }
      }
    } catch (...) {
      communicator_.reset();
      throw;
    }
  }

  Device& device_;
  Transfers& transfers_;
  Precision short_type_;
  CudaProgram* program_ = nullptr;
  std::vector<Segment> segments_;
  Buckets gradients_;
  std::vector<Memory> block_memory_;
  Buckets blocks_;
  std::unique_ptr<Event> summed_;
  std::unique_ptr<Communicator> communicator_;
  std::string description_;
};

}  // namespace

std::unique_ptr<DeviceLink> make_link(Device& device, Transfers& transfers, const ReplicaGroup& group,
                                      Precision short_type) {
  return std::make_unique<CudaLink>(device, transfers, group, short_type);
}

}  // namespace cnnbench::engines::cuda
