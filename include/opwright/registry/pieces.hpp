// Cuts a parallel loop for a host whose thread pool only runs numbered tasks.
#pragma once

#include <algorithm>
#include <cstdint>

#include <opwright/base/abi.h>
#include <opwright/base/config.hpp>

OPWRIGHT_BEGIN_NAMESPACE
namespace detail {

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

  int64_t start(int64_t piece) const {
    return piece * (count_ / size_) + std::min(piece, count_ % size_);
  }

  int64_t count_;
  int64_t size_;
  opwright_task task_;
  void* data_;
};

}  // namespace detail
OPWRIGHT_END_NAMESPACE
