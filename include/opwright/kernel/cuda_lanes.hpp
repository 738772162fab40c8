// The threads of a GPU that share one row. Empty unless a compiler for GPUs reads it.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstdint>
#include <cstring>

#include <opwright/kernel/cuda_loop.hpp>
#include <opwright/kernel/grid.hpp>

OPWRIGHT_BEGIN_DETAIL

inline constexpr int kMostLanes = 512;

/// How many threads share a row in which each would take `each` elements. That is a power of two up
/// to a warp, and whole warps from there on.
inline int lanes_for_row(int64_t length, int64_t each) {
  const int warp = warp_size_of_current_gpu();
  int lanes = 1;
  while (lanes < kMostLanes && lanes * each < length) lanes += lanes < warp ? lanes : warp;
  return lanes;
}

/// Short rows share a block, and a row of several warps has its own. The kernel gets `lanes` first.
template <class... Params>
void launch_cuda_lanes(void* stream, void (*kernel)(int, Params...), int64_t rows, int lanes,
                       const Params&... args) {
  const int threads = lanes <= warp_size_of_current_gpu() ? kThreadsPerBlock : lanes;
  launch_cuda(stream, kernel, parts_in(rows, threads / lanes), threads, lanes, args...);
}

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

/// All lanes of a row must make the same calls. Other rows of their warp need not.
class CudaLanes {
 public:
  __device__ explicit CudaLanes(int count)
      : count_(count), own_(static_cast<int>(threadIdx.x) % count) {}

  __device__ __forceinline__ int count() const { return count_; }
  __device__ __forceinline__ int own() const { return own_; }

  /// How many of them lie in one warp.
  __device__ __forceinline__ int width() const { return is_block() ? warp_size() : count_; }
  __device__ __forceinline__ bool is_block() const { return count_ > warp_size(); }

  __device__ __forceinline__ int row_in_block() const {
    return static_cast<int>(threadIdx.x) / count_;
  }

  /// Calls `visit(row)` for those of `rows` that fall to these lanes.
  template <class Visit>
  __device__ __forceinline__ void for_each_row(int64_t rows, const Visit& visit) const {
    const int64_t per_block = static_cast<int>(blockDim.x) / count_;
    for (int64_t row = blockIdx.x * per_block + row_in_block(); row < rows;
         row += gridDim.x * per_block) {
      visit(row);
    }
  }

  __device__ __forceinline__ void wait() const {
    is_block() ? __syncthreads() : wait_for_lanes(width());
  }

  /// The `value` of a lane of this warp, counted from the row's first one there.
  template <class Value>
  __device__ __forceinline__ Value from_lane(const Value& value, int lane) const {
    auto words = Words<Value>::of(value);
    for (uint32_t& word : words.items) word = word_from_lane(word, lane, width());
    return words.value();
  }

  /// Gives each warp's `value` to all lanes, which is that of the lane for which `is_giver` holds.
  /// `use` gets them as an array.
  template <class Value, class Use>
  __device__ __forceinline__ void share_among_warps(const Value& value, bool is_giver,
                                                    const Use& use) const {
    __shared__ Words<Value> warps[kMostLanes / kSmallestWarp];  // NOLINT(modernize-avoid-c-arrays)
    if (is_giver) warps[own_ / warp_size()] = Words<Value>::of(value);
    __syncthreads();
    use(warps);
    __syncthreads();
  }

  /// Combines the values of the first `givers` lanes. All lanes get the same bits.
  template <class Value, class Combine>
  __device__ __forceinline__ Value combined(Value value, int givers, const Combine& combine) const {
    const int place = is_block() ? own_ % warp_size() : own_;
    value = butterfly(value, place, givers - (own_ - place), combine);
    if (!is_block()) return value;
    const int warps = (givers - 1) / warp_size() + 1;
    share_among_warps(value, place == 0, [&](const Words<Value>* all) {
      value = all[place < warps ? place : 0].value();
    });
    return butterfly(value, place, warps, combine);
  }

 private:
  /// Each step joins pairs of neighbouring groups, of which the second may have no giver.
  template <class Value, class Combine>
  __device__ __forceinline__ Value butterfly(Value value, unsigned place, int givers,
                                             const Combine& combine) const {
    for (unsigned group = 1; group < static_cast<unsigned>(width()); group *= 2) {
      const Value other = from_lane(value, static_cast<int>(place ^ group));
      const bool is_second = (place & group) != 0;
      const Value first = is_second ? other : value;
      const bool has_second = static_cast<int>((place | group) & ~(group - 1)) < givers;
      value = has_second ? static_cast<Value>(combine(first, is_second ? value : other)) : first;
    }
    return value;
  }

  int count_;
  int own_;
};

OPWRIGHT_END_DETAIL
#endif
