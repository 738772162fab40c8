// The loops of a Row on a GPU, where part of a warp, a warp or a block runs the row's body
// together.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstdint>

#include <opwright/kernel/cuda_lanes.hpp>
#include <opwright/kernel/long_sums.hpp>
#include <opwright/kernel/row_memory.hpp>

OPWRIGHT_BEGIN_DETAIL

/// Each loop stands between two barriers. So the body sees what it would on a CPU: all that earlier
/// loops wrote, and nothing of later ones.
class CudaRow {
 public:
  __device__ explicit CudaRow(int lanes) : lanes_(lanes) {}

  template <class Function>
  __device__ __forceinline__ void each(int64_t n, const Function& f) const {
    lanes_.wait();
    visit_strided(lanes_.own(), n, lanes_.count(), f);
    lanes_.wait();
  }

  template <class Value, class Function, class Combine>
  __device__ __forceinline__ Value reduce(int64_t n, Value start, const Function& f,
                                          const Combine& combine) const {
    if (n <= 0) return start;
    lanes_.wait();
    const auto of_block = [&](int64_t first, int64_t end) {
      auto total = static_cast<Value>(f(first));
      visit_strided(first + lanes_.count(), end, lanes_.count(),
                    [&](int64_t j) { total = combine(total, static_cast<Value>(f(j))); });
      return total;
    };
    const Value own = lanes_.own() < n
                          ? reduce_blocks<Value>(lanes_.own(), n, kTermsInBlock * lanes_.count(),
                                                 of_block, combine)
                          : start;
    const Value all = lanes_.combined(own, givers(n), combine);
    if (!lanes_.is_block()) lanes_.wait();
    return combine(start, all);
  }

  template <class Value, class Function, class Combine, class Write>
  __device__ __forceinline__ Value scan(int64_t n, Value start, const Function& f,
                                        const Combine& combine, const Write& write) const {
    lanes_.wait();
    RunningTotal<Value> before(start);
    for (int64_t first = 0; first < n; first += lanes_.count()) {
      const int64_t j = first + lanes_.own();
      const Joined<Value> block =
          join(j < n ? static_cast<Value>(f(j)) : start, givers(n - first) - 1, combine);
      if (j < n) {
        const Value so_far = combine(before.value(), block.so_far);
        write(j, so_far);
      }
      before.add(block.all, combine);
    }
    lanes_.wait();
    return before.value();
  }

  template <class Function>
  __device__ __forceinline__ void once(const Function& f) const {
    lanes_.wait();
    if (lanes_.own() == 0) f();
    lanes_.wait();
  }

  /// Only a kernel that calls this has the shared memory. Its rows get a warp or more.
  __device__ __forceinline__ RowMemory::Block& own_block() const {
    // NOLINTNEXTLINE(modernize-avoid-c-arrays)
    __shared__ RowMemory::Block blocks[kThreadsPerBlock / kSmallestWarp];
    return blocks[lanes_.row_in_block()];
  }

 private:
  template <class Value>
  struct Joined {
    Value so_far;  // Up to this lane.
    Value all;
  };

  /// How many lanes have one of `n` elements.
  __device__ __forceinline__ int givers(int64_t n) const {
    return n < lanes_.count() ? static_cast<int>(n) : lanes_.count();
  }

  /// Combines the values of the lanes up to `last`, in their order.
  template <class Value, class Combine>
  __device__ __forceinline__ Joined<Value> join(Value own, int last, const Combine& combine) const {
    const int lane = lanes_.own();
    const int place = lane % warp_size();
    for (int distance = 1; distance < lanes_.width(); distance *= 2) {
      const Value before = lanes_.from_lane(own, place >= distance ? place - distance : place);
      if (place >= distance && lane <= last) own = combine(before, own);
    }
    if (!lanes_.is_block()) {
      lanes_.wait();
      return {own, lanes_.from_lane(own, last)};
    }

    Value all = own;
    const bool is_giver = lane == last || (lane < last && place == warp_size() - 1);
    lanes_.share_among_warps(own, is_giver, [&](const Words<Value>* warps) {
      all = warps[0].value();
      for (int warp = 1; warp <= last / warp_size(); ++warp) {
        if (warp == lane / warp_size() && lane <= last) own = combine(all, own);
        all = combine(all, warps[warp].value());
      }
    });
    return {own, all};
  }

  CudaLanes lanes_;
};

OPWRIGHT_END_DETAIL
#endif
