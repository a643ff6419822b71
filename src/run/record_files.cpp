#include "run/record_files.h"

#include "base/files.h"

namespace cnnbench {

void prepare_record_file(const std::filesystem::path& file, std::string_view flag) {
  if (file.has_parent_path()) {
    create_folder(file.parent_path(), flag);
  }
  require_writable(file);
}

void write_trace(const TraceConfig& config, std::span<const TraceSpan> spans, std::string_view device,
                 double unix_start_seconds) {
  write_file(config.file, config.chrome_format ? format_chrome_trace(spans, device)
                                               : format_step_stats(spans, device, unix_start_seconds));
}

}  // namespace cnnbench
