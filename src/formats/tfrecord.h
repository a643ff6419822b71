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

// Whether the file starts with a sound record's header, without compression.
bool starts_like_tfrecord(const std::filesystem::path& path);

// Verifies both checksums of every record. The contents, not the name, tell whether the file is plain or is
// compressed with gzip or zlib.
class TfRecordReader : public RecordReader {
 public:
  explicit TfRecordReader(const std::filesystem::path& path);

  std::optional<Record> next() override;
  // Passes over a record, without reading its data if the file is plain. False at the end of the file.
  bool skip();

  bool is_compressed() const { return inflater_.has_value(); }
  // How far into the file, as it is stored, the records so far reach.
  int64_t stored_bytes() const { return inflater_ ? inflater_->packed_bytes_used() : position_; }

 private:
  std::optional<int64_t> read_length();
  std::string take(int64_t count);  // fewer at the end of the file

  InputFile file_;
  std::optional<Inflater> inflater_;
  RecordPlace place_;     // of the next record
  int64_t position_ = 0;  // of the next byte to take
};

}  // namespace cnnbench
