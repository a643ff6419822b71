#include "input/prefetch.h"

#include <array>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>
#include <vector>

#include "base/arena.h"
#include "base/error.h"
#include "base/format.h"

namespace cnnbench {
namespace {

class Prefetcher : public BatchSource {
 public:
  Prefetcher(const BatchShape& shape, std::unique_ptr<RecordStream> records, PrepareExample prepare)
      : shape_(shape),
        prepare_(std::move(prepare)),
        images_(kPrefetchBuffers * shape.examples * shape.image_values() * int64_t{sizeof(float)}),
        labels_(kPrefetchBuffers * shape.examples),
        records_(std::move(records)) {}

  ~Prefetcher() override {
    {
      const std::lock_guard lock(state_mutex_);
      stopping_ = true;
    }
    room_.notify_all();
    for (std::thread& worker : workers_) {
      worker.join();
    }
  }

  // Not in the constructor: if one thread fails to start, the destructor must still stop the others.
  void start(int threads) {
    try {
      while (std::ssize(workers_) < threads) {
        workers_.emplace_back([this] { work(); });
      }
    } catch (const std::system_error& error) {
      throw RunError(
          formatted("cannot start input thread {} of {}: {}. Lower --datasets_num_private_threads.",
                    workers_.size() + 1, threads, error.code().message()));
    }
  }

  Batch next() override {
    std::unique_lock lock(state_mutex_);
    const int64_t first = batches_delivered_ * shape_.examples;
    claimable_ = first + kPrefetchBuffers * shape_.examples;  // the previous batch's buffer is back
    room_.notify_one();

    int64_t& prepared = prepared_[batches_delivered_ % kPrefetchBuffers];
    // An example that is still in progress might fail too, and be the earlier one.
    progress_.wait(lock, [&] { return prepared == shape_.examples || (failure_ && in_progress_ == 0); });
    if (prepared < shape_.examples) {
      std::rethrow_exception(failure_);
    }
    prepared = 0;
    ++batches_delivered_;
    return {.images = images_from(first, shape_.examples),
            .labels = std::span(labels_).subspan(row_of(first), shape_.examples)};
  }

 private:
  int64_t row_of(int64_t index) const { return index % (kPrefetchBuffers * shape_.examples); }

  std::span<float> images_from(int64_t index, int64_t count) const {
    return {reinterpret_cast<float*>(images_.data()) + row_of(index) * shape_.image_values(),
            static_cast<size_t>(count * shape_.image_values())};
  }

  void work() {
    while (true) {
      // Claiming and reading under one lock is what pairs example i with record i.
      std::unique_lock reading(records_mutex_);
      const std::optional<int64_t> index = claim();
      if (!index) {
        return;
      }
      try {
        const Record record = read_record();
        reading.unlock();
        labels_[row_of(*index)] = prepare_(record, *index, images_from(*index, 1));
        finish(*index, nullptr);
      } catch (...) {
        finish(*index, std::current_exception());
      }
    }
  }

  // Waits for a free row. Nothing once there is no more to do.
  std::optional<int64_t> claim() {
    std::unique_lock lock(state_mutex_);
    room_.wait(lock, [&] { return stopping_ || claimed_ < claimable_; });
    if (stopping_ || failure_) {
      return std::nullopt;
    }
    ++in_progress_;
    return claimed_++;
  }

  Record read_record() {
    while (true) {
      if (std::optional<Record> record = records_->next()) {
        return std::move(*record);
      }
    }
  }

  void finish(int64_t index, const std::exception_ptr& failure) {
    const std::lock_guard lock(state_mutex_);
    --in_progress_;
    int64_t& prepared = prepared_[row_of(index) / shape_.examples];
    if (!failure) {
      ++prepared;
    } else if (!failure_ || index < failed_index_) {
      failure_ = failure;
      failed_index_ = index;
    }
    if (prepared == shape_.examples || failure_) {
      progress_.notify_one();
    }
  }

  BatchShape shape_;
  PrepareExample prepare_;
  // A ring of rows, each written by the thread that has claimed it.
  Arena images_;
  std::vector<int32_t> labels_;

  // Held across reads from disk, so next() never takes it.
  std::mutex records_mutex_;
  std::unique_ptr<RecordStream> records_;

  std::mutex state_mutex_;            // guards the rest, but for workers_
  std::condition_variable room_;      // the holder of records_mutex_ waits here
  std::condition_variable progress_;  // next() waits here
  int64_t claimed_ = 0;
  int64_t claimable_ = kPrefetchBuffers * shape_.examples;
  int64_t in_progress_ = 0;
  std::array<int64_t, kPrefetchBuffers> prepared_{};  // examples in each buffer
  int64_t batches_delivered_ = 0;
  std::exception_ptr failure_;  // of the earliest example that failed
  int64_t failed_index_ = 0;
  bool stopping_ = false;

  std::vector<std::thread> workers_;
};

}  // namespace

std::unique_ptr<BatchSource> prefetch_batches(const BatchShape& shape, std::unique_ptr<RecordStream> records,
                                              PrepareExample prepare, int threads) {
  auto prefetcher = std::make_unique<Prefetcher>(shape, std::move(records), std::move(prepare));
  prefetcher->start(threads);
  return prefetcher;
}

}  // namespace cnnbench
