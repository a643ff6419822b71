#include "formats/input_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <new>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace cnnbench::formats {

// Without O_NONBLOCK, opening a pipe waits for a writer. Regular files ignore the flag.
InputFile::InputFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  struct stat status{};
  std::string fault;
  if (descriptor_ < 0 || fstat(descriptor_, &status) != 0) {
    const int code = errno;
    fault = describe_errno(code) + (code == EMFILE ? ". Raise the limit with 'ulimit -n'."
                                                   : ". Check the path and its permissions.");
  } else if (!S_ISREG(status.st_mode)) {
    fault = formatted("it is {}. Put a regular file in its place.",
                      S_ISDIR(status.st_mode) ? "a folder" : "a pipe or a device");
  }
  if (!fault.empty()) {
    if (descriptor_ >= 0) {
      close(descriptor_);
    }
    throw RunError(formatted("cannot read '{}': {}", path_.string(), fault));
  }
  size_ = status.st_size;
}

InputFile::~InputFile() { close(descriptor_); }

void InputFile::read(int64_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    const int code = errno;
    if (count > 0) {
      bytes = bytes.subspan(count);
      offset += count;
    } else if (count == 0 || code != EINTR) {
      throw RunError(formatted("cannot read '{}' at byte {}: {}.", path_.string(), offset,
                               count == 0 ? "it has shrunk since it was opened. Leave it alone during a run"
                                          : describe_errno(code) + ". Check the disk or the mount"));
    }
  }
}

std::string InputFile::read_string(int64_t offset, int64_t count) const {
  std::string bytes(count, '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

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

}  // namespace cnnbench::formats
