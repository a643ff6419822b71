#include "input/tools/stage_timer.h"

#include <atomic>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/progress_bar.h"
#include "base/resources.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "input/file_input.h"
#include "input/preprocess.h"

namespace cnnbench::input {
namespace {

// The first records are kept, up to either figure, to time the later stages without the disk.
constexpr int64_t kSampleRecords = 1024;
constexpr int64_t kSampleBytes = int64_t{64} << 20;

struct StageSeconds {
  double decode = 0;
  double resize = 0;
  double distort = 0;
};

class StageTimer {
 public:
  explicit StageTimer(const StageTimerConfig& config)
      : config_(config),
        input_(config.files, config.split, config.pipeline, config.seed),
        pool_(input_.threads(config.shape)),
        rates_{.threads = pool_.threads()} {}

  StageRates run() && {
    require_memory();
    time_reading();
    time_computing();
    time_pipeline();
    return rates_;
  }

 private:
  void require_memory() const {
    const int64_t needed = input_.bytes_needed(config_.shape) + kSampleBytes;
    if (const MemoryBudget budget = available_memory(); needed > budget.bytes) {
      throw RunError(
          formatted("the pipeline needs {}, but memory is limited to {} by {}. Lower --batch_size.",
                    format_bytes(needed), format_bytes(budget.bytes), budget.limited_by));
    }
  }

  // Each of `threads` calls work(thread) until that returns false or the time is up. Returns the seconds.
  double repeat(const char* label, int threads, const std::function<bool(int64_t thread)>& work) {
    ProgressBar progress(label);
    const Stopwatch clock;
    pool_.run(threads, [&](int64_t task, int /*thread*/) {
      while (work(task) && clock.seconds() < config_.seconds) {
        if (task == 0) {
          progress.show(clock.seconds() / config_.seconds);
        }
      }
    });
    return clock.seconds();
  }

  // Stops after one epoch: a second would come from the system's cache.
  void time_reading() {
    std::unique_ptr<RecordStream> records = input_.read_records();
    std::mutex mutex;  // guards all that the threads share
    int64_t count = 0;
    int64_t bytes = 0;
    const double seconds = repeat("Reading", pool_.threads(), [&](int64_t /*thread*/) {
      std::unique_lock lock(mutex);
      std::unique_ptr<RecordStream> stream = std::move(records);  // stays out once it has ended or thrown
      std::optional<formats::Record> record = stream ? stream->next() : std::nullopt;
      if (!record) {
        return false;
      }
      records = std::move(stream);
      lock.unlock();
      formats::read_if_deferred(*record);
      lock.lock();
      const bool keep = count < kSampleRecords && bytes < kSampleBytes;
      ++count;
      bytes += std::ssize(record->bytes);
      if (keep) {
        sample_.push_back(std::move(*record));
      }
      return true;
    });
    rates_.read = count / seconds;
    rates_.read_bytes = bytes / seconds;
  }

  void time_computing() {
    const BatchShape& shape = config_.shape;
    const Preprocessing stages(*config_.pipeline.dataset, config_.pipeline.recipe, config_.split, shape);
    std::vector<std::vector<float>> outputs(pool_.threads(), std::vector<float>(shape.image_values()));
    std::vector<std::vector<int32_t>> labels(pool_.threads(), std::vector<int32_t>(shape.label_values()));
    std::mutex mutex;
    StageSeconds spent;
    std::atomic<int64_t> count = 0;
    repeat("Decoding", pool_.threads(), [&](int64_t thread) {
      const int64_t index = count++;
      Random random = Random(config_.seed).fork(index);
      const Stopwatch clock;
      use_record(sample_[index % sample_.size()], input_.data(), input_.labelling(shape),
                 [&](const LabelledImage& example) {
                   stages.label(example, random, labels[thread]);
                   const Image image = stages.decode(example, random);
                   const double decoded = clock.seconds();
                   stages.resize(image, index % shape.examples, random, outputs[thread]);
                   const double resized = clock.seconds();
                   stages.distort(index % shape.examples, random, outputs[thread]);
                   const double distorted = clock.seconds();
                   const std::lock_guard lock(mutex);
                   spent.decode += decoded;
                   spent.resize += resized - decoded;
                   spent.distort += distorted - resized;
                 });
      return true;
    });
    const auto rate = [&](double thread_seconds) { return count * pool_.threads() / thread_seconds; };
    rates_.decode = rate(spent.decode);
    rates_.resize = rate(spent.resize);
    rates_.distort = stages.distorts() ? std::optional(rate(spent.distort)) : std::nullopt;
  }

  void time_pipeline() {
    // Another seed starts with other files than those that have just been read.
    const FileInput input(config_.files, config_.split, config_.pipeline, config_.seed + 1);
    const std::unique_ptr<BatchSource> source = input.open(config_.shape);
    for (int64_t i = 0; i < input.buffers(); ++i) {  // these wait for the shuffle buffer, and for fresh pages
      source->next();
    }
    int64_t count = 0;
    const double seconds = repeat("Whole pipeline", 1, [&](int64_t /*thread*/) {
      count += config_.shape.examples - source->next().padding;
      return true;
    });
    rates_.pipeline = count / seconds;
  }

  const StageTimerConfig& config_;
  FileInput input_;
  ThreadPool pool_;
  std::vector<formats::Record> sample_;
  StageRates rates_;
};

}  // namespace

StageRates time_stages(const StageTimerConfig& config) { return StageTimer(config).run(); }

}  // namespace cnnbench::input
