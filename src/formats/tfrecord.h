#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "formats/inflater.h"
#include "formats/input_file.h"
#include "formats/record.h"

namespace cnnbench {

// CRC-32C, scrambled so that it still works on data that holds checksums itself.
uint32_t masked_crc32c(std::string_view bytes);

// `data` with its length and checksums. A TFRecord file is any number of these in a row.
std::string frame_record(std::string_view data);

// Verifies both checksums of every record. The contents, not the name, tell whether the file is plain or is
// compressed with gzip or zlib.
class TfRecordReader : public RecordReader {
 public:
  explicit TfRecordReader(const std::filesystem::path& path);

  std::optional<Record> next() override;

 private:
  std::optional<int64_t> read_length();
  std::string take(int64_t count);  // fewer at the end of the file

  InputFile file_;
  std::optional<Inflater> inflater_;
  RecordPlace place_;     // of the next record
  int64_t position_ = 0;  // of the next byte to take
};

}  // namespace cnnbench
