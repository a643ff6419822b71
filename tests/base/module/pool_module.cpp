// Like the CUDA engine, it runs the program's thread pool through its own copy of the pool's code.

#include <functional>

#include "base/module.h"
#include "base/thread_pool.h"

namespace {

void run_tasks(cnnbench::ThreadPool& pool, int64_t tasks, const std::function<void(int64_t, int)>& body) {
  pool.run(tasks, body);
}

constexpr auto* kRunTasks = run_tasks;

}  // namespace

CNNBENCH_MODULE_ENTRY const void* cnnbench_module() { return static_cast<const void*>(&kRunTasks); }
