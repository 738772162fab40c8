// RMSNorm: each row over its root mean square, times a weight.
#include <cstdint>

#include <opwright/kernel.hpp>

namespace ow = opwright;
using ow::In, ow::Out;

OPWRIGHT_KERNEL(rms_norm,
                (In<T, "... n"> x, In<T, "n"> weight, Out<T, "... n"> out, double eps = 1e-6)) {
  using A = ow::acc_t<T>;
  const int64_t n = x.size(1);
  ctx.for_each_row(x.size(0), [=] OPWRIGHT_HD(ow::Row row) {
    const int64_t r = row.index();
    const A squares = row.sum(n, [&](int64_t j) { return x(r, j) * x(r, j); });
    const A scale = ow::rsqrt(squares / A(n) + A(eps));
    row.each(n, [&](int64_t j) { out(r, j) = x(r, j) * scale * weight[j]; });
  });
}

// The weight's gradient sums over all rows. Each group of rows adds to a row of `sums`, which is
// faster than `ow::summed`, and has the same order in every run.
OPWRIGHT_KERNEL(rms_norm_backward, (In<T, "... n"> grad_out, In<T, "... n"> x, In<T, "n"> weight,
                                    Out<T, "... n"> grad_x, Out<T, "n"> grad_weight, double eps)) {
  using A = ow::acc_t<T>;
  const int64_t n = x.size(1);
  const int64_t groups = ow::min((x.size(0) + 7) / 8, 512 + x.size(0) / 256);
  A* const sums = ctx.template scratch<A>(groups * n);
  const auto sum_group = [=] OPWRIGHT_HD(ow::Row row) {
    A* const sum = sums + row.index() * n;
    row.each(n, [&](int64_t j) { sum[j] = 0; });
    for (int64_t r = row.index(); r < x.size(0); r += groups) {
      const A squares = row.sum(n, [&](int64_t j) { return x(r, j) * x(r, j); });
      const A scale = ow::rsqrt(squares / A(n) + A(eps));
      const A dot = row.sum(n, [&](int64_t j) { return grad_out(r, j) * weight[j] * x(r, j); });
      const A pull = dot * scale * scale / A(n);
      row.each(n, [&](int64_t j) {
        grad_x(r, j) = scale * (grad_out(r, j) * weight[j] - pull * x(r, j));
        sum[j] += grad_out(r, j) * x(r, j) * scale;
      });
    }
  };
  ctx.for_each_row(groups, sum_group);
  ctx.parallel_sum(
      {groups, n}, [=] OPWRIGHT_HD(int64_t group, int64_t j) { return sums[group * n + j]; },
      [=] OPWRIGHT_HD(int64_t j, A total) { grad_weight[j] = T(total); });
}

OPWRIGHT_LIBRARY(examples, m) {
  m.def(rms_norm).dtypes<float, double, ow::float16, ow::bfloat16>().backward(rms_norm_backward);
}
