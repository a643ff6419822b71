// A step allocates no tensor. To see that, this file stands between the whole test program, with its
// libraries, and each call of the C library that hands out memory. operator new ends in those too.

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <functional>
#include <map>
#include <new>

#include "base/arena.h"
#include "engines/harness.h"
#include "engines/registry.h"

namespace {

std::atomic<size_t> largest_allocation = 0;

void note_allocation(size_t bytes) {
  size_t largest = largest_allocation;
  while (bytes > largest && !largest_allocation.compare_exchange_weak(largest, bytes)) {
  }
}

template <typename Function>
Function* next_definition(Function* /*own*/, const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

// NOLINTBEGIN: the C library fixes these names and signatures.
#pragma GCC visibility push(default)
extern "C" {

void* mmap(void* address, size_t bytes, int protection, int flags, int file, off_t offset) noexcept {
  note_allocation(bytes);
  return next_definition(mmap, "mmap")(address, bytes, protection, flags, file, offset);
}
void* mmap64(void* address, size_t bytes, int protection, int flags, int file, off64_t offset) noexcept {
  return mmap(address, bytes, protection, flags, file, offset);
}
void* mremap(void* address, size_t old_bytes, size_t bytes, int flags, ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* place = (flags & MREMAP_FIXED) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  note_allocation(bytes);
  return next_definition(mremap, "mremap")(address, old_bytes, bytes, flags, place);
}
void* sbrk(intptr_t bytes) noexcept {
  note_allocation(bytes > 0 ? bytes : 0);
  return next_definition(sbrk, "sbrk")(bytes);
}

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
// A sanitizer owns the heap, and calls this for each block.
void __sanitizer_malloc_hook(const volatile void* /*memory*/, size_t bytes) { note_allocation(bytes); }
#else
// dlsym() itself allocates, so these call glibc's own names.
void* __libc_malloc(size_t bytes);
void* __libc_calloc(size_t count, size_t bytes);
void* __libc_realloc(void* memory, size_t bytes);
void* __libc_memalign(size_t alignment, size_t bytes);

void* malloc(size_t bytes) noexcept {
  note_allocation(bytes);
  return __libc_malloc(bytes);
}
void* calloc(size_t count, size_t bytes) noexcept {
  note_allocation(count * bytes);
  return __libc_calloc(count, bytes);
}
void* realloc(void* memory, size_t bytes) noexcept {
  note_allocation(bytes);
  return __libc_realloc(memory, bytes);
}
void* memalign(size_t alignment, size_t bytes) noexcept {
  note_allocation(bytes);
  return __libc_memalign(alignment, bytes);
}
void* aligned_alloc(size_t alignment, size_t bytes) noexcept { return memalign(alignment, bytes); }
void* valloc(size_t bytes) noexcept { return memalign(getpagesize(), bytes); }
int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  *memory = memalign(alignment, bytes);
  return *memory != nullptr ? 0 : ENOMEM;
}
#endif
}
#pragma GCC visibility pop
// NOLINTEND

namespace cnnbench::engines {
namespace {

constexpr size_t kLargestTableBytes = 4096;  // oneDNN allocates small tables of its own

// `plant` runs inside the step, after each kernel.
size_t largest_allocation_in_step(const Case& op_case, const std::function<void()>& plant = {}) {
  ThreadPool pool(2);
  const Experiment experiment(op_case);
  const auto engine = make_engine({}, pool);
  const auto program = engine->compile(experiment.graph);
  experiment.feed(*program);
  if (plant) {
    program->observe([&](const KernelTime& /*kernel*/) { plant(); });
  }
  largest_allocation = 0;
  program->run_step();
  return largest_allocation;
}

TEST(CpuEngine, AllocatesNoTensorInAStep) {
  for (const Case& op_case : op_cases()) {
    EXPECT_LE(largest_allocation_in_step(op_case), kLargestTableBytes) << op_case.name;
  }
}

// Or the compiler would drop an allocation that nothing uses.
void* used(void* memory) {
  void* volatile seen = memory;
  return seen;
}

TEST(CpuEngine, WouldBeSeenToAllocateInAnyWay) {
  constexpr size_t kBytes = 1 << 20;
  const auto map = [](auto* function, size_t bytes) {
    return function(nullptr, bytes, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  };
  // NOLINTBEGIN(*-no-malloc,*-owning-memory)
  const std::map<std::string, std::function<void()>> plants = {
      {"new", [] { operator delete(used(operator new(kBytes))); }},
      {"aligned new",
       [] { operator delete(used(operator new(kBytes, std::align_val_t{64})), std::align_val_t{64}); }},
      {"malloc", [] { free(used(malloc(kBytes))); }},
      {"calloc", [] { free(used(calloc(kBytes / 4, 4))); }},
      {"realloc", [] { free(used(realloc(used(malloc(1)), kBytes))); }},
      {"posix_memalign",
       [] {
         void* memory = nullptr;
         free(posix_memalign(&memory, 64, kBytes) == 0 ? used(memory) : nullptr);
       }},
      {"an arena", [] { const Arena arena(kBytes); }},
      {"mmap", [&] { munmap(map(mmap, kBytes), kBytes); }},
      {"mmap64", [&] { munmap(map(mmap64, kBytes), kBytes); }},
      {"mremap", [&] { munmap(mremap(map(mmap, 1), 1, kBytes, MREMAP_MAYMOVE), kBytes); }},
      {"sbrk", [] { used(sbrk(kBytes)); }}};
  // NOLINTEND(*-no-malloc,*-owning-memory)
  const Case op_case = op_cases().front();
  for (const auto& [way, plant] : plants) {
    EXPECT_GE(largest_allocation_in_step(op_case, plant), kBytes) << way;
  }
}

}  // namespace
}  // namespace cnnbench::engines
