#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

// The formats in which data sets are also passed around, so that a refusal can name them.

namespace cnnbench {

struct OtherFormat {
  std::string_view name;    // "a Parquet file"
  bool is_archive = false;  // unpacking it may give a layout that is read
};

// By the file's name, unless it starts like a TFRecord file.
std::optional<OtherFormat> other_format_of(const std::filesystem::path& file);

// Throws a RunError that names the format, if a file of one lies at any depth below `folder`.
void refuse_other_formats(const std::filesystem::path& folder, bool archives_too);

}  // namespace cnnbench
