// The loops of a formula's call, as a GPU kernel's argument. Empty unless a compiler for GPUs
// reads it.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>

#include <opwright/formula/nest.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
/// With the strides of `Count` tensors.
template <size_t Count>
struct CudaNest {
  /// Adds a loop around the others, and returns its strides for the caller to fill.
  int64_t* add_loop(int64_t size) {
    sizes[depth] = size;
    count *= size;
    return strides[depth++];
  }

  /// Where each tensor is in a turn of the innermost loop. One loop alone needs no division.
  __device__ __forceinline__ void find(int64_t turn, int64_t* offsets) const {
    for (size_t k = 0; k < Count; ++k) offsets[k] = 0;
#pragma unroll 1
    for (int d = 0; d < depth; ++d) {
      const int64_t outer = d + 1 < depth ? turn / sizes[d] : 0;
      for (size_t k = 0; k < Count; ++k) offsets[k] += (turn - outer * sizes[d]) * strides[d][k];
      turn = outer;
    }
  }

  int depth = 0;
  int64_t count = 1;
  int64_t sizes[OPWRIGHT_MOST_LOOPS]{};
  int64_t strides[OPWRIGHT_MOST_LOOPS][Count]{};
};

/// A step's tensors. Each thread takes every `step`-th turn of `nest`, and those turns all add to
/// the same elements of each sum. A rowwise formula's turns are rows.
template <size_t Count>
struct CudaCall {
  CudaNest<Count> nest;
  int64_t step = 0;
  int64_t length = 1;        // Of a row, and else 1.
  int64_t strides[Count]{};  // Along the innermost loop, which may be the row.
  void* data[Count]{};       // For a sum: `step * length` partial sums, as `acc_t`.
  bool is_sum[Count]{};
  bool is_wide = true;  // All packs are whole, and aligned or a repeated element.
};
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
#endif
