#include "input/layouts/other_formats.h"

#include <algorithm>
#include <string>
#include <system_error>
#include <vector>

#include "base/format.h"
#include "base/text.h"
#include "formats/tfrecord.h"
#include "input/layouts/listing.h"

namespace cnnbench {
namespace {

namespace fs = std::filesystem;

struct FormatSuffix {
  std::string_view suffix;
  OtherFormat format;
};

constexpr OtherFormat kArchive = {.name = "an archive", .is_archive = true};
constexpr FormatSuffix kFormatSuffixes[] = {{"parquet", {"a Parquet file"}},
                                            {"arrow", {"an Arrow file"}},
                                            {"feather", {"an Arrow file"}},
                                            {"array_record", {"an ArrayRecord file"}},
                                            {"arrayrecord", {"an ArrayRecord file"}},
                                            {"riegeli", {"a Riegeli file"}},
                                            {"rec", {"an MXNet RecordIO file"}},
                                            {"mdb", {"an LMDB database"}},
                                            {"lmdb", {"an LMDB database"}},
                                            {"ldb", {"a LevelDB database"}},
                                            {"h5", {"an HDF5 file"}},
                                            {"hdf5", {"an HDF5 file"}},
                                            {"beton", {"an FFCV file"}},
                                            {"ffcv", {"an FFCV file"}},
                                            {"mds", {"a MosaicML Streaming shard"}},
                                            {"npz", {"a NumPy file"}},
                                            {"npy", {"a NumPy file"}},
                                            {"tar", {"a tar archive, as of WebDataset", true}},
                                            {"tgz", kArchive},
                                            {"zip", kArchive},
                                            {"7z", kArchive},
                                            {"rar", kArchive}};

// The suffix need not end the name: NAME.tar.gz, and TensorFlow Datasets' NAME.parquet-00000-of-00001.
std::optional<OtherFormat> format_in_name(const std::string& name) {
  const std::vector<std::string> parts = split(lower_case(name), '.');
  for (size_t i = 1; i < parts.size(); ++i) {
    const std::string_view suffix = std::string_view(parts[i]).substr(0, parts[i].find('-'));
    const auto* known = std::ranges::find(kFormatSuffixes, suffix, &FormatSuffix::suffix);
    if (known == std::end(kFormatSuffixes)) {
      continue;
    }
    // WebDataset numbers its tars. ImageNet's own are named after a split, or n01440764.
    const std::string& stem = parts[i - 1];
    const size_t before_digits = stem.find_last_not_of("0123456789");
    const bool numbered =
        before_digits == std::string::npos ||
        (before_digits + 3 < stem.size() && (stem[before_digits] == '-' || stem[before_digits] == '_'));
    return suffix == "tar" && numbered ? OtherFormat{.name = "a WebDataset shard"} : known->format;
  }
  return std::nullopt;
}

}  // namespace

std::optional<OtherFormat> other_format_of(const fs::path& file) {
  const std::optional<OtherFormat> format = format_in_name(file.filename().string());
  std::error_code unreadable;
  const bool misnamed =
      format && fs::is_regular_file(file, unreadable) && (starts_like_tfrecord(file) || is_image(file));
  return misnamed ? std::nullopt : format;
}

void refuse_other_formats(const fs::path& folder, bool archives_too) {
  const std::optional<fs::path> file = find_file_below(folder, [&](const fs::path& each) {
    const std::optional<OtherFormat> format = other_format_of(each);
    return format && (archives_too || !format->is_archive);
  });
  if (file) {
    const OtherFormat format = other_format_of(*file).value();
    throw RunError(
        formatted("'{}' is {}, which cnnbench does not read. {}", file->string(), format.name,
                  format.is_archive
                      ? "Unpack it, so that each class has a folder of images."
                      : "Write its images into a folder for each class, and give the folder above those."));
  }
}

}  // namespace cnnbench
