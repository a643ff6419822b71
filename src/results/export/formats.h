#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "results/export/summary.h"

namespace cnnbench::results {

// Whole files. Users' text stays text in each: never a formula, markup or a broken row. A page of HTML loads
// nothing and runs no script. CSV has a row for each run of a summary; all else has one for each case.
enum class ExportFormat : uint8_t { kHtml, kCsv, kMarkdown, kJunit };

std::optional<ExportFormat> export_format_of(const std::filesystem::path& file);  // by its ending

struct PageTitle {
  std::string heading;               // empty: one that fits the page
  std::vector<std::string> sources;  // the paths that were read
};

std::string export_as(ExportFormat format, const ResultSummary& summary, const PageTitle& title = {});
std::string export_as(ExportFormat format, const Comparison& comparison, const PageTitle& title = {});

}  // namespace cnnbench::results
