#pragma once

#include <filesystem>
#include <list>
#include <span>
#include <string_view>

#include "base/files.h"
#include "report/console.h"
#include "report/trace.h"
#include "run/run_config.h"

namespace cnnbench::run {

// Makes the file's folder, and throws what writing the file would throw. `flag` chose it.
void prepare_record_file(const std::filesystem::path& file, std::string_view flag);

// A partial result that would replace a whole one goes beside it, with a note.
void write_result_file(const std::filesystem::path& file, std::string_view json,
                       const report::Console& console);

// Of a step that began at `unix_start_seconds`.
void write_trace(const TraceConfig& config, std::span<const report::TraceSpan> spans, std::string_view device,
                 double unix_start_seconds);

// Ranks that a launcher has started, but that nothing connects, all get the same flags, and each writes the
// outputs. Whether those are the same files depends on what their hosts share, which only a lock can tell.
class OutputLocks {
 public:
  // Takes none in any other run. Throws a RunError if another rank has one of the outputs.
  explicit OutputLocks(const RunConfig& config);

 private:
  // Its file goes with it, unless another rank holds that.
  struct Lock {
    explicit Lock(const std::filesystem::path& path) : file(path), lock(path) {}
    ~Lock();

    std::filesystem::path file;
    FileLock lock;
  };

  void take(const std::filesystem::path& output, std::string_view flag);

  std::list<Lock> locks_;
};

}  // namespace cnnbench::run
