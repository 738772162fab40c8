// The loops of an elementwise call, as a GPU kernel's argument. Empty unless a compiler for GPUs
// reads it.
#pragma once

#include <opwright/base/config.hpp>

#ifdef OPWRIGHT_DETAIL_GPU_COMPILER
#include <cstddef>
#include <cstdint>

#include <opwright/elementwise/nest.hpp>

OPWRIGHT_BEGIN_DETAIL

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
template <size_t Count>
struct CudaPointers {
  void* items[Count];
  bool holds_terms[Count];  // Its elements are then `acc_t<T>` and not `T`.
};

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
// NOLINTEND(modernize-avoid-c-arrays)

OPWRIGHT_END_DETAIL
#endif
