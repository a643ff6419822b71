#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cnnbench::input {

inline constexpr int kMaxFolderDepth = 16;

struct FolderEntry {
  std::string name;
  bool is_folder = false;  // or a link to one
};

// Sorted by the bytes of their names, and without the hidden ones that systems and programs leave behind.
// Throws a RunError if the folder cannot be listed.
std::vector<FolderEntry> list_folder(const std::filesystem::path& folder,
                                     const std::function<bool(std::string_view name)>& is_wanted = {});

std::vector<std::string> subfolders_of(const std::filesystem::path& folder);

bool is_folder(const std::filesystem::path& path);

// Whether the file has an image's suffix, or starts like a JPEG or a PNG. Formats that cannot be decoded
// count too: leaving them out would shrink the data set without a word.
bool is_image(const std::filesystem::path& file);

// A file at any depth below `folder` that `is_wanted`, a folder's own files before its subfolders'.
// It gives up after some thousands of files, and passes over folders that cannot be listed.
std::optional<std::filesystem::path> find_file_below(
    const std::filesystem::path& folder, const std::function<bool(const std::filesystem::path&)>& is_wanted);

// Of a name that is all digits.
std::optional<int64_t> whole_number(std::string_view name);

// "a, b, c and 5 more", for a message.
std::string some_of(std::span<const std::string> names);

// The formats in which data sets are also passed around, so that a refusal can name them.

struct OtherFormat {
  std::string_view name;    // "a Parquet file"
  bool is_archive = false;  // unpacking it may give a layout that is read
};

// By the file's name, unless it starts like a TFRecord file.
std::optional<OtherFormat> other_format_of(const std::filesystem::path& file);

// Throws a RunError that names the format, if a file of one lies at any depth below `folder`.
void refuse_other_formats(const std::filesystem::path& folder, bool archives_too);

}  // namespace cnnbench::input
