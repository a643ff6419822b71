#include "input/interleave.h"

#include <deque>
#include <numeric>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/format.h"
#include "input/shuffle.h"

namespace cnnbench {
namespace {

class InterleavedFiles : public RecordStream {
 public:
  InterleavedFiles(std::shared_ptr<const DataFiles> data, int cycle_length,
                   const std::optional<Random>& shuffling)
      : data_(std::move(data)),
        order_(data_->files.size()),
        cycle_length_(cycle_length),
        shuffling_(shuffling) {
    std::iota(order_.begin(), order_.end(), 0);
    start_epoch();
  }

  std::optional<Record> next() override {
    while (unopened_ < order_.size() || !rotation_.empty()) {
      std::unique_ptr<RecordReader> reader = take_turn();
      if (std::optional<Record> record = reader->next()) {
        rotation_.push_back(std::move(reader));
        epoch_is_empty_ = false;
        return record;
      }
    }
    if (epoch_is_empty_) {
      throw RunError(
          formatted("the {} in '{}' hold no records: all {} are empty. Copy or convert them again.",
                    name_of(data_->layout), data_->folder.string(), order_.size()));
    }
    start_epoch();
    return std::nullopt;
  }

 private:
  void start_epoch() {
    if (shuffling_) {
      shuffle(order_, *shuffling_);
    }
    unopened_ = 0;
    epoch_is_empty_ = true;
  }

  std::unique_ptr<RecordReader> take_turn() {
    if (std::ssize(rotation_) < cycle_length_ && unopened_ < order_.size()) {
      return data_->open(data_->files[order_[unopened_++]]);
    }
    std::unique_ptr<RecordReader> reader = std::move(rotation_.front());
    rotation_.pop_front();
    return reader;
  }

  std::shared_ptr<const DataFiles> data_;
  std::vector<size_t> order_;
  int cycle_length_;
  std::optional<Random> shuffling_;
  size_t unopened_ = 0;  // the place in order_ of the first file that this epoch has not opened
  std::deque<std::unique_ptr<RecordReader>> rotation_;
  bool epoch_is_empty_ = true;
};

}  // namespace

std::unique_ptr<RecordStream> interleave_files(std::shared_ptr<const DataFiles> data, int cycle_length,
                                               const std::optional<Random>& shuffling) {
  return std::make_unique<InterleavedFiles>(std::move(data), cycle_length, shuffling);
}

}  // namespace cnnbench
