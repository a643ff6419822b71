#include "input/cache.h"

#include <utility>
#include <vector>

#include "input/shuffle.h"

namespace cnnbench {
namespace {

class RecordCache : public RecordStream {
 public:
  RecordCache(std::unique_ptr<RecordStream> source, const std::optional<Random>& shuffling)
      : source_(std::move(source)), shuffling_(shuffling) {}

  std::optional<Record> next() override {
    if (source_) {
      read_one();
    }
    if (position_ < records_.size()) {
      return records_[position_++];
    }
    position_ = 0;
    if (shuffling_) {
      shuffle(records_, *shuffling_);
    }
    return std::nullopt;
  }

 private:
  void read_one() {
    if (std::optional<Record> record = source_->next()) {
      read_if_deferred(*record);
      records_.push_back(std::move(*record));
    } else {
      source_.reset();
    }
  }

  std::unique_ptr<RecordStream> source_;  // null once all of it has been read
  std::optional<Random> shuffling_;
  std::vector<Record> records_;
  size_t position_ = 0;
};

class RepeatedRecord : public RecordStream {
 public:
  RepeatedRecord(std::unique_ptr<RecordStream> source, int64_t epoch_size)
      : source_(std::move(source)), epoch_size_(epoch_size) {}

  std::optional<Record> next() override {
    if (source_) {
      record_ = source_->next().value();
      read_if_deferred(record_);
      source_.reset();
    }
    position_ = (position_ + 1) % (epoch_size_ + 1);
    return position_ == 0 ? std::nullopt : std::optional(record_);
  }

 private:
  std::unique_ptr<RecordStream> source_;  // null once the record has been read
  int64_t epoch_size_;
  Record record_;
  int64_t position_ = 0;
};

}  // namespace

std::unique_ptr<RecordStream> cache_records(std::unique_ptr<RecordStream> source,
                                            const std::optional<Random>& shuffling) {
  return std::make_unique<RecordCache>(std::move(source), shuffling);
}

std::unique_ptr<RecordStream> repeat_first_record(std::unique_ptr<RecordStream> source, int64_t epoch_size) {
  return std::make_unique<RepeatedRecord>(std::move(source), epoch_size);
}

}  // namespace cnnbench
