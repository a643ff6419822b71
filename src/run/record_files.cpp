#include "run/record_files.h"

#include <unistd.h>

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"

namespace cnnbench::run {

void prepare_record_file(const std::filesystem::path& file, std::string_view flag) {
  if (file.has_parent_path()) {
    create_folder(file.parent_path(), flag);
  }
  require_writable(file);
}

void write_result_file(const std::filesystem::path& file, std::string_view json,
                       const report::Console& console) {
  const auto is_whole = [](std::string_view text) {
    return text.find("\"partial\": false") != std::string_view::npos;
  };
  if (is_whole(json) || !would_replace_contents(file) || !is_whole(read_file_if_present(file).value_or(""))) {
    write_file(file, json);
    return;
  }
  const std::string beside = file.string() + ".partial";
  write_file(beside, json);
  console.note(formatted("'{}' keeps the whole result that it holds, and this partial one is in '{}'.",
                         file.string(), beside));
}

void write_trace(const TraceConfig& config, std::span<const report::TraceSpan> spans, std::string_view device,
                 double unix_start_seconds) {
  write_file(config.file, config.chrome_format
                              ? report::format_chrome_trace(spans, device)
                              : report::format_step_stats(spans, device, unix_start_seconds));
}

OutputLocks::OutputLocks(const RunConfig& config) {
  if (std::ranges::count(config.warnings, "unconnected_ranks", &measure::Warning::code) == 0) {
    return;
  }
  const std::filesystem::path& logs = config.watch.benchmark_log.folder;
  std::error_code ignored;  // the watchers, which would make these folders later, report a failure
  create_directories(logs, ignored);
  create_directories(config.watch.trace.file.parent_path(), ignored);
  create_directories(config.engine.graph_file.parent_path(), ignored);
  take(config.outputs.result, "json");
  take(config.outputs.weights, "save_weights");
  take(config.outputs.onnx, "save_onnx");
  take(config.outputs.batch, "save_batch");
  take(config.watch.trace.file, "trace_file");
  take(config.engine.graph_file, "graph_file");
  take(logs.empty() ? logs : logs / "metric.log", "benchmark_log_dir");
}

void OutputLocks::take(const std::filesystem::path& output, std::string_view flag) {
  if (std::error_code ignored; output.empty() || is_other(output, ignored) || console_stream_behind(output)) {
    return;
  }
  // The output itself cannot be locked: it may not exist yet, and a rename will replace it.
  std::filesystem::path file = follow_links(output);
  file.replace_filename("." + file.filename().string() + ".lock");
  // If the file cannot be opened, the check of the output itself gives the reason later.
  if (locks_.emplace_back(file).lock.busy()) {
    throw RunError(
        formatted("another rank writes '{}' too, so one would destroy the other's work. Connect the "
                  "ranks with --variable_update=horovod, give each its own --{}, or test each host "
                  "with 'cnnbench each host'.",
                  output.string(), flag));
  }
}

OutputLocks::Lock::~Lock() {
  if (lock.open_error() == 0 && !lock.busy()) {
    unlink(file.c_str());
  }
}

}  // namespace cnnbench::run
