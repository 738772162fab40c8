// Threads for kernels that no framework lends any to.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <cstdlib>
#include <exception>
#include <mutex>
#include <thread>

#include <opwright/base/platform.hpp>
#include <opwright/call/loop.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Runs one loop at a time. A loop that finds the pool busy, a nested one too, runs on its caller.
class ThreadPool {
 public:
  /// OPWRIGHT_NUM_THREADS, or else the cores that this process may use. The caller is one of them.
  static int64_t thread_count() {
    static const int64_t count = [] {
      constexpr int64_t kMost = 1024;
      const char* text = std::getenv("OPWRIGHT_NUM_THREADS");
      const int64_t wanted = text != nullptr ? std::strtoll(text, nullptr, 10) : 0;
      return std::clamp<int64_t>(wanted > 0 ? wanted : usable_cores(), 1, kMost);
    }();
    return count;
  }

  /// See `opwright_host::parallel_for`.
  static void parallel_for(int64_t count, int64_t grain, opwright_task task, void* data) {
    const LoopPieces pieces(count, grain, thread_count(), task, data);
    if (pieces.size() == 1) return task(data, 0, count);
    SharedLoop loop(pieces);
    of_this_process().run(loop);
  }

 private:
  // Never destroyed, since its threads never end. A forked child has none of them and starts anew.
  static ThreadPool& of_this_process() {
    static std::atomic<ThreadPool*> current = nullptr;
    ThreadPool* pool = current.load();
    if (pool != nullptr && pool->process_ == process_id()) return *pool;
    auto* fresh = new ThreadPool;
    if (!current.compare_exchange_strong(pool, fresh)) {
      delete fresh;
      return *pool;
    }
    try {
      for (int64_t i = 1; i < thread_count(); ++i)
        std::thread([fresh] { fresh->serve(); }).detach();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer threads will do.
    }
    return *fresh;
  }

  void run(SharedLoop& loop) {
    if (busy_.exchange(true)) return loop.work();
    std::unique_lock lock(mutex_);
    loop_ = &loop;
    ++generation_;
    lock.unlock();
    started_.notify_all();
    loop.work();
    lock.lock();
    loop_ = nullptr;
    finished_.wait(lock, [&] { return helpers_ == 0; });
    busy_ = false;
  }

  [[noreturn]] void serve() {
    std::unique_lock lock(mutex_);
    for (uint64_t served = 0;;) {
      started_.wait(lock, [&] { return loop_ != nullptr && generation_ != served; });
      served = generation_;
      SharedLoop& loop = *loop_;
      ++helpers_;
      lock.unlock();
      loop.work();
      lock.lock();
      if (--helpers_ == 0) finished_.notify_one();
    }
  }

  const int64_t process_ = process_id();
  std::atomic<bool> busy_ = false;
  std::mutex mutex_;
  std::condition_variable started_;
  std::condition_variable finished_;
  SharedLoop* loop_ = nullptr;
  uint64_t generation_ = 0;
  int64_t helpers_ = 0;  // The threads of the pool that are inside `loop_`.
};

OPWRIGHT_END_DETAIL
