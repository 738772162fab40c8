// Splits a parallel loop, for a host whose threads only run tasks.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>

#include <opwright/abi.h>
#include <opwright/kernel/grid.hpp>

OPWRIGHT_BEGIN_DETAIL

/// The ranges of one `opwright_host::parallel_for`.
class LoopPieces {
 public:
  LoopPieces(int64_t count, int64_t grain, int64_t threads, opwright_task task, void* data)
      : count_(count),
        size_(std::clamp<int64_t>(count / std::max<int64_t>(grain, 1), 1,
                                  threads > 1 ? kPerThread * threads : 1)),
        task_(task),
        data_(data) {}

  int64_t size() const { return size_; }

  void run(int64_t piece) const { task_(data_, start(piece), start(piece + 1)); }

 private:
  // With a few pieces each, threads that finish early take over from those that started late.
  static constexpr int64_t kPerThread = 4;

  int64_t start(int64_t piece) const { return start_of_piece(piece, size_, count_); }

  int64_t count_;
  int64_t size_;
  opwright_task task_;
  void* data_;
};

/// A loop that any number of threads can join, at any time.
class SharedLoop {
 public:
  explicit SharedLoop(const LoopPieces& pieces) : pieces_(pieces), unfinished_(pieces.size()) {}

  /// Runs pieces until all are taken.
  void work() {
    for (int64_t piece = next_++; piece < pieces_.size(); piece = next_++) {
      pieces_.run(piece);
      if (--unfinished_ == 0) unfinished_.notify_all();
    }
  }

  /// Waits for the pieces, and not for threads that have yet to join.
  void wait() const {
    for (int64_t left = unfinished_; left != 0; left = unfinished_) unfinished_.wait(left);
  }

 private:
  LoopPieces pieces_;
  std::atomic<int64_t> next_ = 0;
  std::atomic<int64_t> unfinished_;
};

OPWRIGHT_END_DETAIL
