// A module that ends the process if any of its code runs.

#include <cstdlib>

namespace {

[[gnu::constructor]] void when_loaded() { std::abort(); }

#ifdef FOREIGN_ID
[[gnu::used]] constexpr char kBuildId[] = "CNNBENCH_BUILD_ID=" FOREIGN_ID;
#endif

}  // namespace

extern "C" __attribute__((visibility("default"))) const void* cnnbench_module() { return nullptr; }
