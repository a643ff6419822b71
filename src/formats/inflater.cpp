#include "formats/inflater.h"

#include <zlib.h>

#include <algorithm>
#include <new>

#include "base/format.h"
#include "formats/bytes.h"

namespace cnnbench {
namespace {

constexpr int64_t kPieceBytes = int64_t{128} << 10;
constexpr int kDetectWrapper = 32;  // added to the window's bits, lets zlib take either header

}  // namespace

bool looks_compressed(std::string_view start_of_file) {
  if (start_of_file.size() < 2) {
    return false;
  }
  const auto first = static_cast<uint8_t>(start_of_file[0]);
  const auto second = static_cast<uint8_t>(start_of_file[1]);
  // RFC 1950: the method, a window of at most 32 KiB, and a check.
  const bool zlib = (first & 0x8F) == Z_DEFLATED && (first * 256 + second) % 31 == 0;
  return zlib || start_of_file.starts_with("\x1F\x8B");
}

Inflater::Inflater(const InputFile& file) : file_(file), stream_(std::make_unique<z_stream>()) {
  if (inflateInit2(stream_.get(), MAX_WBITS + kDetectWrapper) != Z_OK) {
    throw std::bad_alloc();
  }
}

Inflater::~Inflater() { inflateEnd(stream_.get()); }

int64_t Inflater::read(std::span<char> bytes) {
  stream_->next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream_->avail_out = bytes.size();
  while (stream_->avail_out > 0) {
    const bool has_input = stream_->avail_in > 0 || refill();
    if (!has_input && !inside_stream_) {
      break;
    }
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    inside_stream_ = status != Z_STREAM_END;
    if (status == Z_STREAM_END) {
      inflateReset(stream_.get());
    } else if (status == Z_BUF_ERROR) {
      throw FormatError(formatted("the compressed file ends early, after {} bytes", file_.size()));
    } else if (status == Z_MEM_ERROR) {
      throw std::bad_alloc();
    } else if (status != Z_OK) {
      throw FormatError(formatted("the compressed data is damaged ({})",
                                  stream_->msg != nullptr ? stream_->msg : "it needs a dictionary"));
    }
  }
  return std::ssize(bytes) - stream_->avail_out;
}

int64_t Inflater::packed_bytes_used() const { return offset_ - stream_->avail_in; }

bool Inflater::refill() {
  packed_ = file_.read_string(offset_, std::min(kPieceBytes, file_.size() - offset_));
  offset_ += std::ssize(packed_);
  stream_->next_in = reinterpret_cast<Bytef*>(packed_.data());
  stream_->avail_in = packed_.size();
  return !packed_.empty();
}

}  // namespace cnnbench
