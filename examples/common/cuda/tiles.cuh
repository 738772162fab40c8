// Products of 64 x 64 tiles through shared memory, for any floating-point type and any size.
// A block has 16 x 16 threads, and each keeps a 4 x 4 patch of a tile in registers.
#pragma once

#include <cstdint>

#include "blocks.cuh"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
namespace examples::tiles {

inline constexpr int kTile = 64;
inline constexpr int kPatch = 4;
inline constexpr int kAcross = kTile / kPatch;
inline constexpr int kThreads = kAcross * kAcross;

/// Where in the tile this thread's patch starts.
__device__ inline int patch_row() { return static_cast<int>(threadIdx.x) / kAcross * kPatch; }
__device__ inline int patch_column() { return static_cast<int>(threadIdx.x) % kAcross * kPatch; }

/// Calls `visit(i, j)` for each element of a patch. Unrolled, so that patches stay in registers.
template <class Visit>
__device__ __forceinline__ void for_patch(Visit visit) {
#pragma unroll
  for (int i = 0; i < kPatch; ++i) {
#pragma unroll
    for (int j = 0; j < kPatch; ++j) visit(i, j);
  }
}

/// This thread's part of a tile.
template <class Real>
struct Patch {
  /// Writes the tile to the top left of `target`, as far as that reaches.
  template <class T>
  __device__ __forceinline__ void store(Matrix<T> target, Real factor = 1) const {
    for_patch([&](int i, int j) {
      const int row = patch_row() + i;
      const int column = patch_column() + j;
      if (row < target.rows && column < target.columns) target(row, column) = T(factor * at[i][j]);
    });
  }

  Real at[kPatch][kPatch] = {};
};

/// Combines a value over the threads that share a row of the tile. They are half a warp.
template <class Real, class Combine>
__device__ __forceinline__ Real reduce_row(Real value, Combine combine) {
#pragma unroll
  for (int distance = kAcross / 2; distance > 0; distance /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, distance));
  }
  return value;
}

/// Lives in shared memory. All threads of the block must make each call.
template <class Real>
class Multiplier {
 public:
  /// Adds the top left tile of `left` x `right` to `sums`. Whatever either lacks counts as zero.
  template <class L, class R>
  __device__ __forceinline__ void add_product(Patch<Real>& sums, Matrix<L> left, Matrix<R> right) {
    const int64_t depth = smaller(left.columns, right.rows);
    for (int64_t first = 0; first < depth; first += kDepth) {
      load(left_, left.from(0, first), depth - first);
      load(right_, right.transposed().from(0, first), depth - first);
      __syncthreads();
#pragma unroll 4
      for (int p = 0; p < kDepth; ++p) {
        const Real* from_left = &left_[p][patch_row()];
        const Real* from_right = &right_[p][patch_column()];
        for_patch([&](int i, int j) { sums.at[i][j] += from_left[i] * from_right[j]; });
      }
      __syncthreads();
    }
  }

 private:
  static constexpr int kDepth = 64 / sizeof(Real);
  // The padding spreads a column over the memory banks, and keeps each patch aligned.
  using Slab = Real[kDepth][kTile + kPatch];

  /// Sets slab[p][i] to source(i, p). Neighbouring threads read neighbouring addresses.
  template <class T>
  static __device__ __forceinline__ void load(Slab& slab, Matrix<T> source, int64_t depth) {
    const bool by_rows = source.column_stride == 1;
#pragma unroll
    for (int first = 0; first < kDepth * kTile; first += kThreads) {
      const int n = first + static_cast<int>(threadIdx.x);
      const int i = by_rows ? n / kDepth : n % kTile;
      const int p = by_rows ? n % kDepth : n / kTile;
      slab[p][i] = i < source.rows && p < depth ? static_cast<Real>(source(i, p)) : 0;
    }
  }

  alignas(16) Slab left_;
  alignas(16) Slab right_;
};

/// Lives in shared memory, and makes the result of one product an operand of the next.
template <class Real>
class SharedTile {
 public:
  /// All threads of the block must call this, and none may still be reading the last tile.
  __device__ __forceinline__ Matrix<Real> share(const Patch<Real>& patch) {
    const Matrix<Real> tile{elements_, kTile, kTile, kTile + 1, 1};
    patch.store(tile);
    __syncthreads();
    return tile;
  }

 private:
  Real elements_[kTile * (kTile + 1)];
};

}  // namespace examples::tiles
// NOLINTEND(modernize-avoid-c-arrays)
