// Fused attention, threaded and plain. No matrix of scores is ever in memory: the forward keeps a
// running softmax, and the backward recomputes each probability from the saved log-sum-exp.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <limits>
#include <optional>

#include <opwright/kernel.hpp>

#include "mask.hpp"

using opwright::In, opwright::Out, opwright::acc_t, opwright::bfloat16, opwright::float16;

namespace {

// Summed one term at a time, float32 would lose digits over thousands of keys.
using Real = double;

/// One row of a batch of matrices.
template <class T>
struct Row {
  Row(opwright::View<T, 3> matrices, int64_t batch, int64_t index)
      : data(matrices.data() + batch * matrices.stride(0) + index * matrices.stride(1)),
        size(matrices.size(2)) {}

  T* data;
  int64_t size;
};

template <class T>
Real dot(Row<const T> a, Row<const T> b) {
  Real sum = 0;
  for (int64_t i = 0; i < a.size; ++i) sum += static_cast<Real>(a.data[i]) * b.data[i];
  return sum;
}

template <class T>
void add_scaled(Real* sums, Real factor, Row<const T> row) {
  for (int64_t i = 0; i < row.size; ++i) sums[i] += factor * row.data[i];
}

template <class T>
void store_scaled(Row<T> row, Real factor, const Real* sums) {
  for (int64_t i = 0; i < row.size; ++i) row.data[i] = T(factor * sums[i]);
}

Real scale_or_default(std::optional<double> scale, int64_t dim) {
  return scale.value_or(1 / std::sqrt(std::max(static_cast<double>(dim), 1.0)));
}

void require_whole_groups(opwright::Dims& d) {
  d.require(d["past"] >= 0, "past counts keys, so it cannot be negative");
  d.require(d["group"] >= 1, "a group has at least one query");
  d.require(d["n"] % d["group"] == 0, "the queries must divide into whole groups");
}

}  // namespace

OPWRIGHT_CPU_KERNEL(attention,
                    (In<T, "... n d"> q, In<T, "... m d"> k, In<T, "... m e"> v,
                     Out<T, "... n e"> out, Out<acc_t<T>, "... n", opwright::saved_only> lse,
                     bool causal = false, std::optional<double> scale = std::nullopt,
                     int64_t group = 1, int64_t past = 0)) {
  constexpr Real kInfinity = std::numeric_limits<Real>::infinity();
  const Real factor = scale_or_default(scale, q.size(2));
  const examples::Mask mask(k.size(1), causal, group, past);
  const int64_t queries = q.size(1);

  ctx.parallel_for(lse.numel(), [=](int64_t begin, int64_t end) {
    Real* sums = ctx.template scratch<Real>(v.size(2));
    for (int64_t row = begin; row < end; ++row) {
      const int64_t batch = row / queries;
      const int64_t i = row % queries;
      const int64_t keys = mask.keys_of(i);

      // `total` and `sums` are weighted by exp(score - peak), and shrink when the peak rises.
      Real peak = -kInfinity;
      Real total = 0;
      std::fill_n(sums, v.size(2), 0);
      for (int64_t j = 0; j < keys; ++j) {
        const Real score = factor * dot<T>({q, batch, i}, {k, batch, j});
        if (score > peak) {
          const Real shrink = std::exp(peak - score);
          total *= shrink;
          for (int64_t c = 0; c < v.size(2); ++c) sums[c] *= shrink;
          peak = score;
        }
        const Real weight = score == -kInfinity ? 0 : std::exp(score - peak);
        total += weight;
        add_scaled<T>(sums, weight, {v, batch, j});
      }
      // A query that attends to nothing gives zeros, and an lse that makes every probability 0.
      store_scaled<T>({out, batch, i}, total == 0 ? 0 : 1 / total, sums);
      lse[row] = static_cast<acc_t<T>>(total == 0 ? kInfinity : peak + std::log(total));
    }
  });
}

OPWRIGHT_CPU_KERNEL(attention_backward,
                    (In<T, "... n e"> grad_out, In<T, "... n d"> q, In<T, "... m d"> k,
                     In<T, "... m e"> v, In<T, "... n e"> out, In<acc_t<T>, "... n"> lse,
                     Out<T, "... n d"> grad_q, Out<T, "... m d"> grad_k, Out<T, "... m e"> grad_v,
                     bool causal, std::optional<double> scale, int64_t group = 1,
                     int64_t past = 0)) {
  const Real factor = scale_or_default(scale, q.size(2));
  const examples::Mask mask(k.size(1), causal, group, past);
  const int64_t queries = q.size(1);
  const int64_t keys = k.size(1);
  Real* mean_grad = ctx.template scratch<Real>(lse.numel());

  const auto probability = [=](int64_t batch, int64_t i, int64_t j) {
    return std::exp(factor * dot<T>({q, batch, i}, {k, batch, j}) - lse(batch, i));
  };
  const auto centred_grad = [=](int64_t batch, int64_t i, int64_t j) {
    return dot<T>({grad_out, batch, i}, {v, batch, j}) - mean_grad[batch * queries + i];
  };

  // One pass over blocks of queries and one over blocks of keys, so no two threads share a sum.
  ctx.parallel_for(lse.numel(), [=](int64_t begin, int64_t end) {
    Real* sums = ctx.template scratch<Real>(q.size(2));
    for (int64_t row = begin; row < end; ++row) {
      const int64_t batch = row / queries;
      const int64_t i = row % queries;
      mean_grad[row] = dot<T>({grad_out, batch, i}, {out, batch, i});
      std::fill_n(sums, q.size(2), 0);
      for (int64_t j = 0; j < mask.keys_of(i); ++j) {
        add_scaled<T>(sums, probability(batch, i, j) * centred_grad(batch, i, j), {k, batch, j});
      }
      store_scaled<T>({grad_q, batch, i}, factor, sums);
    }
  });

  ctx.parallel_for(k.size(0) * keys, [=](int64_t begin, int64_t end) {
    Real* key_sums = ctx.template scratch<Real>(k.size(2));
    Real* value_sums = ctx.template scratch<Real>(v.size(2));
    for (int64_t row = begin; row < end; ++row) {
      const int64_t batch = row / keys;
      const int64_t j = row % keys;
      std::fill_n(key_sums, k.size(2), 0);
      std::fill_n(value_sums, v.size(2), 0);
      for (int64_t i = mask.first_query_of(j); i < queries; ++i) {
        const Real weight = probability(batch, i, j);
        add_scaled<T>(key_sums, weight * centred_grad(batch, i, j), {q, batch, i});
        add_scaled<T>(value_sums, weight, {grad_out, batch, i});
      }
      store_scaled<T>({grad_k, batch, j}, factor, key_sums);
      store_scaled<T>({grad_v, batch, j}, 1, value_sums);
    }
  });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(attention)
      .dtypes<float, double, float16, bfloat16>()
      .shape(require_whole_groups)
      .backward(attention_backward)
      .autocast(opwright::Autocast::lower_precision)
      .doc(
          "Computes softmax(scale q k^T) v, as scaled_dot_product_attention does. If causal, each "
          "group of adjacent queries is at one position, and the first is behind past keys.");
  m.impl("attention_backward").shape(require_whole_groups);
}
