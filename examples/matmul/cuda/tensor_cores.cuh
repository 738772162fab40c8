// The matrix product on tensor cores. A block computes 128 x 128 results, and each of its four
// warps a quarter. Copies run two steps ahead of the arithmetic.
#pragma once

#include <cstdint>

#include "../../common/cuda/tensor_cores.cuh"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
namespace examples::tensor_cores {

inline constexpr int kProductTile = 128;

template <class T>
static __global__ void __launch_bounds__(kThreads)
    multiply_tile(Grid grid, Matrix<const T> a, Matrix<const T> b, Matrix<T> c) {
  constexpr int kStep = 32;
  constexpr int kStages = 3;
  constexpr int kSide = kProductTile / 2 / kFragment;  // Fragments along a warp's quarter.
  __shared__ SharedTile<T, kProductTile, kStep> a_tiles[kStages];
  __shared__ SharedTile<T, kStep, kProductTile> b_tiles[kStages];

  const Corner corner = grid.corner();
  a = a.in_batch(corner.batch).from(corner.row, 0);
  b = b.in_batch(corner.batch).from(0, corner.column);
  const int top = warp() / 2 * kSide * kFragment;
  const int side = warp() % 2 * kSide * kFragment;

  // Each call commits a group, even an empty one, so that the count in the wait stays right.
  const auto start_loading = [&](int stage, int64_t first) {
    if (first < a.columns) {
      a_tiles[stage].start_loading(a.from(0, first));
      b_tiles[stage].start_loading(b.from(first, 0));
    }
    ptx::commit_copies();
  };
  constexpr int64_t kAhead = int64_t{kStages - 1} * kStep;
  for (int stage = 0; stage < kStages - 1; ++stage) start_loading(stage, int64_t{stage} * kStep);

  Sums sums[kSide][kSide];
  int stage = 0;
  for (int64_t first = 0; first < a.columns; first += kStep, stage = (stage + 1) % kStages) {
    ptx::wait_for_copies<kStages - 2>();
    __syncthreads();  // This stage has arrived, and no warp still reads the one before.
    start_loading((stage + kStages - 1) % kStages, first + kAhead);
#pragma unroll
    for (int p = 0; p < kStep; p += kFragment) {
      Operand left[kSide];
      Operand right[kSide];
#pragma unroll
      for (int i = 0; i < kSide; ++i) {
        left[i] = a_tiles[stage].left(top + i * kFragment, p);
        right[i] = b_tiles[stage].right(p, side + i * kFragment);
      }
      unrolled<kSide, kSide>(
          [&](int i, int j) { sums[i][j].template add_product<T>(left[i], right[j]); });
    }
  }

  c = c.in_batch(corner.batch).from(corner.row, corner.column);
  unrolled<kSide, kSide>(
      [&](int i, int j) { sums[i][j].store(c, top + i * kFragment, side + j * kFragment); });
}

/// Returns false, and does nothing, unless tensor cores are enabled and can take these operands.
template <class T>
static bool try_multiply(opwright::Context<opwright::Device::cuda> ctx,
                         opwright::View<const T, 3> a, opwright::View<const T, 3> b,
                         opwright::View<T, 3> c) {
  if (!fits(a) || !fits(b) || !fits(c) || !enabled()) return false;
  Grid(c.size(0), c.size(1), c.size(2), kProductTile, kProductTile)
      .launch(multiply_tile<T>, kThreads, ctx.stream(), first_matrix(a), first_matrix(b),
              first_matrix(c));
  return true;
}

}  // namespace examples::tensor_cores
// NOLINTEND(modernize-avoid-c-arrays)
