#pragma once

#include <atomic>
#include <cstdint>
#include <exception>
#include <thread>
#include <vector>

#include "base/arithmetic.h"

namespace cnnbench::inline base {

// Runs one loop at a time over a fixed set of threads, the caller's among them. Tasks go to whichever
// thread is free, so a core lost to the input pipeline or to a neighbour delays only one task. Idle
// threads spin briefly, since the next loop is usually microseconds away, and then sleep.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  int threads() const { return threads_; }

  // Whether the calling thread is running a task, of any pool.
  static bool inside_task();

  // Calls body(task, thread) for each task in [0, tasks), and returns when all are done. `thread`, in
  // [0, threads()), may choose scratch memory but must not affect results. Allocates nothing. Rethrows
  // the first exception of a task. Only one thread at a time may call it, and never from a task.
  template <typename Body>
  void run(int64_t tasks, const Body& body) {
    run_erased(tasks, &body, [](const void* erased, int64_t task, int thread) {
      (*static_cast<const Body*>(erased))(task, thread);
    });
  }

  // Calls body(range) on pieces of [0, total) that are about `grain` long.
  template <typename Body>
  void run_ranges(int64_t total, int64_t grain, const Body& body) {
    run(divide_up(total, grain), [&](int64_t task, int /*thread*/) {
      const int64_t begin = task * grain;
      body(Range{.begin = begin, .end = begin + grain < total ? begin + grain : total});
    });
  }

 private:
  using Call = void (*)(const void* body, int64_t task, int thread);

  // A counter on which threads can sleep. std::atomic::wait would lose wake-ups here: it lists its sleepers
  // in a table of which the program and each module have a private copy, and modules run the program's pool.
  class EventCount {
   public:
    int value() const { return value_; }
    void advance();
    void wait_for_change(int seen);

   private:
    std::atomic<int> value_ = 0;
    std::atomic<int> sleepers_ = 0;
  };

  void run_erased(int64_t tasks, const void* body, Call call);
  void take_tasks(int thread);
  void serve(int thread);
  void stop();

  int threads_;
  // The current loop. Written only while no task is unfinished, and read only by a thread that holds one.
  const void* body_ = nullptr;
  Call call_ = nullptr;
  int64_t tasks_ = 0;
  std::exception_ptr failure_;
  std::atomic<bool> failed_ = false;
  std::atomic<bool> stopping_ = false;

  // A cache line each, so that waiting on one does not slow the others down.
  alignas(64) EventCount loops_started_;
  alignas(64) std::atomic<int64_t> unclaimed_ = 0;
  alignas(64) std::atomic<int64_t> unfinished_ = 0;
  alignas(64) EventCount loops_finished_;

  std::vector<std::thread> workers_;
};

}  // namespace cnnbench::inline base
