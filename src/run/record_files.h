#pragma once

#include <filesystem>
#include <span>
#include <string_view>

#include "report/trace.h"
#include "run/watch_config.h"

namespace cnnbench {

// Makes the file's folder, and throws what writing the file would throw. `flag` chose it.
void prepare_record_file(const std::filesystem::path& file, std::string_view flag);

// Of a step that began at `unix_start_seconds`.
void write_trace(const TraceConfig& config, std::span<const TraceSpan> spans, std::string_view device,
                 double unix_start_seconds);

}  // namespace cnnbench
