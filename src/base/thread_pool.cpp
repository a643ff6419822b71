#include "base/thread_pool.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <climits>
#include <system_error>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/floats.h"
#include "base/text.h"

namespace cnnbench::inline base {
namespace {

// Waking a sleeping thread costs about 50 us in a virtual machine. Most gaps between loops are shorter
// than this.
constexpr double kSpinSeconds = 500e-6;

thread_local bool running_task = false;

}  // namespace

void ThreadPool::EventCount::advance() {
  ++value_;
  if (sleepers_ > 0) {
    syscall(SYS_futex, &value_, FUTEX_WAKE_PRIVATE, INT_MAX, nullptr, nullptr, 0);
  }
}

void ThreadPool::EventCount::wait_for_change(int seen) {
  const Stopwatch waited;
  while (value_ == seen) {
    if (waited.seconds() > kSpinSeconds) {
      ++sleepers_;  // first, so that either advance() sees it or the kernel sees the new value
      syscall(SYS_futex, &value_, FUTEX_WAIT_PRIVATE, seen, nullptr, nullptr, 0);
      --sleepers_;
    } else {
      std::this_thread::yield();  // with more threads than cores, another may be the one we wait for
    }
  }
}

ThreadPool::ThreadPool(int threads) : threads_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) {
      workers_.emplace_back([this, thread] { serve(thread); });
    }
  } catch (const std::system_error& error) {
    stop();
    throw RunError(
        formatted("cannot start {} threads: {}. Lower --num_intra_threads.", threads, error.what()));
  }
}

ThreadPool::~ThreadPool() { stop(); }

bool ThreadPool::inside_task() { return running_task; }

void ThreadPool::stop() {
  stopping_ = true;
  loops_started_.advance();
  for (std::thread& worker : workers_) {
    worker.join();
  }
}

void ThreadPool::run_erased(int64_t tasks, const void* body, Call call) {
  if (tasks <= 0) {
    return;
  }
  const int finished_before = loops_finished_.value();
  body_ = body;
  call_ = call;
  tasks_ = tasks;
  unfinished_ = tasks;
  unclaimed_ = tasks;
  if (tasks > 1) {
    loops_started_.advance();
  }
  take_tasks(0);
  loops_finished_.wait_for_change(finished_before);
  if (failed_.exchange(false)) {
    std::rethrow_exception(std::exchange(failure_, nullptr));
  }
}

void ThreadPool::take_tasks(int thread) {
  const FlushDenormals flush;  // on every thread alike, or results would depend on who ran what
  const bool is_nested = std::exchange(running_task, true);  // a task may run a pool of its own
  int64_t finished = 0;
  // Counting down lets a thread that comes late, even in the next loop, claim a task without first
  // reading anything that the caller may be rewriting.
  for (int64_t left = unclaimed_--; left > 0; left = unclaimed_--) {
    try {
      call_(body_, tasks_ - left, thread);
    } catch (...) {
      if (!failed_.exchange(true)) {
        failure_ = std::current_exception();
      }
    }
    ++finished;
  }
  running_task = is_nested;
  if (finished > 0 && (unfinished_ -= finished) == 0) {
    loops_finished_.advance();
  }
}

void ThreadPool::serve(int thread) {
  for (int seen = 0;;) {
    loops_started_.wait_for_change(seen);
    seen = loops_started_.value();
    if (stopping_) {
      return;
    }
    take_tasks(thread);
  }
}

}  // namespace cnnbench::inline base
