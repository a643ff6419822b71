#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "formats/input_file.h"

namespace cnnbench {

inline constexpr int64_t kMaxRecordBytes = int64_t{64} << 20;

struct RecordPlace {
  std::string file;
  int64_t number = 1;  // within the file, from 1
  int64_t offset = 0;  // in bytes, of the record's length field

  // For any fault of this record, in its framing or in its contents.
  RunError error(std::string_view cause, std::string_view remedy) const;
};

struct Record {
  std::string bytes;
  RecordPlace place;
};

// CRC-32C, scrambled so that it still works on data that holds checksums itself.
uint32_t masked_crc32c(std::string_view bytes);

// Reads an uncompressed TFRecord file from start to end, verifying both checksums of every record.
class TfRecordReader {
 public:
  explicit TfRecordReader(const std::filesystem::path& path);

  // Nothing at the end of the file. Damage is a RunError.
  std::optional<Record> next();

 private:
  int64_t read_length() const;

  InputFile file_;
  RecordPlace place_;  // of the next record
};

}  // namespace cnnbench
