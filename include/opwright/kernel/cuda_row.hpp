// The loops of a Row on a GPU, where a warp or a block runs the row's body together.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstdint>
#include <cstring>

#include <opwright/kernel/cuda_loop.hpp>
#include <opwright/kernel/long_sums.hpp>
#include <opwright/kernel/row_memory.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr int kMostLanes = 512;

/// Any plain value, in the pieces that a shuffle moves.
template <class Value>
struct Words {
  static __device__ __forceinline__ Words of(const Value& value) {
    Words words{};
    memcpy(words.items, &value, sizeof(Value));
    return words;
  }

  __device__ __forceinline__ Value value() const {
    Value value;
    memcpy(static_cast<void*>(&value), items, sizeof(Value));
    return value;
  }

  uint32_t items[(sizeof(Value) + 3) / 4];  // NOLINT(modernize-avoid-c-arrays)
};

/// The `value` of another lane of the warp. The whole warp must call it.
template <class Value>
__device__ __forceinline__ Value from_lane(const Value& value, int lane) {
  auto words = Words<Value>::of(value);
  for (uint32_t& word : words.items)
    word = word_from_lane(word, (lane + warp_size()) % warp_size());
  return words.value();
}

/// Each loop stands between two barriers. So the body sees what it would on a CPU: all that earlier
/// loops wrote, and nothing of later ones.
class CudaRow {
 public:
  /// `lanes` is a warp, or the whole block.
  __device__ explicit CudaRow(int lanes)
      : lanes_(lanes), lane_(static_cast<int>(threadIdx.x) % lanes) {}

  template <class Function>
  __device__ __forceinline__ void each(int64_t n, const Function& f) const {
    wait();
    for (int64_t j = lane_; j < n; j += lanes_) f(j);
    wait();
  }

  template <class Value, class Function, class Combine>
  __device__ __forceinline__ Value reduce(int64_t n, Value start, const Function& f,
                                          const Combine& combine) const {
    if (n <= 0) return start;
    wait();
    const auto of_block = [&](int64_t j, int64_t end) {
      auto total = static_cast<Value>(f(j));
      while ((j += lanes_) < end) total = combine(total, static_cast<Value>(f(j)));
      return total;
    };
    const Value own =
        lane_ < n ? reduce_blocks<Value>(lane_, n, kTermsInBlock * lanes_, of_block, combine)
                  : start;
    return combine(start, join(own, n, combine).all);
  }

  template <class Value, class Function, class Combine, class Write>
  __device__ __forceinline__ Value scan(int64_t n, Value start, const Function& f,
                                        const Combine& combine, const Write& write) const {
    wait();
    RunningTotal<Value> before(start);
    for (int64_t first = 0; first < n; first += lanes_) {
      const int64_t j = first + lane_;
      const Joined<Value> block =
          join(j < n ? static_cast<Value>(f(j)) : start, n - first, combine);
      if (j < n) {
        const Value so_far = combine(before.value(), block.so_far);
        write(j, so_far);
      }
      before.add(block.all, combine);
    }
    wait();
    return before.value();
  }

  template <class Function>
  __device__ __forceinline__ void once(const Function& f) const {
    wait();
    if (lane_ == 0) f();
    wait();
  }

  /// Only a kernel that calls this has the shared memory.
  __device__ __forceinline__ RowMemory::Block& own_block() const {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays)
    __shared__ RowMemory::Block blocks[kThreadsPerBlock / kSmallestWarp];
    return blocks[threadIdx.x / lanes_];
  }

 private:
  template <class Value>
  struct Joined {
    Value so_far;  // Up to this lane.
    Value all;
  };

  __device__ __forceinline__ void wait() const {
    if (lanes_ == warp_size()) {
      OPWRIGHT_DETAIL_SYNC_WARP();
    } else {
      __syncthreads();
    }
  }

  /// Combines the values of the first `count` lanes, in their order.
  template <class Value, class Combine>
  __device__ __forceinline__ Joined<Value> join(Value own, int64_t count,
                                                const Combine& combine) const {
    const int last = (count < lanes_ ? static_cast<int>(count) : lanes_) - 1;
    const int place = lane_ % warp_size();
    for (int distance = 1; distance < warp_size(); distance *= 2) {
      const Value before = from_lane(own, place - distance);
      if (place >= distance && lane_ <= last) own = combine(before, own);
    }
    if (lanes_ == warp_size()) {
      wait();
      return {own, from_lane(own, last)};
    }

    __shared__ Words<Value> warps[kMostLanes / kSmallestWarp];  // NOLINT(modernize-avoid-c-arrays)
    if (lane_ == last || (lane_ < last && place == warp_size() - 1)) {
      warps[lane_ / warp_size()] = Words<Value>::of(own);
    }
    wait();
    Value all = warps[0].value();
    for (int warp = 1; warp <= last / warp_size(); ++warp) {
      if (warp == lane_ / warp_size() && lane_ <= last) own = combine(all, own);
      all = combine(all, warps[warp].value());
    }
    wait();
    return {own, all};
  }

  int lanes_;
  int lane_;
};

OPWRIGHT_END_DETAIL
#endif
