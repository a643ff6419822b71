#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

namespace cnnbench {

inline constexpr int64_t kMaxRecordBytes = int64_t{64} << 20;

struct RecordPlace {
  std::string file;
  int64_t number = 0;             // within the file, from 1; 0 if the record is the whole file
  std::optional<int64_t> offset;  // in bytes, of the record's start; in a compressed file, after unpacking

  // For any fault of this record, in its framing or in its contents.
  RunError error(std::string_view cause, std::string_view remedy) const;
};

// One example of a data set, still encoded.
struct Record {
  std::string bytes;
  RecordPlace place;
  int64_t label = 0;      // for the formats that keep it apart from the bytes
  bool deferred = false;  // the bytes are those of the whole file, which has yet to be read
};

// Fetches the bytes of a deferred record, and leaves any other as it is.
void read_if_deferred(Record& record);

// Reads the records of one file from start to end.
class RecordReader {
 public:
  virtual ~RecordReader() = default;

  // Nothing at the end of the file. Damage is a RunError.
  virtual std::optional<Record> next() = 0;
};

}  // namespace cnnbench
