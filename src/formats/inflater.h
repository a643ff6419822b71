#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "formats/input_file.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's

namespace cnnbench {

// Whether a file that starts with these bytes may be a gzip or zlib stream.
bool looks_compressed(std::string_view start_of_file);

// Unpacks a gzip or zlib file piece by piece. Several streams in a row, as `cat` makes them, read as one.
class Inflater {
 public:
  explicit Inflater(const InputFile& file);  // borrows it
  ~Inflater();
  Inflater(const Inflater&) = delete;
  Inflater& operator=(const Inflater&) = delete;

  // Returns how many of `bytes` it has filled: all, unless the data ends first. Throws a FormatError if the
  // file is damaged or cut short.
  int64_t read(std::span<char> bytes);
  int64_t packed_bytes_used() const;

 private:
  bool refill();

  const InputFile& file_;
  int64_t offset_ = 0;  // of the first byte not yet in packed_
  std::string packed_;
  std::unique_ptr<z_stream_s> stream_;
  bool inside_stream_ = false;
};

}  // namespace cnnbench
