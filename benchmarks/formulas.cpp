// The language-model kernels that are no examples, written as a new user would write them.
#include <cstdint>
#include <numbers>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::Out;

namespace {

constexpr float kInverseSqrt2 = std::numbers::sqrt2_v<float> / 2;

auto gelu_of(auto x) { return 0.5 * x * (1 + ow::erf(x * kInverseSqrt2)); }

float gelu_slope(float x) {
  constexpr float kDensity = std::numbers::inv_sqrtpi_v<float> * kInverseSqrt2;
  return 0.5F * (1 + ow::erf(x * kInverseSqrt2)) + x * kDensity * ow::exp(-0.5F * x * x);
}

}  // namespace

OPWRIGHT_ELEMENTWISE(gelu, (auto x)) { return gelu_of(x); }

OPWRIGHT_ELEMENTWISE(bias_gelu, (auto x, auto bias)) { return gelu_of(x + bias); }

OPWRIGHT_ROWWISE(log_softmax, (auto x)) {
  const auto shifted = x - ow::amax(x);
  return shifted - ow::log(ow::sum(ow::exp(shifted)));
}

OPWRIGHT_ROWWISE(cosine, (auto x, auto y)) {
  return ow::per_row(ow::sum(x * y) * ow::rsqrt(ow::sum(x * x) * ow::sum(y * y)));
}

// The peers of the derived backwards. As rows, they get the same vectors and the same maths.

OPWRIGHT_KERNEL(swiglu_by_hand, (In<T, "... n"> gate, In<T, "... n"> up, In<T, "... n"> grad_out,
                                 Out<T, "... n"> grad_gate, Out<T, "... n"> grad_up)) {
  ctx.for_each_row(gate.size(0), [=](ow::Row row) {
    const int64_t r = row.index();
    row.each(gate.size(1), [&](int64_t j) {
      const float sigmoid = ow::sigmoid(gate(r, j));
      grad_gate(r, j) = grad_out(r, j) * up(r, j) * sigmoid * (1 + gate(r, j) * (1 - sigmoid));
      grad_up(r, j) = grad_out(r, j) * gate(r, j) * sigmoid;
    });
  });
}

OPWRIGHT_KERNEL(gelu_by_hand, (In<T, "... n"> x, In<T, "... n"> grad_out, Out<T, "... n"> grad_x)) {
  ctx.for_each_row(x.size(0), [=](ow::Row row) {
    const int64_t r = row.index();
    row.each(x.size(1), [&](int64_t j) { grad_x(r, j) = grad_out(r, j) * gelu_slope(x(r, j)); });
  });
}

OPWRIGHT_KERNEL(bias_gelu_by_hand, (In<T, "... n"> x, In<T, "n"> bias, In<T, "... n"> grad_out,
                                    Out<T, "... n"> grad_x, Out<T, "n"> grad_bias)) {
  const int64_t rows = x.size(0);
  const int64_t n = x.size(1);
  const int64_t groups = ctx.thread_count();
  auto* const sums = ctx.template scratch<float>(groups * n);
  ctx.for_each_row(groups, [=](ow::Row row) {
    const int64_t group = row.index();
    float* const sum = sums + group * n;
    row.each(n, [&](int64_t j) { sum[j] = 0; });
    for (int64_t r = group * rows / groups; r < (group + 1) * rows / groups; ++r) {
      row.each(n, [&](int64_t j) {
        const float gradient = grad_out(r, j) * gelu_slope(x(r, j) + bias[j]);
        grad_x(r, j) = gradient;
        sum[j] += gradient;
      });
    }
  });
  for (int64_t group = 1; group < groups; ++group) {
    for (int64_t j = 0; j < n; ++j) sums[j] += sums[group * n + j];
  }
  for (int64_t j = 0; j < n; ++j) grad_bias[j] = sums[j];
}

OPWRIGHT_LIBRARY(formulas, m) {
  m.def(gelu).dtypes<float, ow::bfloat16>();
  m.def(bias_gelu).dtypes<float, ow::bfloat16>();
  m.def(log_softmax).dtypes<float, ow::bfloat16>();
  m.def(cosine).dtypes<float, ow::bfloat16>();
  m.def(swiglu_by_hand).dtypes<float, ow::bfloat16>();
  m.def(gelu_by_hand).dtypes<float, ow::bfloat16>();
  m.def(bias_gelu_by_hand).dtypes<float, ow::bfloat16>();
}
