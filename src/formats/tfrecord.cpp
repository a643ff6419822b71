#include "formats/tfrecord.h"

#include <crc32c/crc32c.h>

#include <algorithm>
#include <bit>
#include <span>
#include <utility>

#include "base/format.h"
#include "base/text.h"
#include "formats/bytes.h"

// A record is a 64-bit length, that length's checksum, the data, and the data's checksum.

namespace cnnbench {
namespace {

constexpr int64_t kLengthBytes = 8;
constexpr int64_t kChecksumBytes = 4;
constexpr int64_t kHeaderBytes = kLengthBytes + kChecksumBytes;
constexpr std::string_view kCopyAgain = "Copy or convert this file again, or move it out of the folder.";

bool ends_with_own_checksum(std::string_view bytes) {
  const size_t data_bytes = bytes.size() - kChecksumBytes;
  return masked_crc32c(bytes.substr(0, data_bytes)) == load_little_endian<uint32_t>(bytes.substr(data_bytes));
}

// A sound record's length may start with the same bytes, so ask only after its checksum has failed.
void refuse_if_compressed(std::string_view start_of_file, const RecordPlace& place) {
  if (start_of_file.starts_with("\x1F\x8B\x08")) {
    throw place.error("the file is compressed with gzip", "Decompress it with 'gzip -dc'.");
  }
  // One spelling for each of the four classes of compression level.
  for (const std::string_view zlib_header : {"\x78\x01", "\x78\x5E", "\x78\x9C", "\x78\xDA"}) {
    if (start_of_file.starts_with(zlib_header)) {
      throw place.error("the file is compressed with zlib", "Decompress it with 'pigz -dzc'.");
    }
  }
}

}  // namespace

RunError RecordPlace::error(std::string_view cause, std::string_view remedy) const {
  return RunError{formatted("'{}', record {} at byte {}: {}. {}", file, number, offset, cause, remedy)};
}

uint32_t masked_crc32c(std::string_view bytes) {
  return std::rotr(crc32c::Crc32c(bytes.data(), bytes.size()), 15) + 0xA282EAD8;
}

TfRecordReader::TfRecordReader(const std::filesystem::path& path)
    : file_(path), place_{.file = path.string()} {}

std::optional<Record> TfRecordReader::next() {
  if (place_.offset == file_.size()) {
    return std::nullopt;
  }
  const int64_t length = read_length();
  Record record{.bytes = std::string(length + kChecksumBytes, '\0'), .place = place_};
  file_.read(place_.offset + kHeaderBytes, std::as_writable_bytes(std::span(record.bytes)));
  if (!ends_with_own_checksum(record.bytes)) {
    throw place_.error(formatted("its {} bytes of data do not match their checksum", length), kCopyAgain);
  }
  record.bytes.resize(length);
  ++place_.number;
  place_.offset += kHeaderBytes + length + kChecksumBytes;
  return record;
}

int64_t TfRecordReader::read_length() const {
  const int64_t left = file_.size() - place_.offset;
  std::string header(std::min(left, kHeaderBytes), '\0');
  file_.read(place_.offset, std::as_writable_bytes(std::span(header)));
  if (left < kHeaderBytes || !ends_with_own_checksum(header)) {
    if (place_.offset == 0) {
      refuse_if_compressed(header, place_);
    }
    throw place_.error(
        left < kHeaderBytes
            ? "the file ends inside the record's header"
            : "its length does not match its checksum, so the file is damaged or is no TFRecord",
        kCopyAgain);
  }
  const auto length = load_little_endian<uint64_t>(header);
  if (std::cmp_greater(length, left - kHeaderBytes - kChecksumBytes)) {
    throw place_.error(
        formatted("it declares {} bytes of data, but the file ends {} bytes after its start", length, left),
        kCopyAgain);
  }
  if (length > kMaxRecordBytes) {
    throw place_.error(
        formatted("its {} bytes are over the limit of {}", length, format_bytes(kMaxRecordBytes)),
        "Store a smaller image.");
  }
  return static_cast<int64_t>(length);
}

}  // namespace cnnbench
