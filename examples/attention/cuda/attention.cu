// Flash-style attention and its gradients on CUDA. A block holds one tile of scores at a time, and
// writes one tile of a result, so heads of any size work and no two blocks share a sum.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include <opwright/kernel.hpp>

#include "../../common/cuda/tiles.cuh"
#include "attention.cuh"
#include "tensor_cores.cuh"

using opwright::In, opwright::Out, opwright::acc_t, opwright::bfloat16, opwright::float16;

// NOLINTBEGIN(modernize-avoid-c-arrays): std::array is not usable in device code.
namespace examples::tiles {
namespace {

/// The tile of scaled scores that starts at (query, key), with -infinity where there is no score.
template <class T, class Real>
__device__ __forceinline__ Patch<Real> scores_at(Multiplier<Real>& multiplier,
                                                 const Attention<T>& in, int64_t query,
                                                 int64_t key) {
  Patch<Real> scores;
  multiplier.add_product(scores, in.q.from(query, 0), in.k.from(key, 0).transposed());
  for_patch([&](int i, int j) {
    const bool seen = in.mask.sees(query + patch_row() + i, key + patch_column() + j);
    scores.at[i][j] = seen ? in.factor * scores.at[i][j] : -kInfinity<Real>;
  });
  return scores;
}

template <class T>
__global__ void __launch_bounds__(kThreads)
    attend_tile(Grid grid, Attention<T> in, Matrix<T> out, acc_t<T>* lse) {
  using Real = acc_t<T>;
  __shared__ Multiplier<Real> multiplier;
  __shared__ SharedTile<Real> shared;
  const Corner corner = grid.corner();
  in = in.in_batch(corner.batch);

  // `total` and `sums` are weighted by exp(score - peak), and shrink when the peak rises.
  Patch<Real> sums;
  Real peak[kPatch];
  Real total[kPatch] = {};
  for (Real& start : peak) start = -kInfinity<Real>;

  const int64_t keys = in.mask.keys_of(corner.row + kTile - 1);
  for (int64_t key = 0; key < keys; key += kTile) {
    Patch<Real> weights = scores_at(multiplier, in, corner.row, key);
#pragma unroll
    for (int i = 0; i < kPatch; ++i) {
      Real highest = peak[i];
      for (const Real score : weights.at[i]) highest = std::fmax(highest, score);
      highest = reduce_row(highest, [](Real a, Real b) { return std::fmax(a, b); });
      const Real offset = offset_for(highest);
      const Real shrink = std::exp(peak[i] - offset);
      peak[i] = highest;
      total[i] *= shrink;
      for (Real& sum : sums.at[i]) sum *= shrink;
      for (Real& weight : weights.at[i]) {
        weight = std::exp(weight - offset);
        total[i] += weight;
      }
    }
    multiplier.add_product(sums, shared.share(weights), in.v.from(key, corner.column));
  }

#pragma unroll
  for (int i = 0; i < kPatch; ++i) {
    // A query that attends to nothing gives zeros, and an lse that makes every probability 0.
    const Real whole = reduce_row(total[i], [](Real a, Real b) { return a + b; });
    const Real share = whole == 0 ? 0 : 1 / whole;
    for (Real& sum : sums.at[i]) sum *= share;
    const int64_t query = corner.row + patch_row() + i;
    if (query < out.rows && corner.column + patch_column() == 0) {
      lse[corner.batch * out.rows + query] =
          whole == 0 ? kInfinity<Real> : peak[i] + std::log(whole);
    }
  }
  sums.store(out.in_batch(corner.batch).from(corner.row, corner.column));
}

/// What the gradients are made from.
template <class T>
struct Backward {
  using Real = acc_t<T>;

  __device__ Backward in_batch(int64_t index) const {
    return {in.in_batch(index), grad_out.in_batch(index), lse + index * grad_out.rows,
            mean_grad + index * grad_out.rows};
  }

  /// Recomputes the tile of probabilities that starts at (query, key).
  __device__ __forceinline__ Patch<Real> probabilities(Multiplier<Real>& multiplier, int64_t query,
                                                       int64_t key) const {
    Patch<Real> tile = scores_at(multiplier, in, query, key);
    for_patch([&](int i, int j) {
      const int64_t row = query + patch_row() + i;
      tile.at[i][j] = row < grad_out.rows ? std::exp(tile.at[i][j] - lse[row]) : 0;
    });
    return tile;
  }

  /// Turns that tile into the gradients of its scaled scores.
  __device__ __forceinline__ void to_score_grads(Patch<Real>& tile, Multiplier<Real>& multiplier,
                                                 int64_t query, int64_t key) const {
    Patch<Real> grads;
    multiplier.add_product(grads, grad_out.from(query, 0), in.v.from(key, 0).transposed());
    for_patch([&](int i, int j) {
      const int64_t row = query + patch_row() + i;
      if (row < grad_out.rows) tile.at[i][j] *= grads.at[i][j] - mean_grad[row];
    });
  }

  Attention<T> in;
  Matrix<const T> grad_out;
  const Real* lse;
  const Real* mean_grad;  // Per query: the dot product of `out` and `grad_out`.
};

template <class T>
__global__ void __launch_bounds__(kThreads)
    query_grads_tile(Grid grid, Backward<T> from, Matrix<T> grad_q) {
  using Real = acc_t<T>;
  __shared__ Multiplier<Real> multiplier;
  __shared__ SharedTile<Real> shared;
  const Corner corner = grid.corner();
  from = from.in_batch(corner.batch);

  Patch<Real> sums;
  const int64_t keys = from.in.mask.keys_of(corner.row + kTile - 1);
  for (int64_t key = 0; key < keys; key += kTile) {
    Patch<Real> tile = from.probabilities(multiplier, corner.row, key);
    from.to_score_grads(tile, multiplier, corner.row, key);
    multiplier.add_product(sums, shared.share(tile), from.in.k.from(key, corner.column));
  }
  sums.store(grad_q.in_batch(corner.batch).from(corner.row, corner.column), from.in.factor);
}

/// A tile of the gradient of the keys, or else of the values.
template <class T>
__global__ void __launch_bounds__(kThreads)
    key_or_value_grads_tile(Grid grid, Backward<T> from, Matrix<T> grad, bool of_keys) {
  using Real = acc_t<T>;
  __shared__ Multiplier<Real> multiplier;
  __shared__ SharedTile<Real> shared;
  const Corner corner = grid.corner();
  from = from.in_batch(corner.batch);
  const Matrix<const T> weighted = of_keys ? from.in.q : from.grad_out;

  Patch<Real> sums;
  for (int64_t query = from.in.mask.first_query_of(corner.row); query < weighted.rows;
       query += kTile) {
    Patch<Real> tile = from.probabilities(multiplier, query, corner.row);
    if (of_keys) from.to_score_grads(tile, multiplier, query, corner.row);
    multiplier.add_product(sums, shared.share(tile).transposed(),
                           weighted.from(query, corner.column));
  }
  sums.store(grad.in_batch(corner.batch).from(corner.row, corner.column),
             of_keys ? from.in.factor : 1);
}

template <class T>
Grid grid_over(opwright::View<T, 3> result) {
  return {result.size(0), result.size(1), result.size(2), kTile, kTile};
}

}  // namespace
}  // namespace examples::tiles
// NOLINTEND(modernize-avoid-c-arrays)

using examples::Attention, examples::first_matrix;

OPWRIGHT_CUDA_KERNEL(attention_cuda,
                     (In<T, "... n d"> q, In<T, "... m d"> k, In<T, "... m e"> v,
                      Out<T, "... n e"> out, Out<acc_t<T>, "... n", opwright::saved_only> lse,
                      bool causal, std::optional<double> scale, int64_t group, int64_t past)) {
  using namespace examples::tiles;
  const auto in = Attention<T>::of(q, k, v, {k.size(1), causal, group, past}, scale);
  if constexpr (sizeof(T) == 2) {
    using examples::tensor_cores::fits, examples::tensor_cores::try_attend;
    if (fits(q) && fits(k) && fits(v) && try_attend<T>(ctx, in, out, lse.data())) return;
  }
  // Even values with no columns have an lse.
  examples::Grid(out.size(0), out.size(1), std::max<int64_t>(out.size(2), 1), kTile, kTile)
      .launch(attend_tile<T>, kThreads, ctx.stream(), in, first_matrix(out), lse.data());
}

OPWRIGHT_CUDA_KERNEL(attention_backward_cuda,
                     (In<T, "... n e"> grad_out, In<T, "... n d"> q, In<T, "... m d"> k,
                      In<T, "... m e"> v, In<T, "... n e"> out, In<acc_t<T>, "... n"> lse,
                      Out<T, "... n d"> grad_q, Out<T, "... m d"> grad_k, Out<T, "... m e"> grad_v,
                      bool causal, std::optional<double> scale, int64_t group, int64_t past)) {
  using namespace examples::tiles;
  auto* mean_grad = ctx.template scratch<acc_t<T>>(lse.numel());
  ctx.parallel_for(lse.numel(), [=] OPWRIGHT_HD(int64_t row) {
    const int64_t width = out.size(2);
    acc_t<T> sum = 0;
    for (int64_t i = row * width; i < (row + 1) * width; ++i) sum += out[i] * grad_out[i];
    mean_grad[row] = sum;
  });

  const Backward<T> from{Attention<T>::of(q, k, v, {k.size(1), causal, group, past}, scale),
                         first_matrix(grad_out), lse.data(), mean_grad};
  grid_over(grad_q).launch(query_grads_tile<T>, kThreads, ctx.stream(), from, first_matrix(grad_q));
  grid_over(grad_k).launch(key_or_value_grads_tile<T>, kThreads, ctx.stream(), from,
                           first_matrix(grad_k), true);
  grid_over(grad_v).launch(key_or_value_grads_tile<T>, kThreads, ctx.stream(), from,
                           first_matrix(grad_v), false);
}

OPWRIGHT_LIBRARY(examples, m) {
  m.impl("attention").cuda(attention_cuda).dtypes<float, double, float16, bfloat16>();
  m.impl("attention_backward")
      .cuda(attention_backward_cuda)
      .dtypes<float, double, float16, bfloat16>();
}
