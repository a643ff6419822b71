#include "input/example_count.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <system_error>
#include <vector>

#include "base/arithmetic.h"
#include "formats/cifar.h"
#include "formats/tfrecord.h"

namespace cnnbench {
namespace {

// Passing over a record costs one small read of the disk; in a compressed file or a pickle, all of its bytes.
constexpr int64_t kRecordsToSample = 3'000;
constexpr int64_t kMostRecordsToSkip = 12'000;
constexpr int64_t kMostBytesToRead = int64_t{256} << 20;
constexpr int64_t kMostSmallRecords = 200'000;  // within kMostBytesToRead
constexpr int64_t kFilesToSample = 16;

struct FileSample {
  int64_t records = 0;
  int64_t bytes = 0;  // that those take on the disk
  bool whole = true;
  bool read_in_full = false;  // its records cannot be passed over
};

FileSample sample_file(const DataFiles& data, size_t index, int64_t size, int64_t most_records) {
  FileSample sample{.bytes = size};
  try {
    if (data.layout == Layout::kCifarBatches) {
      sample.read_in_full = true;
      sample.records = count_cifar_images(data.path(data.files[index]));
      return sample;
    }
    TfRecordReader reader(data.path(data.files[index]));
    sample.read_in_full = reader.is_compressed();
    while (reader.skip()) {
      const bool enough = ++sample.records >= most_records ||
                          (sample.read_in_full && reader.stored_bytes() >= kMostBytesToRead);
      if (enough && reader.stored_bytes() < size) {
        sample.whole = false;
        sample.bytes = reader.stored_bytes();
        break;
      }
    }
    return sample;
  } catch (const RunError&) {
    return sample;
  }
}

class ExampleCounter {
 public:
  explicit ExampleCounter(const DataFiles& data) : data_(data), files_(std::ssize(data.files)) {
    for (const DataFile& file : data.files) {
      std::error_code unreadable;
      const auto size = static_cast<int64_t>(std::filesystem::file_size(data.path(file), unreadable));
      bytes_ += sizes_.emplace_back(unreadable ? 0 : size);
    }
  }

  ExampleCount count(int64_t standard_size) {
    // Halving steps spread the samples over the files, however few are taken.
    std::vector<int64_t> order;
    for (const int64_t part : {0, 8, 4, 12, 2, 10, 6, 14, 1, 9, 5, 13, 3, 11, 7, 15}) {
      if (const int64_t index = part * files_ / kFilesToSample; std::ranges::count(order, index) == 0) {
        order.push_back(index);
      }
    }
    for (const int64_t index : order) {
      add(sample_file(data_, index, sizes_[index], kMostRecordsToSkip));
      if (is_standard(standard_size)) {
        return {.examples = standard_size};
      }
      if (sampled_records_ >= kRecordsToSample || (read_in_full_ && sampled_bytes_ >= kMostBytesToRead / 2)) {
        break;
      }
    }
    if (whole_ && std::ssize(counts_) == files_) {
      return {.examples = sampled_records_};
    }
    const int64_t estimate = has_equal_files() ? std::llround(mean_count() * files_) : by_bytes();
    if (bytes_ <= kMostBytesToRead ? estimate <= kMostSmallRecords
                                   : estimate <= kMostRecordsToSkip && !read_in_full_) {
      return {.examples = count_all()};
    }
    // A sample cannot tell the standard split from one that is within its error of it.
    const bool near_standard =
        !whole_ && data_.faults.empty() && std::abs(estimate - standard_size) < standard_size / 30;
    return {.examples = near_standard ? standard_size : estimate, .estimated = true};
  }

 private:
  void add(const FileSample& sample) {
    counts_.push_back(sample.records);
    sampled_records_ += sample.records;
    sampled_bytes_ += sample.bytes;
    whole_ = whole_ && sample.whole;
    read_in_full_ = read_in_full_ || sample.read_in_full;
  }

  double mean_count() const { return static_cast<double>(sampled_records_) / std::ssize(counts_); }

  int64_t by_bytes() const {
    return std::llround(static_cast<double>(sampled_records_) * bytes_ /
                        std::max<int64_t>(sampled_bytes_, 1));
  }

  // Converters deal the examples out evenly, so a shard's count is a better guide than its images' sizes.
  bool has_equal_files() const {
    const auto [fewest, most] = std::ranges::minmax(counts_);
    const auto [smallest, largest] = std::ranges::minmax(sizes_);
    return whole_ && counts_.size() > 1 && most - fewest <= 1 && largest <= smallest * 3 / 2;
  }

  bool is_standard(int64_t standard_size) const {
    const auto is_even_part = [&](int64_t count) {
      return count == standard_size / files_ || count == divide_up(standard_size, files_);
    };
    const bool could_be_counted = bytes_ <= kMostBytesToRead && standard_size <= kMostSmallRecords;
    return !could_be_counted && whole_ && data_.faults.empty() && sampled_records_ >= kRecordsToSample / 4 &&
           std::ranges::all_of(counts_, is_even_part) && by_bytes() > standard_size / 2 &&
           by_bytes() < standard_size * 2;
  }

  int64_t count_all() const {
    int64_t records = 0;
    for (int64_t index = 0; index < files_; ++index) {
      records += sample_file(data_, index, sizes_[index], std::numeric_limits<int64_t>::max()).records;
    }
    return records;
  }

  const DataFiles& data_;
  int64_t files_;
  std::vector<int64_t> sizes_;
  int64_t bytes_ = 0;
  std::vector<int64_t> counts_;  // of the sampled files
  int64_t sampled_records_ = 0;
  int64_t sampled_bytes_ = 0;
  bool whole_ = true;  // each sampled file was counted to its end
  bool read_in_full_ = false;
};

}  // namespace

ExampleCount count_examples(const DataFiles& data, int64_t standard_size) {
  if (data.layout == Layout::kClassFolders) {
    return {.examples = std::ssize(data.files)};
  }
  return ExampleCounter(data).count(standard_size);
}

}  // namespace cnnbench
