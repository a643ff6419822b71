#include "input/shuffle.h"

#include <utility>
#include <vector>

namespace cnnbench {
namespace {

// Records read for each one that leaves, until the buffer is full.
constexpr int kReadsWhileGrowing = 4;

class ShuffleBuffer : public RecordStream {
 public:
  ShuffleBuffer(std::unique_ptr<RecordStream> source, const ShuffleOptions& options, const Random& random)
      : source_(std::move(source)), options_(options), random_(random) {}

  std::optional<Record> next() override {
    refill();
    std::vector<Record>& records = current_.records;
    if (records.empty()) {
      current_ = std::exchange(upcoming_, {});
      return std::nullopt;
    }
    std::swap(records[random_.below(std::ssize(records))], records.back());
    Record record = std::move(records.back());
    records.pop_back();
    if (options_.reuses_memory) {
      vacant_.push_back(record);
      std::swap(record, vacant_.back());  // so that it is the copy that leaves
    }
    bytes_ -= std::ssize(record.bytes);
    // The next epoch moves in only as this one moves out, so a small data set is not held twice.
    if (current_.all_read && !upcoming_.all_read && !holds(options_.full)) {
      read_into(upcoming_);
    }
    return record;
  }

 private:
  struct Epoch {
    std::vector<Record> records;
    bool all_read = false;
  };

  bool holds(const BufferSize& size) const {
    return std::ssize(current_.records) + std::ssize(upcoming_.records) >= size.records ||
           bytes_ >= size.bytes;
  }

  void refill() {
    for (int reads = 0; !current_.all_read && !holds(options_.full) &&
                        (reads < kReadsWhileGrowing || !holds(options_.start));
         ++reads) {
      read_into(current_);
    }
  }

  void read_into(Epoch& epoch) {
    if (std::optional<Record> record = source_->next()) {
      bytes_ += std::ssize(record->bytes);
      if (!vacant_.empty()) {
        vacant_.back() = *record;  // a copy, into the memory that is there
        record = std::move(vacant_.back());
        vacant_.pop_back();
      }
      epoch.records.push_back(std::move(*record));
    } else {
      epoch.all_read = true;
    }
  }

  std::unique_ptr<RecordStream> source_;
  ShuffleOptions options_;
  Random random_;
  Epoch current_;
  Epoch upcoming_;
  std::vector<Record> vacant_;
  int64_t bytes_ = 0;  // of both epochs
};

}  // namespace

std::unique_ptr<RecordStream> shuffle_records(std::unique_ptr<RecordStream> source,
                                              const ShuffleOptions& options, const Random& random) {
  return std::make_unique<ShuffleBuffer>(std::move(source), options, random);
}

}  // namespace cnnbench
