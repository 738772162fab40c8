// The attention forward pass on tensor cores, for heads of up to 128 elements. Each warp keeps the
// scores and sums of 32 queries in registers. Values arrive while the scores are computed, and the
// next keys while the values are added up.
#pragma once

#include <cmath>
#include <cstdint>

#include "../../common/cuda/tensor_cores.cuh"
#include "attention.cuh"

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
namespace examples::tensor_cores {

inline constexpr int kStrips = 2;  // Of 16 queries, per warp.
inline constexpr int kQueries = kWarps * kStrips * kFragment;

/// The running softmax of this lane's two rows in a strip. Scores are in units of log 2.
class Softmax {
 public:
  /// Turns scores into weights, and shrinks `sums` where the peak has risen.
  template <int Keys, int Width>
  __device__ __forceinline__ void weigh(Sums (&scores)[Keys], Sums (&sums)[Width]) {
    float offset[2] = {peak_[0], peak_[1]};
    unrolled<Keys, Sums::kCount>([&](int j, int e) {
      offset[Sums::half(e)] = fmaxf(offset[Sums::half(e)], scores[j].at[e]);
    });
    float shrink[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float highest = fmaxf(offset[half], __shfl_xor_sync(kWholeWarp, offset[half], 1));
      highest = fmaxf(highest, __shfl_xor_sync(kWholeWarp, highest, 2));
      offset[half] = offset_for(highest);
      shrink[half] = exp2f(peak_[half] - offset[half]);
      peak_[half] = highest;
      total_[half] *= shrink[half];
    }
    unrolled<Keys, Sums::kCount>([&](int j, int e) {
      scores[j].at[e] = exp2f(scores[j].at[e] - offset[Sums::half(e)]);
      total_[Sums::half(e)] += scores[j].at[e];
    });
    unrolled<Width, Sums::kCount>([&](int j, int e) { sums[j].at[e] *= shrink[Sums::half(e)]; });
  }

  /// Divides `sums` by the total weight, and gives each row's log-sum-exp.
  template <int Width>
  __device__ __forceinline__ void finish(Sums (&sums)[Width], float (&lse)[2]) const {
    constexpr float kLog2 = 0.693147180559945309F;
    float share[2];
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float whole = total_[half] + __shfl_xor_sync(kWholeWarp, total_[half], 1);
      whole += __shfl_xor_sync(kWholeWarp, whole, 2);
      share[half] = whole == 0 ? 0 : 1 / whole;
      lse[half] = whole == 0 ? kInfinity<float> : kLog2 * peak_[half] + logf(whole);
    }
    unrolled<Width, Sums::kCount>([&](int j, int e) { sums[j].at[e] *= share[Sums::half(e)]; });
  }

 private:
  float peak_[2] = {-kInfinity<float>, -kInfinity<float>};
  float total_[2] = {};  // Of this lane's columns only.
};

/// Sets to -infinity the scores that a strip must not see. They start at (query, key).
template <class T, int Keys>
__device__ __forceinline__ void mask(Sums (&scores)[Keys], const Attention<T>& in, int64_t query,
                                     int64_t key) {
  constexpr int kAll = Keys * kFragment;
  if (in.mask.sees(query, key + kAll - 1)) return;
  const int64_t seen[2] = {in.mask.keys_of(query + Sums::row(0)) - key,
                           in.mask.keys_of(query + Sums::row(2)) - key};
  unrolled<Keys, Sums::kCount>([&](int j, int e) {
    if (j * kFragment + Sums::column(e) >= seen[Sums::half(e)]) scores[j].at[e] = -kInfinity<float>;
  });
}

/// Heads shorter than `Dim` are padded with zeros.
template <class T, int Dim>
static __global__ void __launch_bounds__(kThreads)
    attend_tile(Grid grid, Attention<T> in, Matrix<T> out, float* lse) {
  constexpr float kInverseLog2 = 1.44269504088896341F;
  constexpr int kStep = Dim == 64 ? 64 : 32;  // As many keys as registers and shared memory allow.
  constexpr int kKeys = kStep / kFragment;
  constexpr int kWidth = Dim / kFragment;
  __shared__ SharedTile<T, kQueries, Dim> q_tile;
  __shared__ SharedTile<T, kStep, Dim> k_tile;
  __shared__ SharedTile<T, kStep, Dim> v_tile;

  const Corner corner = grid.corner();
  in = in.in_batch(corner.batch);
  const int top = warp() * kStrips * kFragment;
  const float factor = kInverseLog2 * in.factor;
  q_tile.start_loading(in.q.from(corner.row, 0));
  k_tile.start_loading(in.k);
  ptx::commit_copies();

  Softmax softmax[kStrips];
  Sums sums[kStrips][kWidth];
  const int64_t keys = in.mask.keys_of(corner.row + kQueries - 1);
  for (int64_t key = 0; key < keys; key += kStep) {
    ptx::wait_for_copies<0>();
    __syncthreads();  // The keys have arrived, and no warp still reads the last values.
    v_tile.start_loading(in.v.from(key, 0));
    ptx::commit_copies();

    Sums scores[kStrips][kKeys];
#pragma unroll 2  // Any more would keep too many addresses in registers.
    for (int p = 0; p < Dim; p += kFragment) {
      const Operand left[kStrips] = {q_tile.left(top, p), q_tile.left(top + kFragment, p)};
#pragma unroll
      for (int j = 0; j < kKeys; ++j) {
        const Operand right = k_tile.right_transposed(j * kFragment, p);
        scores[0][j].template add_product<T>(left[0], right);
        scores[1][j].template add_product<T>(left[1], right);
      }
    }

    ptx::wait_for_copies<0>();
    __syncthreads();  // The values have arrived, and no warp still reads the keys.
    if (key + kStep < keys) k_tile.start_loading(in.k.from(key + kStep, 0));
    ptx::commit_copies();

#pragma unroll
    for (int strip = 0; strip < kStrips; ++strip) {
      const int row = top + strip * kFragment;
      unrolled<kKeys, Sums::kCount>([&](int j, int e) { scores[strip][j].at[e] *= factor; });
      mask(scores[strip], in, corner.row + row, key);
      softmax[strip].weigh(scores[strip], sums[strip]);
    }
#pragma unroll
    for (int p = 0; p < kKeys; ++p) {
      const Operand left[kStrips] = {scores[0][p].template as_left<T>(),
                                     scores[1][p].template as_left<T>()};
#pragma unroll
      for (int j = 0; j < kWidth; ++j) {
        const Operand right = v_tile.right(p * kFragment, j * kFragment);
        sums[0][j].template add_product<T>(left[0], right);
        sums[1][j].template add_product<T>(left[1], right);
      }
    }
  }

  lse += corner.batch * out.rows + corner.row;
  out = out.in_batch(corner.batch).from(corner.row, 0);
#pragma unroll
  for (int strip = 0; strip < kStrips; ++strip) {
    const int first = top + strip * kFragment;
    float row_lse[2];
    softmax[strip].finish(sums[strip], row_lse);
#pragma unroll
    for (int j = 0; j < kWidth; ++j) sums[strip][j].store(out, first, j * kFragment);
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int row = first + Sums::row(2 * half);
      if (Sums::column(0) == 0 && row < out.rows) lse[row] = row_lse[half];
    }
  }
}

/// For inputs that fit. Returns false, and does nothing, unless tensor cores are enabled and can
/// take heads of this size.
template <class T>
static bool try_attend(opwright::Context<opwright::Device::cuda> ctx, const Attention<T>& in,
                       opwright::View<T, 3> out, float* lse) {
  const int64_t dim = in.k.columns > in.v.columns ? in.k.columns : in.v.columns;
  if (dim > 128 || !fits(out) || !enabled()) return false;
  const auto kernel = dim <= 64 ? &attend_tile<T, 64> : &attend_tile<T, 128>;
  Grid(out.size(0), out.size(1), 1, kQueries, 1)
      .launch(kernel, kThreads, ctx.stream(), in, first_matrix(out), lse);
  return true;
}

}  // namespace examples::tensor_cores
// NOLINTEND(modernize-avoid-c-arrays)
