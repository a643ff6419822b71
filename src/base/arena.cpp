#include "base/arena.h"

#include <sys/mman.h>

#include <cerrno>
#include <memory>

#include "base/error.h"
#include "base/sanitizers.h"
#include "base/text.h"

namespace cnnbench::inline base {
namespace {

constexpr size_t kHugePageBytes = size_t{2} << 20;

}  // namespace

Arena::Arena(int64_t bytes)
    : mapped_bytes_(bytes + kHugePageBytes),
      mapping_(mmap(nullptr, mapped_bytes_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (mapping_ == MAP_FAILED) {
    throw RunError(formatted("cannot allocate {}: {}. Lower --batch_size, or free some memory.",
                             format_bytes(bytes), describe_errno(errno)));
  }
  void* start = mapping_;
  size_t room = mapped_bytes_;
  data_ = static_cast<std::byte*>(std::align(kHugePageBytes, bytes, start, room));
  madvise(data_, bytes, MADV_HUGEPAGE);  // only advice: small pages work too
  poison({data_ + bytes, room - bytes});
}

Arena::~Arena() {
  unpoison({static_cast<std::byte*>(mapping_), mapped_bytes_});
  munmap(mapping_, mapped_bytes_);
}

}  // namespace cnnbench::inline base
